// Package backup owns etcd's backups: their format, their places and their retention.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
)

const (
	// idLayout makes a backup's ID of its time, so that IDs sort.
	idLayout = "20060102T150405.000Z"
	suffix   = ".tar.zst.age"
	// alwaysKept backups outlive any retention, so that a cluster left alone keeps some.
	alwaysKept = 3
	// Latest stands for the newest backup's ID.
	Latest = "latest"
)

// Target is one place for backups. Paths are FOLDER/FILE.
type Target interface {
	// Put stores a file whole or not at all.
	Put(ctx context.Context, path string, content *io.SectionReader) error
	Get(ctx context.Context, path string) (io.ReadCloser, error)
	// List maps the names of a folder's files to their sizes. It is complete or an error.
	List(ctx context.Context, folder string) (map[string]int64, error)
	Delete(ctx context.Context, path string) error
}

// Store is one cluster's backups, in all of its targets.
type Store struct {
	ClusterName, ClusterID string
	Key                    *age.X25519Identity
	Targets                map[string]Target
	Keep                   time.Duration
}

// Info is a backup as its targets list it.
type Info struct {
	ID      string    `json:"id"`
	Taken   time.Time `json:"taken"`
	Size    int64     `json:"size"`
	Targets []string  `json:"targets"`
}

// folder has the ID in it, so that clusters which share a target never touch each other's backups.
func (s *Store) folder() string        { return s.ClusterName + "-" + s.ClusterID }
func (s *Store) path(id string) string { return s.folder() + "/" + id + suffix }

// eachTarget goes on after a failure, and names the target of each.
func (s *Store) eachTarget(do func(name string, target Target) error) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(s.Targets)) {
		if err := do(name, s.Targets[name]); err != nil {
			errs = append(errs, fmt.Errorf("backup target %s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

// Create stores a snapshot in every target. Only a target that has given the new
// backup back intact has its old ones pruned.
func (s *Store) Create(ctx context.Context, manifest Manifest, takeSnapshot func(io.Writer) error) (Info, error) {
	snapshot, err := spooled(takeSnapshot)
	if err != nil {
		return Info{}, err
	}
	defer snapshot.Close()
	manifest.Format, manifest.ClusterID, manifest.Taken = Format, s.ClusterID, manifest.Taken.UTC().Truncate(time.Millisecond)
	if manifest.SHA256, err = checkSnapshot(snapshot, snapshot.size); err != nil {
		return Info{}, err
	}
	sealed, err := spooled(func(out io.Writer) error { return seal(out, s.Key.Recipient(), manifest, snapshot.reader()) })
	if err != nil {
		return Info{}, err
	}
	defer sealed.Close()
	info := Info{ID: manifest.Taken.Format(idLayout), Taken: manifest.Taken, Size: sealed.size}
	err = s.eachTarget(func(name string, target Target) error {
		if err := target.Put(ctx, s.path(info.ID), sealed.reader()); err != nil {
			return err
		}
		if _, err := s.read(ctx, target, info.ID, io.Discard); err != nil {
			return errors.Join(fmt.Errorf("read the new backup back: %w", err), target.Delete(ctx, s.path(info.ID)))
		}
		info.Targets = append(info.Targets, name)
		return s.prune(ctx, target, manifest.Taken)
	})
	return info, err
}

func (s *Store) prune(ctx context.Context, target Target, now time.Time) error {
	backups, err := s.list(ctx, target)
	for _, old := range backups[min(len(backups), alwaysKept):] {
		if now.Sub(old.Taken) > s.Keep {
			err = errors.Join(err, target.Delete(ctx, s.path(old.ID)))
		}
	}
	return err
}

func newestFirst(a, b Info) int { return cmp.Compare(b.ID, a.ID) }

func (s *Store) list(ctx context.Context, target Target) ([]Info, error) {
	files, err := target.List(ctx, s.folder())
	var backups []Info
	for name, size := range files {
		id, named := strings.CutSuffix(name, suffix)
		if taken, err := time.Parse(idLayout, id); named && err == nil {
			backups = append(backups, Info{ID: id, Taken: taken, Size: size})
		}
	}
	slices.SortFunc(backups, newestFirst)
	return backups, err
}

// List returns the backups, newest first. With an error, those of the other targets are still listed.
func (s *Store) List(ctx context.Context) ([]Info, error) {
	byID := map[string]Info{}
	err := s.eachTarget(func(name string, target Target) error {
		backups, err := s.list(ctx, target)
		for _, info := range backups {
			info.Targets = append(byID[info.ID].Targets, name)
			byID[info.ID] = info
		}
		return err
	})
	return append([]Info{}, slices.SortedFunc(maps.Values(byID), newestFirst)...), err
}

// Resolve turns Latest into an ID. A target that cannot be listed may hold a newer one, so that is an error.
func (s *Store) Resolve(ctx context.Context, id string) (string, error) {
	backups, err := s.List(ctx)
	switch found := slices.ContainsFunc(backups, func(b Info) bool { return b.ID == id }); {
	case found:
		return id, nil
	case err != nil:
		return "", fmt.Errorf("%w\nmend that, or name a backup from atoll backup list", err)
	case len(backups) == 0:
		return "", fmt.Errorf("cluster %s has no backup in its targets; check backups.targets in the spec", s.ClusterName)
	case id != Latest:
		return "", fmt.Errorf("there is no backup %q; see atoll backup list, whose newest is %s", id, backups[0].ID)
	}
	return backups[0].ID, nil
}

func (s *Store) read(ctx context.Context, target Target, id string, snapshot io.Writer) (Manifest, error) {
	file, err := target.Get(ctx, s.path(id))
	if err != nil {
		return Manifest{}, err
	}
	defer file.Close()
	manifest, err := unseal(file, s.Key, snapshot)
	if err == nil && manifest.ClusterID != s.ClusterID {
		err = errors.New("it is of cluster " + manifest.ClusterID)
	}
	return manifest, err
}

// Open returns a backup's snapshot, already verified, from the first target that has it intact.
func (s *Store) Open(ctx context.Context, id string) (manifest Manifest, snapshot io.ReadCloser, err error) {
	err = s.eachTarget(func(_ string, target Target) error {
		if snapshot != nil {
			return nil
		}
		file, err := spooled(func(out io.Writer) (err error) {
			manifest, err = s.read(ctx, target, id, out)
			return err
		})
		if err == nil {
			snapshot = readCloser{file.reader(), file}
		}
		return err
	})
	if snapshot == nil {
		return manifest, nil, fmt.Errorf("backup %s cannot be used; choose another from atoll backup list:\n%w", id, err)
	}
	return manifest, snapshot, nil
}
