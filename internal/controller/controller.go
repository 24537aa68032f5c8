// Package controller keeps a cluster true from its own control plane, with the planner and the engine that apply uses.
package controller

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/atoll-project/atoll/internal/election"
	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/gitops"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	// tick is how often the files of this machine are looked at.
	tick = 250 * time.Millisecond
	// yieldFor covers the gap between an operator's tries for the lock.
	yieldFor = 5 * time.Second
	// abstainFor lets another machine take the Lease.
	abstainFor = 10 * time.Second
)

// Session is one spec, wired to everything that acts on its cluster.
type Session struct {
	Engine *engine.Engine
	// Goal has the spec and the programs.
	Goal plan.Goal
	// Bind gives the engine's vault the bindings in a record.
	Bind func(*world.Record)
	// Missing fails if the spec needs a secret that the controller has not been given.
	Missing func() error
	Git     *gitops.Repository
	// Backup stores one. LastBackup is zero if there is none.
	Backup     func(ctx context.Context, via []world.Server, record *world.Record, kubernetes string) (id string, err error)
	LastBackup func(ctx context.Context) (time.Time, error)
	Defragment func(ctx context.Context, via []world.Server) (machine string, err error)
	Close      func()
}

// Controller runs on one control-plane machine.
type Controller struct {
	Machine string
	Client  kubernetes.Interface
	Log     *slog.Logger
	// Open does no I/O beyond this machine's files.
	Open func(*spec.Cluster, *world.Record) (*Session, error)
	// Requests counts those to all clouds so far.
	Requests func() int64

	metrics *metrics
	pulse   pulse
	leader  atomic.Pointer[leader]
	// record is this machine's copy, which may lag behind the others'.
	record atomic.Pointer[world.Record]
}

// Run returns when ctx ends, or if it cannot serve its metrics.
func (c *Controller) Run(ctx context.Context) error {
	c.metrics = newMetrics(c.Requests)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.metrics.serve(ctx) })
	for _, work := range []func(context.Context){c.followRecord, c.guardTraffic, c.campaign} {
		group.Go(func() error { work(ctx); return nil })
	}
	return group.Wait()
}

// after reports false if ctx ends first.
func after(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// ReadRecord returns this machine's copy.
func ReadRecord() (*world.Record, error) {
	text, err := os.ReadFile(nodedoc.RecordPath)
	if err != nil {
		return nil, err
	}
	return world.ParseRecord(text)
}

func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (c *Controller) followRecord(ctx context.Context) {
	for read := (time.Time{}); after(ctx, tick); {
		if now := modified(nodedoc.RecordPath); !now.Equal(read) {
			record, err := ReadRecord()
			if read = now; err != nil {
				c.Log.Warn("this machine's copy of the record cannot be read", "error", err)
			}
			c.record.Store(record)
		}
	}
}

// fit reports whether this machine may lead. Only a voter is asked for the lock, and so hears of an operator who wants it.
func (c *Controller) fit() bool {
	record := c.record.Load()
	return record != nil && record.Machines[c.Machine].Voter && record.Machines[c.Machine].Stage != world.Leaving && !record.Rebuild.Unfinished && modified(nodedoc.HaltPath).IsZero()
}

func operatorWaits() bool { return time.Since(modified(nodedoc.YieldPath)).Abs() < yieldFor }

func operatorHasLock() bool {
	if holder, _ := os.ReadFile(nodedoc.LockPath); len(holder) == 0 || strings.HasPrefix(string(holder), nodedoc.ControllerHolder) {
		return false
	}
	lock := flock.New(nodedoc.LockPath)
	defer lock.Close()
	free, _ := lock.TryLock() // One that cannot be tried is not free.
	return !free
}

var errHandOver = errors.New("this machine is next, so another takes the lead")

func (c *Controller) campaign(ctx context.Context) {
	for pause := tick; after(ctx, pause); {
		if pause = tick; !c.fit() {
			continue
		}
		if err := election.Term(ctx, c.Client, nodedoc.ControllerUnit, c.Machine, c.lead); err != nil && ctx.Err() == nil {
			c.Log.Info("no longer leading", "reason", err)
			pause = abstainFor
		}
	}
}
