// Package process starts the local cloud's detached processes and recognises
// them again after their parent is gone.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/wait"
)

// reapGrace bounds the wait for the host's init to collect an orphan, which
// the init of a container may never do.
const reapGrace = 3 * time.Second

// ID names one process for ever, which a PID alone does not. The zero ID is never alive.
type ID struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"`
	Boot  string `json:"boot"`
}

// Identify returns the ID of the process that has the PID now.
func Identify(pid int) (ID, error) {
	id, _, err := inspect(pid)
	return id, err
}

func inspect(pid int) (id ID, exited bool, err error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ID{}, false, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ID{}, false, err
	}
	// Fields are counted from after the command's name, which may hold anything.
	const state, threads, start = 0, 17, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= start {
		return ID{}, false, fmt.Errorf("/proc/%d/stat is too short", pid)
	}
	started, err := strconv.ParseUint(fields[start], 10, 64)
	if err != nil {
		return ID{}, false, fmt.Errorf("/proc/%d/stat: %w", pid, err)
	}
	// A main thread shows as a zombie while the others still hold the files.
	exited = fields[state] == "X" || fields[state] == "Z" && fields[threads] == "1"
	return ID{PID: pid, Start: started, Boot: string(bytes.TrimSpace(boot))}, exited, nil
}

// Alive reports whether the process has yet to exit.
func (id ID) Alive() bool {
	now, exited, err := inspect(id.PID)
	return err == nil && now == id && !exited
}

// Path returns the path of an entry in the process's directory under /proc.
func (id ID) Path(entry string) string {
	return fmt.Sprintf("/proc/%d/%s", id.PID, entry)
}

// Open opens an entry under /proc, or returns nil if the process is gone.
func (id ID) Open(entry string) *os.File {
	file, err := os.Open(id.Path(entry))
	if err != nil {
		return nil
	}
	if !id.Alive() {
		file.Close()
		return nil
	}
	return file
}

// Signal sends a signal, and succeeds if the process is gone.
func (id ID) Signal(signal os.Signal) error {
	if id.PID <= 0 {
		return nil
	}
	// The handle is taken before the check, so a reused PID cannot be hit.
	handle, err := os.FindProcess(id.PID)
	if err != nil {
		return err
	}
	defer handle.Release() //nolint:errcheck // it only closes a descriptor
	if !id.Alive() {
		return nil
	}
	if err := handle.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("signal process %d: %w", id.PID, err)
	}
	return nil
}

// Wait returns once the process, which what names, has exited.
func (id ID) Wait(ctx context.Context, what string, limit time.Duration) error {
	err := wait.For(ctx, what+" to exit", limit, func(context.Context) error {
		if id.Alive() {
			return fmt.Errorf("process %d is still there", id.PID)
		}
		return nil
	})
	if err != nil {
		return err
	}
	_ = wait.For(ctx, what+" to be collected", reapGrace, func(context.Context) error {
		if now, err := Identify(id.PID); err == nil && now == id {
			return errors.New("it is a zombie")
		}
		return nil
	})
	return nil
}
