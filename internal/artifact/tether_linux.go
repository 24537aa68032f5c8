package artifact

import (
	"os/exec"
	"runtime"
	"syscall"
)

func hostRunsPackages() error { return nil }

// runTethered ends cmd when this process dies, so that it cannot go on writing
// in a workspace whose lock has passed to another.
func runTethered(cmd *exec.Cmd) error {
	// The signal follows the death of the starting thread, so hold on to that.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}
