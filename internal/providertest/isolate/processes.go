//go:build linux

package isolate

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/atoll-project/atoll/internal/localcloud/client"
	"github.com/atoll-project/atoll/internal/localcloud/process"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

const exitLimit = time.Minute

// running is a process of the host, as /proc shows it.
type running struct {
	id   process.ID
	args []string
}

func (r running) read(entry string) string {
	text, _ := os.ReadFile(r.id.Path(entry))
	return string(text)
}

func processes() ([]running, error) {
	entries, err := os.ReadDir("/proc")
	var all []running
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if id, err := process.Identify(pid); err == nil && id.Alive() {
			r := running{id: id}
			r.args = strings.Split(strings.TrimSuffix(r.read("cmdline"), "\x00"), "\x00")
			all = append(all, r)
		}
	}
	return all, err
}

func (r running) isServer(dir state.Dir) bool {
	return slices.Equal(r.args[max(0, len(r.args)-2):], []string{client.ServeCommand, string(dir)})
}

func (r running) isSupervisor(dir state.Dir) bool {
	return strings.HasPrefix(r.args[len(r.args)-1], dir.Machines()+"/") && r.read("comm") == "atoll-machine\n"
}

func (r running) isBalancer(dir state.Dir) bool {
	return strings.HasPrefix(r.args[len(r.args)-1], dir.Balancers()+"/")
}

func (r running) inMachine(dir state.Dir) bool {
	return strings.Contains(r.read("cgroup"), dir.Mark())
}

// isInit reports whether the process is PID 1 in a namespace just below this one.
func (r running) isInit() bool {
	for line := range strings.Lines(r.read("status")) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "NSpid:" {
			return fields[2] == "1"
		}
	}
	return false
}

// KillServer ends the API server of a home's local cloud with SIGKILL. It fails if there is none.
func KillServer(ctx context.Context, home string) error {
	killed, err := signal(ctx, home, syscall.SIGKILL, running.isServer)
	if err == nil && killed == 0 {
		return errors.New("the local cloud has no server to kill")
	}
	return err
}

// KillSupervisors ends the processes that watch over a home's machines, but not
// the machines. It fails if there is none.
func KillSupervisors(ctx context.Context, home string) error {
	killed, err := signal(ctx, home, syscall.SIGKILL, running.isSupervisor)
	if err == nil && killed == 0 {
		return errors.New("the local cloud has no supervisor to kill")
	}
	return err
}

// RestartHost does to a home's local cloud what a restart of the host would: it
// ends all its processes, and with them go its links.
func RestartHost(ctx context.Context, home string) error {
	if _, err := signal(ctx, home, syscall.SIGKILL, running.isServer); err != nil {
		return err
	}
	mortal := func(r running, dir state.Dir) bool { return (r.inMachine(dir) && r.isInit()) || r.isBalancer(dir) }
	if _, err := signal(ctx, home, syscall.SIGKILL, mortal); err != nil {
		return err
	}
	// The supervisors exit by themselves.
	_, err := signal(ctx, home, 0, running.isSupervisor)
	return err
}

// PauseSupervisors holds up whatever the cloud does to a home's running
// machines, until resume is called.
func PauseSupervisors(home string) (resume func(), err error) {
	paused, err := send(home, syscall.SIGSTOP, running.isSupervisor)
	return func() {
		for _, r := range paused {
			_ = r.id.Signal(syscall.SIGCONT) // One that stays paused shows as a leftover.
		}
	}, err
}

// signal signals the matching processes, waits for them to exit, and counts them.
func signal(ctx context.Context, home string, how syscall.Signal, matches func(running, state.Dir) bool) (int, error) {
	all, err := send(home, how, matches)
	for _, r := range all {
		err = errors.Join(err, r.id.Wait(ctx, r.args[0], exitLimit))
	}
	return len(all), err
}

func send(home string, how syscall.Signal, matches func(running, state.Dir) bool) ([]running, error) {
	dir, err := state.In(home)
	if err != nil {
		return nil, err
	}
	all, err := processes()
	all = slices.DeleteFunc(all, func(r running) bool { return !matches(r, dir) })
	for _, r := range all {
		err = errors.Join(err, r.id.Signal(how))
	}
	return all, err
}
