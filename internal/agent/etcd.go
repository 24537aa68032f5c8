//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// revisionBump is more than any cluster writes between a backup and its restore.
// Without it, clients' caches would take the restored data for older than theirs.
const revisionBump = 1_000_000_000

// resetEtcd erases nothing that a member once served: the old data stays beside the new.
func (a *Agent) resetEtcd(ctx context.Context) error {
	var reset nodedoc.EtcdReset
	if err := json.NewDecoder(a.in).Decode(&reset); err != nil {
		return fmt.Errorf("read the request: %w; run apply again", err)
	}
	return a.inTurn(ctx, statePath, func(ctx context.Context, _ *state) error { return a.replaceEtcdData(ctx, reset) })
}

func (a *Agent) replaceEtcdData(ctx context.Context, reset nodedoc.EtcdReset) error {
	if exists(a.path(unitPath(nodedoc.EtcdUnit))) {
		return errors.New("etcd is still set up on this machine, so its data stays as it is; run apply again")
	}
	dir := a.path(nodedoc.EtcdDir)
	member, aside, fresh := dir+"/member", dir+"/before-"+filepath.Base(reset.Token), dir+"/restoring"
	if exists(member) && !exists(aside) {
		if err := os.Rename(member, aside); err != nil {
			return fmt.Errorf("set etcd's data aside: %w", err)
		}
	}
	// Whatever is there now is from an attempt that never started etcd.
	if err := errors.Join(os.RemoveAll(member), os.RemoveAll(fresh), os.MkdirAll(dir, 0o700)); err != nil || reset.Name == "" {
		return err
	}

	restore := []string{
		nodedoc.EtcdutlPath, "snapshot", "restore", "--data-dir=" + fresh, "--name=" + reset.Name,
		"--initial-cluster=" + reset.Name + "=" + reset.PeerURL, "--initial-advertise-peer-urls=" + reset.PeerURL,
		"--initial-cluster-token=" + reset.Token, fmt.Sprint("--bump-revision=", revisionBump), "--mark-compacted",
	}
	if reset.Blob != "" {
		defer os.Remove(a.blobPath(reset.Blob))
		restore = append(restore, a.blobPath(reset.Blob))
	} else {
		// A member's own database has no checksum appended, as a snapshot has.
		restore = append(restore, "--skip-hash-check", aside+"/snap/db")
	}
	if _, err := output(ctx, restore...); err != nil {
		return err
	}
	if err := errors.Join(os.Rename(fresh+"/member", member), os.Remove(fresh)); err != nil {
		return err
	}
	return syncFileSystem(dir)
}

func syncFileSystem(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close())
}
