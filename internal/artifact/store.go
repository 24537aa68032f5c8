// Package artifact owns the download cache: it obtains the programs and images
// that a release lists, verifies them, and keeps them under their SHA-256.
package artifact

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/spec"
)

// File is a file on this host, with the digest of its contents.
type File struct {
	Path   string
	SHA256 string
	Size   int64
}

// Store is the cache. Any number of goroutines and processes may share one directory.
type Store struct {
	cache      cache
	downloader downloader
}

// Open returns the cache under dir, and touches nothing yet. A mirror, if not
// empty, stands in for every upstream host.
func Open(dir, mirror string) *Store {
	return &Store{cache: cache{filepath.Join(dir, "downloads")}, downloader: newDownloader(mirror)}
}

// DefaultSource is the source of a spec that names none.
func DefaultSource(allLocal bool) spec.Source {
	if _, err := exec.LookPath("micromamba"); err == nil && allLocal && runtime.GOOS == "linux" {
		return spec.Packages
	}
	return spec.Upstream
}

// Get returns a's file for machines of the architecture arch, and obtains it
// first if the cache lacks it.
func (s *Store) Get(ctx context.Context, a release.Artifact, arch string, progress Progress) (File, error) {
	b, err := s.bundleOf(a, arch)
	if err != nil {
		return File{}, err
	}
	files, err := s.ensure(ctx, b, []string{a.Name}, progress)
	if err != nil {
		return File{}, err
	}
	return files[0], nil
}

// Fetch obtains all the artifacts that the cache lacks, in parallel, and
// reports every failure. It calls progress from one goroutine at a time.
func (s *Store) Fetch(ctx context.Context, artifacts []release.Artifact, arch string, progress Progress) error {
	if _, err := elfMachine(arch); err != nil {
		return err
	}
	var (
		failures []error
		bundles  []bundle
		wanted   = map[string][]string{}
	)
	for _, a := range artifacts {
		b, err := s.bundleOf(a, arch)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		if wanted[b.key()] == nil {
			bundles = append(bundles, b)
		}
		wanted[b.key()] = append(wanted[b.key()], a.Name)
	}
	progress = progress.serialized()
	results := make([]error, len(bundles))
	var running sync.WaitGroup
	for i, b := range bundles {
		running.Go(func() { _, results[i] = s.ensure(ctx, b, wanted[b.key()], progress) })
	}
	running.Wait()
	err := errors.Join(append(failures, results...)...)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return err
}

// Blob finds a cached file by its SHA-256.
func (s *Store) Blob(sha256 string) (File, bool) {
	if !isSHA256(sha256) {
		return File{}, false
	}
	file, err := s.cache.find(context.Background(), digestKey(sha256))
	return file, err == nil
}

// ensure returns the named members of b, and obtains b unless all are cached.
func (s *Store) ensure(ctx context.Context, b bundle, names []string, progress Progress) (files []File, err error) {
	if files, err = s.findAll(ctx, b, names); !errors.Is(err, errNotCached) {
		return files, err
	}
	report := &reporter{name: b.name, progress: progress}
	defer func() {
		report.finish(err)
		if err != nil {
			err = fmt.Errorf("fetch %s %s for %s: %w", b.name, b.version, b.arch, err)
		}
	}()
	work, err := s.cache.claim(ctx, b.key(), func() { report.status("waiting for another download") })
	if err != nil {
		return nil, err
	}
	defer work.release()
	if files, err = s.findAll(ctx, b, names); !errors.Is(err, errNotCached) {
		return files, err
	}
	if err := b.obtain(ctx, work.dir, report); err != nil {
		return nil, err
	}
	report.status("storing")
	for _, m := range b.members {
		if err := s.keep(ctx, work, m, b.arch); err != nil {
			return nil, err
		}
	}
	work.discardPartial()
	return s.findAll(ctx, b, names)
}

func (s *Store) findAll(ctx context.Context, b bundle, names []string) ([]File, error) {
	files := make([]File, len(names))
	for i, name := range names {
		m, _ := b.member(name)
		var err error
		if files[i], err = s.cache.find(ctx, artifactKey(m.artifact, b.arch)); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// keep moves a member from the workspace into the cache, as an image if it is one.
func (s *Store) keep(ctx context.Context, work *workspace, m member, arch string) error {
	path := filepath.Join(work.dir, m.path)
	if image, ok := systemImage(m.artifact, arch, path); ok {
		path += ".tar"
		if err := writeImageFile(path, image); err != nil {
			return err
		}
	}
	file, err := s.cache.add(ctx, work, path, 0o755)
	if err != nil {
		return err
	}
	return s.cache.record(work, artifactKey(m.artifact, arch), file)
}
