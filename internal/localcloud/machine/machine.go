//go:build linux

// Package machine runs one local machine: systemd in namespaces of its own, on
// an overlay of an image. A supervisor process stays outside, keeps the console
// and boots the machine again when it reboots. Neither needs the cloud's server.
package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/cgroup"
	"github.com/atoll-project/atoll/internal/localcloud/network"
	"github.com/atoll-project/atoll/internal/localcloud/process"
	"github.com/atoll-project/atoll/internal/localcloud/state"
	"github.com/atoll-project/atoll/internal/wait"
)

// The commands that must lead to Supervise and Boot, each followed by a Dir.
const (
	SuperviseCommand = "supervise"
	BootCommand      = "boot"
)

const (
	// haltLimit allows for the kernel flushing the host's disk when an overlay goes.
	haltLimit    = 2 * time.Minute
	verdictLimit = 30 * time.Second

	userDataFile = "user-data"
	consoleFile  = "console.log"
)

// Config is what a machine boots with.
type Config struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Image is the root file system's path from the machine's directory.
	Image     string        `json:"image"`
	Suite     string        `json:"suite"`
	DiskGiB   int           `json:"diskGiB,omitempty"`
	Cgroup    string        `json:"cgroup"`
	Limits    cgroup.Limits `json:"limits"`
	Port      network.Port  `json:"port"`
	Resolvers []netip.Addr  `json:"resolvers"`
}

// status is written by the supervisor while there is one.
type status struct {
	State      api.State  `json:"state"`
	Fault      string     `json:"fault,omitempty"`
	Supervisor process.ID `json:"supervisor"`
	Init       process.ID `json:"init,omitzero"`
	Cgroups    cgroup.Set `json:"cgroups,omitempty"`
}

// Dir is a machine's directory. Its methods that change it must not run concurrently.
type Dir string

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

func (d Dir) readConfig() (Config, error) { return state.Read[Config](d.path("config.json")) }
func (d Dir) writeStatus(s status) error  { return state.Write(d.path("status.json"), s) }

func (d Dir) readStatus() (status, error) {
	s, err := state.Read[status](d.path("status.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return status{State: api.Stopped}, nil
	}
	return s, err
}

// Create makes the machine's disk.
func (d Dir) Create(userData []byte) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	return state.Write(d.path(userDataFile), append([]byte{}, userData...))
}

// State returns the machine's power state, and why it failed if it did.
func (d Dir) State(ctx context.Context) (power api.State, fault string, err error) {
	var s status
	err = wait.For(ctx, "the supervisor of "+string(d), verdictLimit, func(context.Context) error {
		if s, err = d.readStatus(); err != nil {
			return wait.Final(err)
		}
		if s.State == api.Running && !s.Init.Alive() && s.Supervisor.Alive() {
			return errors.New("it has not said whether the machine stopped, failed or is rebooting")
		}
		return nil
	})
	switch {
	case err != nil:
		return "", "", err
	case s.Supervisor.Alive():
		return s.State, s.Fault, nil
	case s.Init.Alive():
		return api.Running, "", nil
	}
	// The supervisor may have had a last word since the first reading.
	if s, err = d.readStatus(); err != nil || s.State == api.Failed {
		return s.State, s.Fault, err
	}
	return api.Stopped, "", nil
}

// OpenRouter returns the router's namespace if the machine holds it, or else nil.
func (d Dir) OpenRouter() (*os.File, error) {
	s, err := d.readStatus()
	if err != nil {
		return nil, err
	}
	if file := s.Supervisor.Open("ns/net"); file != nil {
		return file, nil
	}
	return s.Init.Open("root" + routerPin), nil
}

// Start boots a machine that is not running, and returns when systemd has been
// started or the machine has failed.
func (d Dir) Start(ctx context.Context, self process.Program, router *network.Router, config Config) error {
	if err := d.Halt(ctx); err != nil {
		return err
	}
	if err := d.ensureDisk(ctx, config.DiskGiB); err != nil {
		return err
	}
	if err := state.Write(d.path("config.json"), config); err != nil {
		return err
	}
	cmd := self.Command(SuperviseCommand, string(d))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var supervisor *process.Child
	if err := router.Do(func() (err error) { supervisor, err = process.Start(cmd); return err }); err != nil {
		return fmt.Errorf("start the supervisor: %w", err)
	}
	defer supervisor.Close()
	go cmd.Wait() //nolint:errcheck // it reports through its status
	if err := d.writeStatus(status{State: api.Starting, Supervisor: supervisor.ID}); err != nil {
		return err
	}
	if err := supervisor.Release(ctx); err != nil {
		return fmt.Errorf("start the supervisor: %w", err)
	}
	return nil
}

// Reconfigure applies changed network settings, at once if the machine is running.
func (d Dir) Reconfigure(router *network.Router, config Config) error {
	s, err := d.readStatus()
	if err != nil || !s.Supervisor.Alive() && !s.Init.Alive() {
		return err
	}
	if err := state.Write(d.path("config.json"), config); err != nil {
		return err
	}
	if s.State == api.Starting {
		return errors.New("it is rebooting: try again")
	}
	namespace := s.Init.Open("ns/net")
	if namespace == nil {
		return nil
	}
	defer namespace.Close()
	root, err := os.OpenRoot(s.Init.Path("root"))
	if err != nil {
		return err
	}
	defer root.Close()
	if !s.Init.Alive() {
		return nil
	}
	if err := router.Do(func() error { return config.Port.Update(namespace) }); err != nil {
		return err
	}
	return writeNetworkFiles(root, config)
}

// Halt cuts the machine's power, and removes its processes and cgroups. A clean
// shutdown would wait half a minute for its pods.
func (d Dir) Halt(ctx context.Context) error {
	s, err := d.readStatus()
	if err != nil {
		return err
	}
	if err := s.Supervisor.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	if err := s.Supervisor.Wait(ctx, "the machine's supervisor", haltLimit); err != nil {
		return err
	}
	// What follows is for a supervisor that was killed before it could tidy up.
	if s, err = d.readStatus(); err != nil {
		return err
	}
	if err := s.Init.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	s.Cgroups.Thaw()
	if err := s.Init.Wait(ctx, "the machine's PID 1", haltLimit); err != nil {
		return err
	}
	return s.Cgroups.Remove(ctx)
}
