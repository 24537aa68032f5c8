// Package plan decides what to do. Next is a pure function of a goal and a
// world; it is made of small rules, a file for each subject. A rule emits a step
// once its preconditions show in the world, so there is no dependency graph.
package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/spec"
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
	// began is the time of the first round. Certificates are judged by it, so that a run renews what its plan said.
	began time.Time
	// granted is set once the goal's request is on record. A static host that comes back under its name is not meant.
	granted bool
	shared
	census
}

// NewPlanner returns a planner that has seen nothing.
func NewPlanner(goal *Goal) *Planner { return &Planner{goal: goal} }

// Next returns the steps that can start now, and what is held.
func (p *Planner) Next(w *world.World, now time.Time) ([]Step, []Hold) {
	p.catchUp(w, now)
	r := &round{Planner: p, w: w, taken: map[world.Subject]bool{}, removing: map[string]bool{}}
	r.decide()
	return r.steps, r.holds
}

func (p *Planner) catchUp(w *world.World, now time.Time) {
	if p.began.IsZero() {
		p.began = now
	}
	names, all := w.Changes(&p.cursor)
	if all {
		p.refreshShared(w)
		p.census = newCensus()
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		p.replace(name, p.derive(w, name))
	}
}

// round is one call of Next.
type round struct {
	*Planner
	w     *world.World
	taken map[world.Subject]bool
	// removing holds the machines that are on their way out, which other rules leave alone.
	removing map[string]bool
	// mending is set once an ailing machine has been given its turn.
	mending bool
	// nextSlot follows the slots handed out in this round, and full is set if they ran out.
	nextSlot int
	full     bool
	// shut holds the sites whose firewall has yet to open a port.
	shut map[string]bool
	// traffic is nil in a cluster with no balancers.
	traffic *traffic
	// whenQuiet holds the steps that may start only if no other runs, and awaited
	// the work that waits for other work, and so is held only if there is none.
	whenQuiet []func()
	awaited   []Hold
	steps     []Step
	holds     []Hold
}

func (r *round) decide() {
	if r.goal.Pause != nil {
		if r.refuseWrongBinding(); len(r.holds) == 0 && r.recordRead() {
			r.pause(*r.goal.Pause)
		}
		return
	}
	if r.goal.Standing != nil && r.goal.Standing.Rescue {
		if t := r.viewTraffic(); t != nil {
			t.rescue()
		}
		return
	}
	if r.refuse(); len(r.holds) > 0 || !r.sitesRead() {
		return
	}
	if r.goal.Destroy {
		r.teardown()
		return
	}
	if !r.identity() || !r.beginRebuild() {
		return
	}
	if !r.recordRead() {
		// The record is on the control plane's disks, and starting an own server is safe without it.
		r.startStopped()
		return
	}
	if !r.record() || !r.request() || r.startOver() || r.birth() {
		return
	}
	r.networks()
	r.repair()
	if r.traffic = r.viewTraffic(); r.traffic != nil {
		r.traffic.decide()
	}
	switch rebuilding := r.w.Record.Value.Rebuild.Unfinished; {
	case rebuilding:
		r.rebuild()
	case !r.etcdFounded():
		r.found()
		r.workers()
	default:
		if r.w.Identity.Value.Born {
			r.membership()
		}
		r.workers()
	}
	r.servers()
	if !r.goal.InfrastructureOnly {
		r.hosts()
		r.software()
		r.roster()
		r.controlPlane()
	}
	for _, start := range r.whenQuiet {
		if r.quiet() {
			start()
		}
	}
	r.backlog()
	r.closePorts()
}

// backlog holds for each pool that has work left and cannot go on, so that such a run never counts as done.
func (r *round) backlog() {
	if !r.quiet() || len(r.w.Failed) > 0 {
		return
	}
	r.holds = append(r.holds, r.awaited...)
	why := "it waits until the cluster is well"
	switch {
	case r.goal.InfrastructureOnly:
		why = "that takes an apply without --only"
	case r.full:
		why = "network.pods or network.mesh has no room for another machine; lower a count first"
	}
	for _, p := range append(r.pools(spec.ControlPlane), r.otherPools()...) {
		unfinished := p.nFresh != p.Count || p.size != p.Count
		if r.goal.InfrastructureOnly && r.static(p.Provider) {
			continue
		}
		if !r.goal.InfrastructureOnly {
			unfinished = unfinished || r.awaitsChange(p) || (p.joining+p.maintenance > 0 && len(r.holds) == 0)
		}
		if unfinished {
			r.hold(Hold{Kind: KindPool, Name: p.name, Reason: "it has machines to add, remove or change; " + why, Backlog: true})
		}
	}
}

// note edits one machine's entry, to keep up with what has happened to it.
func (r *round) note(m *machine, reason string, fact world.Fact) {
	r.run(Note{describe(Header{
		Action: Update, Kind: KindRecord, Name: m.Name, Reason: reason, Variant: reason, Bookkeeping: true, Intent: []world.Fact{fact}, Locks: m.locks(),
	})})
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

func (r *round) await(kind Kind, name, reason string) {
	r.awaited = append(r.awaited, Hold{Kind: kind, Name: name, Reason: reason, Backlog: true})
}

// stuck is a hold that needs a person.
func (r *round) stuck(kind Kind, name, format string, args ...any) {
	r.hold(Hold{Kind: kind, Name: name, Reason: fmt.Sprintf(format, args...)})
}
