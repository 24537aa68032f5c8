//go:build linux

package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/cgroup"
	"github.com/atoll-project/atoll/internal/localcloud/process"
)

type supervisor struct {
	dir    Dir
	self   process.Program
	parent *process.Parent
	status status
}

// Supervise runs the machine until it stops. It runs inside the router, and so keeps that alive.
func Supervise(ctx context.Context, self process.Program, dir Dir) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	parent, err := process.AwaitRelease("atoll-machine", 0)
	if err != nil {
		return err
	}
	s := &supervisor{dir: dir, self: self, parent: parent}
	if s.status, err = dir.readStatus(); err != nil {
		parent.Answer(err)
		return err
	}
	for again := true; again && err == nil && ctx.Err() == nil; {
		again, err = s.runOnce(ctx)
	}
	s.status.State, s.status.Fault = api.Stopped, ""
	if err != nil && ctx.Err() == nil {
		s.status.State, s.status.Fault = api.Failed, err.Error()
	}
	err = dir.writeStatus(s.status)
	parent.Answer(err)
	return err
}

// runOnce boots the machine, waits for its end, and reports whether that was a reboot.
func (s *supervisor) runOnce(ctx context.Context) (reboot bool, err error) {
	config, err := s.dir.readConfig()
	if err != nil {
		return false, err
	}
	console, err := openConsole(s.dir.path(consoleFile))
	if err != nil {
		return false, err
	}
	defer console.close()
	router, err := os.Open("/proc/self/ns/net")
	if err != nil {
		return false, err
	}
	defer router.Close()
	own, err := cgroup.Current()
	if err != nil {
		return false, err
	}
	cgroups := own.Child(config.Cgroup)

	cmd := s.self.Command(BootCommand, string(s.dir))
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = console.terminal, console.terminal, []*os.File{router}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	init, err := process.Start(cmd)
	if err != nil {
		return false, fmt.Errorf("make the machine's namespaces: %w; the local cloud needs root on the host itself, or a privileged container", err)
	}
	defer init.Close()
	cutPower := func() {
		_ = cmd.Process.Kill() // It fails only if the process is gone.
		cgroups.Thaw()
	}
	defer context.AfterFunc(ctx, cutPower)()

	s.status.Init, s.status.Cgroups = init.ID, cgroups
	bootErr := s.boot(ctx, config, init)
	if bootErr != nil && !errors.Is(bootErr, process.ErrSilent) {
		cutPower()
	} else {
		bootErr = nil
	}
	reboot, err = ending(cmd, console)
	if bootErr != nil {
		reboot, err = false, bootErr
	}
	s.status.State = api.Starting
	if err != nil {
		s.status.State, s.status.Fault = api.Failed, err.Error()
	} else if !reboot {
		s.status.State = api.Stopped
	}
	return reboot, errors.Join(err, s.dir.writeStatus(s.status), config.Port.Unplug(), cgroups.Remove(context.WithoutCancel(ctx)))
}

func (s *supervisor) boot(ctx context.Context, config Config, init *process.Child) error {
	if err := s.dir.writeStatus(s.status); err != nil {
		return err
	}
	if err := s.status.Cgroups.Create(config.Limits, init.ID.PID); err != nil {
		return err
	}
	namespace, err := os.Open(init.ID.Path("ns/net"))
	if err != nil {
		return err
	}
	defer namespace.Close()
	if err := config.Port.Plug(namespace); err != nil {
		return err
	}
	if err := init.Release(ctx); err != nil {
		return err
	}
	s.status.State = api.Running
	if err := s.dir.writeStatus(s.status); err != nil {
		return err
	}
	s.parent.Answer(nil)
	return nil
}

// ending waits for PID 1. In a PID namespace, reboot(2) ends it as if by SIGHUP
// for a restart, and as if by SIGINT for a halt or power-off.
func ending(cmd *exec.Cmd, console *console) (reboot bool, fault error) {
	err := cmd.Wait()
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return false, err
	}
	if how, ok := exit.Sys().(syscall.WaitStatus); ok && how.Signaled() {
		switch how.Signal() {
		case syscall.SIGHUP:
			return true, nil
		case syscall.SIGINT, syscall.SIGKILL:
			return false, nil
		}
	}
	return false, fmt.Errorf("its PID 1 ended (%w); the console's last words: %s", err, console.lastWords())
}
