//go:build linux

package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// lockGrace lets the session of a writer that has just been killed end first.
const lockGrace = 2 * time.Second

// yieldLimit is how long a controller gets to make way.
const yieldLimit = 12 * time.Second

// recordRevision is 0 for a copy that is missing or damaged, which the next write replaces.
func (a *Agent) recordRevision() int64 {
	var record struct{ Revision int64 }
	if json.Unmarshal([]byte(readText(a.path(nodedoc.RecordPath))), &record) != nil {
		return 0
	}
	return record.Revision
}

// holdLock holds this machine's vote for the cluster's write lock while its
// writer keeps talking. The record is stored only through it, so a writer that
// has lost the lock cannot write.
func (a *Agent) holdLock(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	requests := a.lockRequests(ctx)
	lock := flock.New(a.path(nodedoc.LockPath))
	defer lock.Close()
	for {
		var request nodedoc.LockRequest
		var open bool
		select {
		case request, open = <-requests:
		case <-time.After(nodedoc.LockSilence):
		case <-ctx.Done():
		}
		if !open {
			return nil
		}
		if !lock.Locked() {
			if other, err := a.acquire(ctx, lock, request); err != nil || other != "" {
				return errors.Join(err, a.reply(nodedoc.LockReply{HeldBy: other}))
			}
		}
		if request.Record != nil {
			if err := writeFile(a.path(nodedoc.RecordPath), request.Record, 0o600); err != nil {
				return fmt.Errorf("store the record: %w; check the machine's free space", err)
			}
		}
		if err := a.reply(nodedoc.LockReply{Revision: a.recordRevision()}); err != nil {
			return err
		}
	}
}

func (a *Agent) lockRequests(ctx context.Context) <-chan nodedoc.LockRequest {
	requests := make(chan nodedoc.LockRequest)
	go func() {
		defer close(requests)
		for decoder := json.NewDecoder(a.in); ; {
			var request nodedoc.LockRequest
			if decoder.Decode(&request) != nil {
				return
			}
			select {
			case requests <- request:
			case <-ctx.Done():
				return
			}
		}
	}()
	return requests
}

// acquire returns the other holder, if there is one.
func (a *Agent) acquire(ctx context.Context, lock *flock.Flock, request nodedoc.LockRequest) (other string, err error) {
	const unknown = "another writer"
	if err := os.MkdirAll(a.path(runDir), 0o700); err != nil {
		return unknown, err
	}
	operator := !strings.HasPrefix(request.Holder, nodedoc.ControllerHolder)
	for start := time.Now(); !lock.Locked(); {
		if operator {
			err = os.WriteFile(a.path(nodedoc.YieldPath), []byte(request.Holder), 0o600)
		}
		trying, cancel := context.WithTimeout(ctx, lockGrace)
		locked, _ := lock.TryLockContext(trying, 20*time.Millisecond)
		cancel()
		other = cmp.Or(readText(lock.Path()), unknown)
		if yields := operator && strings.HasPrefix(other, nodedoc.ControllerHolder); !locked && (!yields || time.Since(start) > yieldLimit || ctx.Err() != nil) {
			return other, err
		}
	}
	switch {
	case request.Halt:
		err = writeFile(a.path(nodedoc.HaltPath), []byte(request.Holder), 0o600)
	case operator:
		err = os.RemoveAll(a.path(nodedoc.HaltPath))
	}
	return "", errors.Join(err, os.WriteFile(lock.Path(), []byte(request.Holder), 0o600))
}
