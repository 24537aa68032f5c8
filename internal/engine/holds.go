package engine

import (
	"context"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	// shortestGap keeps polling from slowing down the machines that it waits for.
	shortestGap = 150 * time.Millisecond
	longestGap  = 2 * time.Second
	// forgetAfter keeps a hold that comes and goes from starting its wait afresh each time.
	forgetAfter = 45 * time.Second
)

// HeldError ends a run that could not get past its holds.
type HeldError struct{ Holds []plan.Hold }

func (e HeldError) Error() string {
	lines := make([]string, len(e.Holds))
	for i, hold := range e.Holds {
		lines[i] = "held: " + hold.String()
	}
	return strings.Join(lines, "\n")
}

func held(holds []plan.Hold) error {
	if len(holds) == 0 {
		return nil
	}
	return HeldError{holds}
}

// watches times the holds, and the reads that may clear them.
type watches struct {
	lastProgress time.Time
	seen         map[holdKey]sightings
	// due is when each subject may be read again, and never while it is being read.
	due     map[world.Subject]time.Time
	pending map[world.Subject]bool
}

type holdKey struct {
	kind plan.Kind
	name string
}

type sightings struct{ first, last time.Time }

func newWatches() watches {
	return watches{lastProgress: time.Now(), seen: map[holdKey]sightings{}, due: map[world.Subject]time.Time{}, pending: map[world.Subject]bool{}}
}

// deadline is when the first hold runs out of patience, and zero if none is worth waiting for.
func (w *watches) deadline(holds []plan.Hold) time.Time {
	var first time.Time
	now := time.Now()
	for _, hold := range holds {
		key := holdKey{hold.Kind, hold.Name}
		seen := w.seen[key]
		if now.Sub(seen.last) > forgetAfter {
			seen.first = now
		}
		if seen.first.Before(w.lastProgress) {
			seen.first = w.lastProgress
		}
		seen.last = now
		w.seen[key] = seen
		if end := seen.first.Add(hold.Patience); hold.Patience > 0 && (first.IsZero() || end.Before(first)) {
			first = end
		}
	}
	return first
}

// watch starts the reads that are due, and returns the time until the next one is.
func (r *run) watch(ctx context.Context, holds []plan.Hold) time.Duration {
	next := longestGap
	for _, hold := range holds {
		for _, subject := range hold.Watch {
			if until := time.Until(r.due[subject]); until > 0 {
				next = min(next, until)
			} else if !r.pending[subject] && r.reading < parallelReads {
				r.readInBackground(ctx, subject)
			}
		}
	}
	return next
}

func (r *run) readInBackground(ctx context.Context, subject world.Subject) {
	started, read := r.w.Now(), r.reader(r.goal, r.w, subject)
	r.pending[subject] = true
	r.reading++
	go func() {
		facts := read(ctx)
		r.news <- func() {
			r.reading--
			delete(r.pending, subject)
			gap := max(shortestGap, wait.Pause(time.Since(r.lastProgress)))
			// A report starts programs on the machine, and a list costs a cloud's request budget.
			if subject.Kind == world.OfMachine || subject.Kind == world.OfSite {
				gap *= 3
			}
			if subject.Kind == world.OfSite && r.keeper != nil {
				gap = max(gap, time.Since(r.lastProgress))
			}
			r.due[subject] = time.Now().Add(gap)
			if ctx.Err() == nil {
				r.w.FoldRead(started, facts...)
			}
		}
	}()
}
