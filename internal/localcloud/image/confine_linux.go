package image

import (
	"os/exec"
	"runtime"
	"syscall"
)

// startConfined starts cmd in mount and PID namespaces of its own that die with
// this process, so that even kill -9 leaves no mount and no stray dpkg. The
// caller calls release once cmd has exited.
func startConfined(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS,
		Setsid:       true,
	}
	// Go's own Pdeathsig takes the new PID namespace for a dead parent.
	cmd.Args = append([]string{"setpriv", "--pdeathsig", "KILL", "--", cmd.Path}, cmd.Args[1:]...)
	if cmd.Path, err = exec.LookPath("setpriv"); err != nil {
		return nil, err
	}
	// The signal comes when the thread that started the child ends.
	runtime.LockOSThread()
	if err := cmd.Start(); err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	return runtime.UnlockOSThread, nil
}
