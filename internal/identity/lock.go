package identity

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Lock keeps other writers on this host away from the spec's cluster. The
// kernel frees it if the process dies, so it never needs breaking.
func (v *Vault) Lock(_ context.Context, holder string) (unlock func(), err error) {
	path := v.stem + ".lock"
	for {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
		if err != nil {
			return nil, fmt.Errorf("take the lock: %w; the spec's directory must be writable", err)
		}
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
			file.Close()
			if !errors.Is(err, syscall.EWOULDBLOCK) {
				return nil, fmt.Errorf("lock %s: %w; keep the spec on a file system that has locks", path, err)
			}
			other, _ := os.ReadFile(path)
			return nil, fmt.Errorf("the cluster is locked by %s (%s); wait for that run to end", other, path)
		}
		// The previous holder removes the file as it unlocks, so this may be a dead one.
		held, _ := file.Stat()
		if named, err := os.Stat(path); err != nil || !os.SameFile(held, named) {
			file.Close()
			continue
		}
		unlock = func() {
			os.Remove(path)
			file.Close()
		}
		if err := errors.Join(file.Truncate(0), writeString(file, holder)); err != nil {
			unlock()
			return nil, fmt.Errorf("write %s: %w; free some space", path, err)
		}
		return unlock, nil
	}
}

func writeString(file *os.File, text string) error {
	_, err := file.WriteString(text)
	return err
}
