package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// lastSaveLimit bounds the attempt to store what was learned when a run is cut short.
const lastSaveLimit = 10 * time.Second

// run is one apply or destroy. Its goroutine alone touches the world.
type run struct {
	*Engine
	goal     *plan.Goal
	w        *world.World
	planner  *plan.Planner
	observer Observer
	// keeper is nil unless the run is the controller's.
	keeper Keeper
	// approved holds the steps that the operator has seen.
	approved map[approval]bool
	// blind is set if the plan could not read the record, and so said that there may be more to do.
	blind bool

	// news brings the outcomes of steps and reads to the run's goroutine.
	news           chan func()
	steps, reading int
	runs           map[string]int
	failures       []error
	watches
	// confirmed is set while nothing has been done since everything was last read.
	confirmed bool
	// rechecked holds the subjects that were read just before this round.
	rechecked []world.Subject

	locked bool
	votes  map[string]Vote
	// refused holds the servers whose vote could not be had.
	refused map[string]bool
	// attempted is the highest revision that this run has tried to store.
	attempted int64
	// overtaken is set if the record was written between this run's reading it and its lock.
	overtaken bool
}

type approval struct {
	title       string
	destructive bool
}

// Apply runs the planner's loop until the goal is met or only holds are left that
// will not clear. w is what Observe returned, and approved what was predicted from it.
func (e *Engine) Apply(ctx context.Context, goal *plan.Goal, w *world.World, approved plan.Plan, observer Observer) error {
	r := e.newRun(w, observer)
	r.goal, r.planner = goal, plan.NewPlanner(goal)
	for _, step := range approved.Steps {
		r.approved[approval{step.Title(), step.Destructive}] = true
		r.approved[approval{step.Prelude, false}] = true
	}
	// A read-only credential must not come to light only after a drain.
	for _, site := range e.sites() {
		if checker, can := e.Providers[site.Name].(provider.WriteChecker); can && len(approved.Steps) > 0 {
			if err := checker.CheckWrite(ctx); err != nil {
				return fmt.Errorf("provider %s: %w", site.Name, err)
			}
		}
	}
	unlock, err := r.lockFiles(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return r.run(ctx)
}

func (e *Engine) newRun(w *world.World, observer Observer) *run {
	return &run{
		Engine: e, w: w, observer: observer, approved: map[approval]bool{}, blind: w.Record.Is == world.Unknown,
		news: make(chan func()), runs: map[string]int{}, watches: newWatches(), votes: map[string]Vote{}, refused: map[string]bool{},
	}
}

func (r *run) run(ctx context.Context) error {
	defer r.unlockCluster()
	working, stop := context.WithCancel(ctx)
	err := r.loop(working)
	stop()
	for r.steps+r.reading > 0 {
		(<-r.news)()
	}
	// Whatever goes unsaved here, the next run finds out again.
	saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSaveLimit)
	defer cancel()
	if saveErr := r.save(saving); err == nil {
		err = saveErr
	}
	return errors.Join(append(r.failures, err)...)
}

func (r *run) loop(ctx context.Context) error {
	for r.steer(ctx); ctx.Err() == nil; r.steer(ctx) {
		steps, holds := r.planner.Next(r.w, time.Now())
		if r.observer.Round(holds, r.planner.Phase); r.keeper != nil {
			r.keeper.Planned(r.planner)
		}
		if len(steps) > 0 {
			if err := r.start(ctx, steps); err != nil {
				return err
			}
			continue
		}
		r.rechecked = nil
		if err := r.save(ctx); err != nil {
			return err
		}
		deadline := r.deadline(holds)
		if latest := r.lastProgress.Add(standingPatience); r.keeper != nil && latest.Before(deadline) {
			deadline = latest
		}
		// What the controller was told to read may yet show work.
		if r.steps == 0 && !time.Now().Before(deadline) && (r.keeper == nil || r.reading == 0 || !deadline.IsZero()) {
			if r.confirmed || len(r.failures) > 0 || r.keeper != nil {
				return held(holds)
			}
			// The verdict is given on a fresh read of everything, as the next plan's will be.
			r.readAll(ctx)
			continue
		}
		r.awaitNews(ctx, r.watch(ctx, holds))
	}
	_, holds := r.planner.Next(r.w, time.Now())
	return errors.Join(context.Cause(ctx), held(holds))
}

