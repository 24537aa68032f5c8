package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// A child waits for a byte on gateFD, then answers on reportFD with readyMark
// or with the reason why it failed.
const (
	gateFD = 3 + iota
	reportFD
	// FirstExtraFD is the descriptor of the first of a child's extra files.
	FirstExtraFD

	readyMark   = "\x00"
	answerLimit = 2 * time.Minute
	systemPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// Program re-executes the cloud's code.
type Program struct {
	Path string
	// Args is the start of the argument list, with the program's name.
	Args []string
}

// Command prepares a child that outlives its parent and has none of its
// environment, which may hold credentials.
func (p Program) Command(args ...string) *exec.Cmd {
	return &exec.Cmd{
		Path: p.Path,
		Args: slices.Concat(p.Args, args),
		Dir:  "/",
		Env:  []string{"PATH=" + SearchPath()},
	}
}

// SearchPath is PATH with the system's directories, which cron and su leave out.
func SearchPath() string {
	path := os.Getenv("PATH")
	if strings.HasSuffix(path, systemPath) {
		return path
	}
	return strings.TrimPrefix(path+":"+systemPath, ":")
}

// Child is a process that does nothing until it is released, and exits if its
// parent dies first. So a parent can record it before it has any effect.
type Child struct {
	ID           ID
	gate, report *os.File
}

// Start starts cmd, which must call AwaitRelease. The caller waits for cmd.
func Start(cmd *exec.Cmd) (*Child, error) {
	gateOut, gateIn, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer gateOut.Close()
	reportOut, reportIn, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, gateIn.Close())
	}
	defer reportIn.Close()
	child := &Child{gate: gateIn, report: reportOut}
	cmd.ExtraFiles = append([]*os.File{gateOut, reportIn}, cmd.ExtraFiles...)
	if err := cmd.Start(); err != nil {
		child.Close()
		return nil, err
	}
	if child.ID, err = Identify(cmd.Process.Pid); err != nil {
		child.Close()
		return nil, errors.Join(err, cmd.Wait())
	}
	return child, nil
}

// ErrSilent is returned by Release for a child that died without a word.
var ErrSilent = errors.New("it exited before it was ready")

// Release lets the child run, and waits until it is ready or has failed.
func (c *Child) Release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	defer context.AfterFunc(ctx, c.Close)()
	if _, err := c.gate.WriteString(readyMark); err != nil && ctx.Err() == nil {
		return ErrSilent
	}
	answer, err := io.ReadAll(c.report)
	switch {
	case err != nil:
		return fmt.Errorf("waiting for process %d to be ready: %w", c.ID.PID, cmp.Or(ctx.Err(), err))
	case string(answer) == readyMark:
		return nil
	case len(answer) == 0:
		return ErrSilent
	}
	return errors.New(strings.TrimPrefix(string(answer), readyMark))
}

// Close makes a child that was not released exit.
func (c *Child) Close() {
	c.gate.Close()
	c.report.Close()
}
