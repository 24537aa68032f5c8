package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/world"
)

// Plan is everything that apply will do, in order. Its JSON is that of "plan -o json".
type Plan struct {
	Steps []Header `json:"steps"`
	Held  []Hold   `json:"held"`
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
	p := prediction{Plan: Plan{Steps: []Header{}, Held: []Hold{}}, runs: map[string]int{}, shown: map[string]bool{}}
	for {
		steps, holds := planner.Next(w, now)
		for _, step := range steps {
			h := step.Header()
			if p.runs[h.Key()]++; p.runs[h.Key()] > MaxRuns {
				return Plan{}, fmt.Errorf("the step %q does not bring the cluster closer to its spec; this is a fault in Atoll, please report it", h.Title())
			}
			p.addStep(h)
			w.Fold(h.Intent...)
			w.Fold(step.Predict(w)...)
		}
		if len(steps) == 0 && !p.waitOut(w, holds) {
			return p.Plan, nil
		}
	}
}

type prediction struct {
	Plan
	runs  map[string]int
	shown map[string]bool
}

// addStep lists a step once, however often timing makes it run.
func (p *prediction) addStep(h Header) {
	if line := fmt.Sprint(h.Title(), h.Reason, h.Changes); !p.shown[line] {
		p.shown[line] = true
		h.Intent = nil
		p.Steps = append(p.Steps, h)
	}
}

// waitOut ends the waits that can be foreseen, and reports whether there were any.
func (p *prediction) waitOut(w *world.World, holds []Hold) bool {
	foreseen := slices.ContainsFunc(holds, func(h Hold) bool { return len(h.Expect) > 0 })
	for _, hold := range holds {
		if (len(hold.Expect) > 0 || !foreseen) && !hold.Routine && !p.shown[hold.String()] {
			p.shown[hold.String()] = true
			p.Held = append(p.Held, hold)
		}
		w.Fold(hold.Expect...)
	}
	return foreseen
}
