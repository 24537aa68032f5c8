package cli

import (
	"context"
	"errors"
	"sync"

	"github.com/atoll-project/atoll/internal/plan"
)

// progress shows a run on a board: a row for each machine, and one for each other object.
type progress struct {
	board *board

	mu sync.Mutex
	// busy and broken hold the rows with a running step and with a failed one; holding those with a hold.
	busy, broken, holding map[string]bool
	machines              map[string]bool
	finished              []plan.Header
}

func newProgress(b *board) *progress {
	return &progress{board: b, busy: map[string]bool{}, broken: map[string]bool{}, machines: map[string]bool{}, finished: []plan.Header{}}
}

// rowOf must be called with the lock held.
func (p *progress) rowOf(kind plan.Kind, name string) string {
	if kind.OfMachine() {
		p.machines[name] = true
		return name
	}
	return string(kind) + " " + name
}

func phrase(h plan.Header, ending string) string {
	verb := string(h.Action[:len(h.Action)-1]) + ending
	if h.Kind.OfMachine() {
		return verb + " " + string(h.Kind)
	}
	return verb
}

func (p *progress) StepStarted(h plan.Header) {
	p.mu.Lock()
	defer p.mu.Unlock()
	row := p.rowOf(h.Kind, h.Name)
	p.busy[row] = true
	delete(p.holding, row)
	p.board.set(row, line{state: working, text: phrase(h, "ing")})
}

func (p *progress) StepProgress(h plan.Header, note string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.board.set(p.rowOf(h.Kind, h.Name), line{state: working, text: note})
}

func (p *progress) StepEnded(h plan.Header, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	row := p.rowOf(h.Kind, h.Name)
	delete(p.busy, row)
	switch {
	case errors.Is(err, context.Canceled):
		p.board.set(row, line{state: waiting, text: "stopped while " + phrase(h, "ing")})
	case err != nil:
		p.broken[row] = true
		p.board.set(row, line{state: failed, text: "failed: " + err.Error()})
	default:
		p.finished = append(p.finished, h)
		p.board.set(row, line{state: done, text: phrase(h, "ed")})
	}
}

func (p *progress) Round(holds []plan.Hold, phase func(string) plan.Phase) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.holding
	p.holding = map[string]bool{}
	for _, hold := range holds {
		if row := p.rowOf(hold.Kind, hold.Name); !p.busy[row] && !p.broken[row] && !p.holding[row] {
			p.holding[row] = true
			p.board.set(row, line{state: waiting, text: hold.Reason})
		}
	}
	for row := range before {
		if !p.holding[row] && !p.machines[row] {
			p.board.set(row, line{state: done, text: "ready"})
		}
	}
	for name := range p.machines {
		if !p.busy[name] && phase(name) == plan.Ready {
			p.board.set(name, line{state: done, text: "ready"})
		}
	}
}
