package controller

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	// turnGap gives the leader, and then each other controller, the time to have done it.
	turnGap          = time.Second
	rescueLimit      = 2 * time.Minute
	rescueTries      = 8
	firstRescueRetry = 500 * time.Millisecond
)

// rescueOn starts afresh at each failure, since the machine that an address was being moved to may be the one.
func (c *Controller) rescueOn(ctx context.Context, failures <-chan struct{}) {
	var work sync.WaitGroup
	defer work.Wait()
	for stop := func() {}; ; {
		select {
		case <-failures:
			stop()
			attempt, cancel := context.WithCancel(ctx)
			stop = cancel
			work.Go(func() { c.persist(attempt) })
		case <-ctx.Done():
			stop()
			return
		}
	}
}

func (c *Controller) persist(ctx context.Context) {
	pause := c.turnToRescue()
	for try := range rescueTries {
		if !after(ctx, pause) {
			return
		}
		err := c.rescue(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		c.Log.Error("traffic was not led away from a failed machine", "error", err)
		pause = firstRescueRetry << try
	}
}

func (c *Controller) turnToRescue() time.Duration {
	record, rank := c.record.Load(), 0
	if c.leader.Load() != nil || record == nil {
		return 0
	}
	for name, entry := range record.Machines {
		if entry.Voter && name <= c.Machine && !slices.Contains(c.pulse.struck(), name) {
			rank++
		}
	}
	return time.Duration(rank) * turnGap
}

// rescue leads routed addresses and names away from the machines that have failed.
func (c *Controller) rescue(ctx context.Context) error {
	record := c.record.Load()
	if record == nil || record.Paused || record.Rebuild.Unfinished || !modified(nodedoc.HaltPath).IsZero() {
		return nil
	}
	applied, err := specOf(record)
	if err != nil || !mayNeedRescue(applied) {
		return err
	}
	s, err := c.Open(applied, record)
	if err != nil {
		return err
	}
	defer s.Close()
	ctx, cancel := context.WithTimeout(ctx, rescueLimit)
	defer cancel()
	goal := s.Goal
	goal.Standing = &plan.Standing{Rescue: true, Struck: c.pulse.struck()}
	w, unread := s.Engine.ObserveBalancers(ctx, &goal, record.Clone())
	if w == nil {
		return unread
	}
	return errors.Join(unread, s.Engine.Keep(ctx, w, rescuer{&goal, c.Log, c.metrics}))
}

// mayNeedRescue spares the clouds of a cluster whose addresses move by themselves.
func mayNeedRescue(cluster *spec.Cluster) bool {
	for _, address := range cluster.Addresses {
		if cluster.Providers[address.Provider].Traits().RoutesAddresses {
			return true
		}
	}
	return len(cluster.DNS) > 0
}

// rescuer is the keeper of a run whose goal never changes.
type rescuer struct {
	goal    *plan.Goal
	log     *slog.Logger
	metrics *metrics
}

func (rescuer) Wake() <-chan struct{}                      { return nil }
func (r rescuer) Steer() (*plan.Goal, []world.Subject)     { return r.goal, nil }
func (rescuer) Admit(plan.Header) error                    { return nil }
func (rescuer) Planned(*plan.Planner)                      {}
func (rescuer) Round([]plan.Hold, func(string) plan.Phase) {}
func (rescuer) StepProgress(plan.Header, string)           {}

func (r rescuer) StepStarted(h plan.Header) {
	r.log.Warn("failing over", "step", h.Title(), "reason", h.Reason, "to", h.Variant)
}

func (r rescuer) StepEnded(_ plan.Header, err error) {
	r.metrics.failovers.WithLabelValues(resultOf(err)).Inc()
}
