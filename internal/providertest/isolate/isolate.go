//go:build linux

// Package isolate keeps tests that boot local machines away from the host's
// network, and shows what they leave behind.
package isolate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
)

// outerVariable holds the network namespace that the tests were started in.
const outerVariable = "ATOLL_TEST_OUTER_NETWORK"

// Main is for TestMain, and returns its exit code. It calls fetch, which may
// use the network, and then runs the test binary again in a new network
// namespace that has only lo. Without root it runs nothing, which is a failure if CI is true.
func Main(m *testing.M, fetch func(context.Context) error) int {
	code, err := run(m, fetch)
	if err != nil {
		fmt.Fprintln(os.Stderr, "isolate:", err)
		return 1
	}
	return code
}

func run(m *testing.M, fetch func(context.Context) error) (int, error) {
	if os.Geteuid() != 0 {
		if ci, _ := strconv.ParseBool(os.Getenv("CI")); ci {
			return 0, errors.New("these tests boot machines, which needs root")
		}
		fmt.Println("skipped: these tests boot machines, which needs root")
		return 0, nil
	}
	current, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return 0, err
	}
	if outer := os.Getenv(outerVariable); outer != "" && outer != current {
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
			return 0, fmt.Errorf("bring up lo: %w", err)
		}
		return m.Run(), nil
	}
	ctx := context.Background()
	if fetch != nil {
		if err := fetch(ctx); err != nil {
			return 0, err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), outerVariable+"="+current)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	// The signal comes when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 0, err
}
