package cli

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

type fetchedFile struct {
	release.Artifact
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

func (a *app) fetchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "fetch",
		Short: "Fill the cache with all that the spec's machines need",
		Long:  "Fill the cache with all that the spec's machines need. After it, nothing is downloaded.",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return a.withSession(ctx, func(s *session) error {
				artifacts := release.For(s.goal.Spec.Kubernetes.Version, s.goal.Source(world.New())).All()
				if err := a.fetch(ctx, s, artifacts, true); err != nil {
					return err
				}
				files, size := []fetchedFile{}, int64(0)
				for _, wanted := range artifacts {
					file, err := s.store.Get(ctx, wanted, s.arch(), nil)
					if err != nil {
						return err
					}
					files, size = append(files, fetchedFile{wanted, file.Path, file.SHA256, file.Size}), size+file.Size
				}
				return report(a, files, func() {
					fmt.Fprintf(a.out, "%s has all that Kubernetes %s needs: %s, %d MiB.\n", s.cache, s.goal.Spec.Kubernetes.Version, spec.Counted(len(files), "file"), size>>20)
				})
			})
		},
	}
}

// arch is the architecture to fetch ahead for. Local machines have the host's.
func (s *session) arch() string {
	for _, p := range s.goal.Spec.Providers {
		if arch := p.Traits().Arch; arch != "" {
			return arch
		}
	}
	return runtime.GOARCH
}

// fetch gets programs, and machine images too if asked, all at once.
func (a *app) fetch(ctx context.Context, s *session, artifacts []release.Artifact, machineImages bool) error {
	board := newBoard(a.log)
	defer board.close()
	jobs := []func() error{func() error {
		return s.store.Fetch(ctx, artifacts, s.arch(), func(e artifact.Event) { board.set(e.Name, downloadLine(e)) })
	}}
	started := map[string]bool{}
	for _, pool := range s.goal.Spec.Pools {
		fetcher, ok := s.engine.Providers[pool.Provider].(provider.ImageFetcher)
		if !ok || !machineImages || started[pool.Image] {
			continue
		}
		started[pool.Image] = true
		jobs = append(jobs, func() error {
			name, slow := "machine image "+pool.Image, false
			err := fetcher.FetchImage(ctx, pool.Image, func(status string) {
				slow = true
				board.set(name, line{state: working, text: status})
			})
			if slow && err == nil {
				board.set(name, line{state: done, text: "done"})
			}
			return err
		})
	}
	errs := make([]error, len(jobs))
	var running sync.WaitGroup
	for i, job := range jobs {
		running.Go(func() { errs[i] = job() })
	}
	running.Wait()
	return errors.Join(errs...)
}

func downloadLine(e artifact.Event) line {
	switch {
	case e.Finished && e.Status == "done":
		return line{state: done, text: e.Status}
	case e.Finished:
		return line{state: failed, text: e.Status}
	case e.Total > 0:
		return line{state: working, text: fmt.Sprintf("%s: %d of %d MiB", e.Status, e.Done>>20, e.Total>>20)}
	}
	return line{state: working, text: e.Status}
}
