// Package plan decides what to do. Next is a pure function of a goal and a
// world; it is made of small rules, a file for each subject. A rule emits a step
// once its preconditions show in the world, so there is no dependency graph.
package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/world"
)

// Next returns the steps that can start now, and what is held.
func Next(goal *Goal, w *world.World, now time.Time) ([]Step, []Hold) {
	return NewPlanner(goal).Next(w, now)
}

// Planner gives the same answers as Next over the life of one world, but derives
// again only what changed, so a round's cost does not grow with the cluster.
type Planner struct {
	goal   *Goal
	cursor world.Cursor
	shared
	census
}

// NewPlanner returns a planner that has seen nothing.
func NewPlanner(goal *Goal) *Planner { return &Planner{goal: goal} }

// Next returns the steps that can start now, and what is held.
func (p *Planner) Next(w *world.World, now time.Time) ([]Step, []Hold) {
	p.catchUp(w)
	r := &round{Planner: p, w: w, now: now, taken: map[world.Subject]bool{}}
	r.decide()
	return r.steps, r.holds
}

func (p *Planner) catchUp(w *world.World) {
	names, all := w.Changes(&p.cursor)
	previous := p.machines
	if all {
		before := p.cluster
		p.shared = deriveShared(p.goal, w, before)
		p.census = newCensus()
		if p.cluster != before {
			previous = nil
		}
	}
	for _, name := range names {
		p.replace(name, p.derive(w, name, previous[name]))
	}
}

// round is one call of Next.
type round struct {
	*Planner
	w     *world.World
	now   time.Time
	taken map[world.Subject]bool
	steps []Step
	holds []Hold
}

func (r *round) decide() {
	if r.refuse(); len(r.holds) > 0 || !r.sitesRead() {
		return
	}
	if r.goal.Destroy {
		r.teardown()
		return
	}
	if !r.identity() {
		return
	}
	if !r.recordRead() {
		// The record is on the control plane's disks, and starting an own server is safe without it.
		r.startStopped()
		return
	}
	if !r.record() {
		return
	}
	r.networks()
	r.servers()
	r.pools()
	if r.goal.InfrastructureOnly {
		return
	}
	r.foundEtcd()
	r.software()
	r.roster()
	r.controlPlane()
}

// run emits a step unless it has failed, or another step has one of its locks.
func (r *round) run(step Step) {
	h := step.Header()
	if r.w.Failed[h.Key()] != nil || slices.ContainsFunc(h.Locks, r.locked) {
		return
	}
	for _, subject := range h.Locks {
		r.taken[subject] = true
	}
	r.steps = append(r.steps, step)
}

func (r *round) locked(subject world.Subject) bool { return r.taken[subject] || r.w.Busy(subject) }

// quiet reports whether nothing runs and no rule has found work yet.
func (r *round) quiet() bool { return len(r.steps) == 0 && r.w.Idle() }

func (r *round) hold(h Hold) { r.holds = append(r.holds, h) }

// stuck is a hold that needs a person.
func (r *round) stuck(kind Kind, name, format string, args ...any) {
	r.hold(Hold{Kind: kind, Name: name, Reason: fmt.Sprintf(format, args...)})
}
