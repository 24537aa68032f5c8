package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// Plan is everything that apply will do, in order. Its JSON is that of "plan -o json".
type Plan struct {
	Steps    []Header `json:"steps"`
	Held     []Hold   `json:"held"`
	Warnings []string `json:"warnings,omitempty"`
	// Versions lists those of Kubernetes that machines are to be sent, so that all can be fetched first.
	Versions []spec.Version `json:"-"`
}

// Empty reports whether there is neither a step nor a hold.
func (p Plan) Empty() bool { return len(p.Steps)+len(p.Held) == 0 }

// Refused reports whether Atoll will not act at all.
func (p Plan) Refused() bool {
	return slices.ContainsFunc(p.Held, func(h Hold) bool { return h.Refusal })
}

// MaxRuns is how often one step may succeed in a run before it counts as having no effect.
const MaxRuns = 5

// Predict runs the planner's loop on a copy of the world, with each step's
// predicted facts in place of its effect.
func Predict(goal *Goal, w *world.World, now time.Time) (Plan, error) {
	w = w.Clone()
	planner := NewPlanner(goal)
	p, listing, runs := Plan{Held: []Hold{}, Warnings: warnings(goal, w)}, NewListing(), map[string]int{}
	spent := newLedger()
	for {
		steps, holds := planner.Next(w, now)
		spent.book(w, steps)
		for _, step := range steps {
			h := step.Header()
			if runs[h.Key()]++; runs[h.Key()] > MaxRuns {
				return Plan{}, fmt.Errorf("the step %q does not bring the cluster closer to its spec; this is a fault in Atoll, please report it", h.Title())
			}
			listing.Add(h)
			if s, ok := step.(Configure); ok && s.Machine.Kubernetes() != w.Machines[h.Name].Agent.Value.Kubernetes && !slices.Contains(p.Versions, s.Machine.Version) {
				p.Versions = append(p.Versions, s.Machine.Version)
			}
			w.Fold(h.Intent...)
			w.Fold(step.Predict(w)...)
		}
		if len(steps) == 0 && !p.waitOut(w, holds) {
			if p.Steps = listing.Steps; len(spent.overdrafts(w)) > 0 {
				p.Steps, p.Held = []Header{}, spent.overdrafts(w)
			}
			return p, nil
		}
	}
}

// Listing collects steps as a plan shows them: each once, however often timing
// makes it run, and bookkeeping only where nothing else accounts for it.
type Listing struct {
	Steps []Header
	shown map[string]bool
}

// NewListing returns an empty listing.
func NewListing() *Listing { return &Listing{Steps: []Header{}, shown: map[string]bool{}} }

// Add lists a step, unless it is left out.
func (l *Listing) Add(h Header) {
	// Timing decides how much of a new balancer its first step has.
	if made := (Header{Action: Create, Kind: KindBalancer, Name: h.Name}).Title(); h.Title() == made {
		l.shown[made] = true
	} else if h.Kind == KindBalancer && h.Action == Update && l.shown[made] {
		return
	}
	if line := fmt.Sprint(h.Title(), h.Reason, h.Changes); !l.shown[line] && !h.Interim && (!h.Bookkeeping || !l.shown[h.Name]) {
		l.shown[line], l.shown[h.Name] = true, true
		h.Intent, h.Recheck = nil, nil
		l.Steps = append(l.Steps, h)
	}
}

// waitOut ends the waits that can be foreseen, and reports whether there were any.
func (p *Plan) waitOut(w *world.World, holds []Hold) bool {
	foreseen := slices.ContainsFunc(holds, func(h Hold) bool { return len(h.Expect) > 0 })
	for _, hold := range holds {
		if (len(hold.Expect) > 0 || !foreseen) && !hold.Routine && !slices.ContainsFunc(p.Held, func(h Hold) bool { return h.String() == hold.String() }) {
			p.Held = append(p.Held, hold)
		}
		w.Fold(hold.Expect...)
	}
	return foreseen
}
