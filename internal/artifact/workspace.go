package artifact

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	// workLimit bounds a package tool or build, and twice it the wait for another process.
	workLimit = time.Hour
	// abandonedAfter is how long an interrupted download stays resumable.
	abandonedAfter = 7 * 24 * time.Hour
	// partialPrefix marks the only files that outlast their workspace's holder.
	partialPrefix = "partial-"
)

// workspace is a scratch directory that one caller holds. Its name follows from
// the work, so the next attempt clears or resumes whatever a killed one left.
type workspace struct {
	dir  string
	lock *flock.Flock
}

// claim waits for the workspace of key, calling waiting if another caller has it.
func (c cache) claim(ctx context.Context, key string, waiting func()) (*workspace, error) {
	if err := os.MkdirAll(filepath.Join(c.dir, "locks"), 0o755); err != nil {
		return nil, cacheError(err)
	}
	w, err := c.workspace(key)
	if err != nil {
		return nil, cacheError(err)
	}
	held, err := w.lock.TryLock()
	if err != nil {
		return nil, cacheError(err)
	}
	if !held {
		waiting()
		limited, cancel := context.WithTimeout(ctx, 2*workLimit)
		defer cancel()
		if _, err := w.lock.TryLockContext(limited, 25*time.Millisecond); err != nil {
			return nil, fmt.Errorf("wait for the Atoll that holds %s: %w", w.lock.Path(), err)
		}
	}
	c.sweep()
	if err := errors.Join(w.clear(), os.MkdirAll(w.dir, 0o755)); err != nil {
		w.release()
		return nil, cacheError(err)
	}
	return w, nil
}

func (c cache) workspace(key string) (*workspace, error) {
	// Tools run inside the workspace, where a relative path would lead astray.
	dir, err := filepath.Abs(filepath.Join(c.dir, "work", key))
	return &workspace{dir: dir, lock: flock.New(filepath.Join(c.dir, "locks", key))}, err
}

// sweep tidies the workspaces that nobody holds. Failing to do so harms no download.
func (c cache) sweep() {
	entries, _ := os.ReadDir(filepath.Join(c.dir, "work"))
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || time.Since(info.ModTime()) < abandonedAfter {
			continue
		}
		w, err := c.workspace(entry.Name())
		if err != nil {
			continue
		}
		if held, _ := w.lock.TryLock(); held {
			w.discardPartial()
			w.release()
		}
	}
}

// clear removes all but partial downloads.
func (w *workspace) clear() error {
	entries, _ := os.ReadDir(w.dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), partialPrefix) {
			if err := os.RemoveAll(filepath.Join(w.dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *workspace) discardPartial() { _ = os.RemoveAll(w.dir) }

// release leaves to the next holder whatever it cannot remove.
func (w *workspace) release() {
	_ = w.clear()
	_ = os.Remove(w.dir)
	_ = w.lock.Unlock()
}
