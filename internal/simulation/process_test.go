package simulation

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/world"
)

var (
	errKilled    = errors.New("the process was killed")
	errFlaky     = errors.New("the request failed")
	errLostReply = errors.New("the reply was lost")
)

// faults is what goes wrong during one command. Positions count its writes; 0 is never.
type faults struct {
	// CrashAt kills the process around a write: before it, after it, or with it still on its way.
	CrashAt int
	Crash   timing
	// LoseAt loses the reply to a write, which lands at once or, with Late, after a while.
	LoseAt int
	Late   bool
	// FailedReads is the percentage of reads that fail.
	FailedReads int
	// BlowAt strikes the machine numbered Victim.
	BlowAt, Victim int
	Blow           blow
}

type timing int

const (
	before timing = iota
	after
	inFlight
)

// process is one run of atoll.
type process struct {
	*reality
	faults
	goal *plan.Goal
	kill context.CancelFunc
	// late counts the requests that are still on their way.
	late *sync.WaitGroup

	// These are under the reality's lock.
	dead     bool
	written  int
	calls    map[string]int
	done     *plan.Listing
	approved map[string]bool
	struck   bool
	// stages are those in the record when the run began.
	stages map[string]world.Stage
}

// dice depends on the call alone, and not on the order in which goroutines make their calls.
func (p *process) dice(call string) *rand.Rand {
	p.Lock()
	defer p.Unlock()
	p.calls[call]++
	hash := fnv.New64()
	hash.Write([]byte(call))
	return rand.New(rand.NewPCG(p.seed+uint64(p.calls[call]), hash.Sum64()))
}

func pause(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// read looks at reality at one moment and answers at a later one, so answers can be out of date.
func (p *process) read(ctx context.Context, call string, look func() error) error {
	dice := p.dice(call)
	if err := pause(ctx, time.Duration(1+dice.IntN(int(100*time.Millisecond)))); err != nil {
		return err
	}
	err := p.locked(func() error {
		if dice.IntN(100) < p.FailedReads {
			return fmt.Errorf("%s: %w", call, errFlaky)
		}
		return look()
	})
	return errors.Join(pause(ctx, time.Duration(1+dice.IntN(int(200*time.Millisecond)))), err)
}

func (p *process) locked(do func() error) error {
	p.Lock()
	defer p.Unlock()
	if p.dead {
		return errKilled
	}
	p.advance()
	return do()
}

// write is where faults strike. Only a request to a cloud outlives its sender.
func (p *process) write(ctx context.Context, call string, toCloud bool, effect func() error) error {
	dice := p.dice(call)
	if err := pause(ctx, time.Duration(1+dice.IntN(int(800*time.Millisecond)))); err != nil {
		return err
	}
	land := func() error {
		p.writes++
		err := p.keepingQuorum(call, func() error { return p.keepingTraffic(call, effect) })
		p.log("  %s: %v", call, err)
		return err
	}
	landLater := func() {
		p.late.Go(func() {
			_ = pause(context.Background(), time.Duration(1+dice.IntN(int(10*time.Second))))
			p.Lock()
			defer p.Unlock()
			_ = land()
		})
	}
	return p.locked(func() error {
		if p.written++; p.written == p.BlowAt {
			p.strike(p.Blow, p.Victim)
			p.struck = true
		}
		crash, lose := p.written == p.CrashAt, p.written == p.LoseAt
		switch {
		case toCloud && ((crash && p.Crash == inFlight) || (lose && p.Late)):
			landLater()
		case crash && p.Crash != after:
		case crash || lose:
			_ = land()
		default:
			return land()
		}
		if crash {
			p.log("killed at %s", call)
			p.crashes++
			p.die()
			return errKilled
		}
		return errLostReply
	})
}

// die ends the process's sessions, as the kernel would.
func (p *process) die() {
	p.dead = true
	p.kill()
	for _, s := range p.servers {
		if s.vote != nil && s.vote.owner == p {
			s.loseVote()
		}
	}
}

func (p *process) StepStarted(h plan.Header) {
	p.Lock()
	defer p.Unlock()
	p.log("%s: %s", h.Title(), h.Reason)
	if h.Destructive && !p.approved[h.Title()] {
		p.violate("%s was not in the plan", h.Title())
	}
	if h.Limit <= 0 || h.Reason == "" {
		p.violate("%s has no deadline or no reason", h.Title())
	}
	if h.Disruption == plan.Drain && h.Kind == plan.KindNode && !p.dead {
		p.checkCapacity(h)
	}
}

func (p *process) StepProgress(plan.Header, string) {}

func (p *process) StepEnded(h plan.Header, err error) {
	p.Lock()
	defer p.Unlock()
	if err == nil {
		p.done.Add(h)
	}
}

func (p *process) Round(holds []plan.Hold, _ func(string) plan.Phase) {
	for _, hold := range holds {
		if hold.Reason == "" || (hold.Patience > 0 && len(hold.Watch) == 0) {
			p.Lock()
			p.violate("the hold %q names nothing to wait for", hold)
			p.Unlock()
		}
	}
}