func (r *run) readAll(ctx context.Context) {
	r.read(ctx, r.goal, r.w, r.sites())
	r.readCluster(ctx, r.goal, r.w)
	r.confirmed, r.rechecked = true, r.sites()
}

// awaitNews folds in at least one outcome, unless the next read falls due first.
func (r *run) awaitNews(ctx context.Context, nextRead time.Duration) {
	timer := time.NewTimer(nextRead)
	defer timer.Stop()
	select {
	case fold := <-r.news:
		fold()
	case <-timer.C:
	case <-r.wake():
	case <-ctx.Done():
	}
	for {
		select {
		case fold := <-r.news:
			fold()
		default:
			return
		}
	}
}

// start launches the steps, unless it first has to read something that may change them.
func (r *run) start(ctx context.Context, steps []plan.Step) error {
	// For the controller an unchanged record shows that nobody has written, and its reads are on a budget.
	if first, err := r.lockCluster(ctx); err != nil || (first && r.keeper == nil) {
		if first {
			r.readAll(ctx)
		}
		return err
	}
	var stale []world.Subject
	for _, step := range steps {
		for _, subject := range step.Header().Recheck {
			// A rescue has only just read everything.
			if !r.rescuing() && !slices.Contains(stale, subject) {
				stale = append(stale, subject)
			}
		}
	}
	if slices.ContainsFunc(stale, func(s world.Subject) bool { return !slices.Contains(r.rechecked, s) }) {
		r.read(ctx, r.goal, r.w, stale)
		r.rechecked = append(r.rechecked, stale...)
		return nil
	}
	r.rechecked, r.confirmed = nil, false

	steps = slices.DeleteFunc(steps, func(step plan.Step) bool { return !r.admit(step.Header()) })
	for _, step := range steps {
		r.w.Fold(step.Header().Intent...)
	}
	if err := r.save(ctx); err != nil {
		return err
	}
	for _, step := range steps {
		r.launch(ctx, step)
	}
	return nil
}

// admit fails a step that must not run.
func (r *run) admit(h plan.Header) bool {
	var err error
	buys := h.Kind == plan.KindMachine && h.Action == plan.Create
	switch r.runs[h.Key()]++; {
	case r.runs[h.Key()] > plan.MaxRuns:
		err = fmt.Errorf("it has run %d times and is needed again (%s); find what keeps undoing it", plan.MaxRuns, h.Reason)
	case r.keeper != nil:
		if err = r.keeper.Admit(h); err == nil {
			return true
		}
	case (h.Destructive || (buys && !r.blind)) && !r.approved[approval{h.Title(), h.Destructive}],
		h.Prelude != "" && !r.approved[approval{h.Prelude, true}] && !r.approved[approval{h.Prelude, false}]:
		err = fmt.Errorf("it was not in the plan that was approved (%s); run apply to review it", h.Reason)
	default:
		return true
	}
	r.fail(h, err)
	r.w.Fold(world.StepEnded{Key: h.Key(), Err: err})
	return false
}

func (r *run) fail(h plan.Header, err error) {
	if h.Remedy != "" {
		err = fmt.Errorf("%w\n%s", err, h.Remedy)
	}
	r.failures = append(r.failures, fmt.Errorf("%s: %w", h.Title(), err))
}

func (r *run) launch(ctx context.Context, step plan.Step) {
	h := step.Header()
	r.w.Fold(world.StepStarted{Locks: h.Locks})
	r.observer.StepStarted(h)
	r.steps++
	work := r.work(step)
	perform := func() (end func()) {
		limited, cancel := context.WithTimeout(ctx, h.Limit)
		defer cancel()
		facts, err := work(limited)
		if err != nil && ctx.Err() == nil && limited.Err() != nil {
			err = fmt.Errorf("it did not finish within %s: %w", h.Limit, err)
		}
		return func() {
			r.steps--
			r.lastProgress, r.confirmed = time.Now(), false
			if err == nil {
				r.w.Fold(facts...)
			} else if ctx.Err() == nil {
				r.fail(h, err)
			}
			r.w.Fold(world.StepEnded{Key: h.Key(), Locks: h.Locks, Err: err})
			r.observer.StepEnded(h, err)
		}
	}
	// The identity says where the record is kept, so it never changes beside a save.
	if h.Kind == plan.KindIdentity {
		perform()()
		return
	}
	go func() { r.news <- perform() }()
}
