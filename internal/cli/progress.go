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
	finished              *plan.Listing
}

func newProgress(b *board) *progress {
	return &progress{board: b, busy: map[string]bool{}, broken: map[string]bool{}, machines: map[string]bool{}, finished: plan.NewListing()}
}

// stepRow must be called with the lock held.
func (p *progress) stepRow(h plan.Header) string {
	if name := h.Machine(); name != "" {
		p.machines[name] = true
		return name
	}
	return string(h.Kind) + " " + h.Name
}

func holdRow(h plan.Hold, phase func(string) plan.Phase) string {
	if phase(h.Name) != "" {
		return h.Name
	}
	return string(h.Kind) + " " + h.Name
}

func phrase(h plan.Header, ending string) string {
	verb := string(h.Action[:len(h.Action)-1]) + ending
	if h.Machine() != "" {
		return verb + " " + string(h.Kind)
	}
	return verb
}

func (p *progress) StepStarted(h plan.Header) {
	if h.Bookkeeping {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	row := p.stepRow(h)
	p.busy[row] = true
	delete(p.holding, row)
	p.board.set(row, line{state: working, text: phrase(h, "ing")})
}

func (p *progress) StepProgress(h plan.Header, note string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.board.set(p.stepRow(h), line{state: working, text: note})
}

func (p *progress) StepEnded(h plan.Header, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	row := p.stepRow(h)
	delete(p.busy, row)
	switch {
	case errors.Is(err, context.Canceled):
		p.board.set(row, line{state: waiting, text: "stopped while " + phrase(h, "ing")})
	case err != nil:
		p.broken[row] = true
		p.board.set(row, line{state: failed, text: "failed: " + err.Error()})
	case h.Bookkeeping:
		p.finished.Add(h)
	default:
		p.finished.Add(h)
		p.board.set(row, line{state: done, text: phrase(h, "ed")})
	}
}

func (p *progress) Round(holds []plan.Hold, phase func(string) plan.Phase) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.holding
	p.holding = map[string]bool{}
	for _, hold := range holds {
		if hold.Backlog {
			continue
		}
		if row := holdRow(hold, phase); !p.busy[row] && !p.broken[row] && !p.holding[row] {
			p.holding[row] = true
			p.board.set(row, line{state: waiting, text: hold.Reason})
		}
	}
	for row := range before {
		if !p.holding[row] && !p.busy[row] && !p.broken[row] && (phase(row) == "" || phase(row) == plan.Ready) {
			p.board.set(row, line{state: done, text: "ready"})
		}
	}
	for name := range p.machines {
		if !p.busy[name] && !p.broken[name] && !p.holding[name] && phase(name) == plan.Ready {
			p.board.set(name, line{state: done, text: "ready"})
		}
	}
}
