package process

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Parent is a Child's line to the process that started it.
type Parent struct{ report *os.File }

// AwaitRelease blocks until the parent calls Release. It closes all inherited
// descriptors but for so many extra files: one may be a lock or a pipe that
// whoever ran the CLI is waiting on.
func AwaitRelease(name string, extraFiles int) (*Parent, error) {
	for _, fd := range []int{gateFD, reportFD} {
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFIFO {
			return nil, errors.New("this command is a part of the local cloud, which runs it by itself when it is needed")
		}
	}
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || fd < gateFD {
			continue
		}
		if fd < FirstExtraFD+extraFiles {
			unix.CloseOnExec(fd)
		} else if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
	unix.Umask(0o022)
	// Without this, ps would show "exe".
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0)

	gate := os.NewFile(gateFD, "gate")
	defer gate.Close()
	if _, err := gate.Read(make([]byte, 1)); err != nil {
		return nil, errors.New("the parent process gave up")
	}
	return &Parent{report: os.NewFile(reportFD, "report")}, nil
}

// Answer ends the parent's Release with err. Only the first answer counts, and
// a parent that has died needs none.
func (p *Parent) Answer(err error) {
	answer := readyMark
	if err != nil {
		answer = err.Error()
	}
	_, _ = p.report.WriteString(answer)
	p.report.Close()
}

// Exec replaces this process. Its success is the answer to the parent.
func (p *Parent) Exec(args, env []string) error {
	_, _ = p.report.WriteString(readyMark)
	return &os.PathError{Op: "execute", Path: args[0], Err: unix.Exec(args[0], args, env)}
}
