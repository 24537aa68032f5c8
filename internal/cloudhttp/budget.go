// Package cloudhttp is how every provider talks to its cloud: within one budget for
// each account, with deadlines, and with retries that never make a thing twice.
package cloudhttp

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// Limits say how hard one account may be used.
type Limits struct {
	PerSecond float64
	Burst     int
	// Writes is how many requests other than GET may be under way at once.
	Writes int64
}

// Budget is shared by all that calls one account. It is safe for concurrent use.
type Budget struct {
	limiter *rate.Limiter
	writes  *semaphore.Weighted
	spent   atomic.Int64

	mu     sync.Mutex
	resume time.Time
}

// NewBudget returns a full budget.
func NewBudget(l Limits) *Budget {
	return &Budget{limiter: rate.NewLimiter(rate.Limit(l.PerSecond), l.Burst), writes: semaphore.NewWeighted(l.Writes)}
}

// pause holds every request back, since a cloud that asks one caller to wait means all of them.
func (b *Budget) pause(d time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if until := time.Now().Add(d); until.After(b.resume) {
		b.resume = until
	}
}

func (b *Budget) paused() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Until(b.resume)
}

// take waits for a request's turn.
func (b *Budget) take(ctx context.Context, write bool) (release func(), err error) {
	release = func() {}
	if write {
		if err := b.writes.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		release = func() { b.writes.Release(1) }
	}
	for err = b.limiter.Wait(ctx); err == nil && b.paused() > 0; {
		if err = letPass(ctx, b.paused()); err == nil {
			err = b.limiter.Wait(ctx)
		}
	}
	if err != nil {
		release()
		return nil, err
	}
	b.spent.Add(1)
	return release, nil
}

// Accounts hands out one budget for each account. Its zero value is ready.
type Accounts struct {
	mu      sync.Mutex
	budgets map[string]*Budget
}

// Budget returns the account's, which the first call makes.
func (a *Accounts) Budget(account string, l Limits) *Budget {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.budgets == nil {
		a.budgets = map[string]*Budget{}
	}
	if a.budgets[account] == nil {
		a.budgets[account] = NewBudget(l)
	}
	return a.budgets[account]
}

// Requests counts those of all accounts so far.
func (a *Accounts) Requests() (total int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, b := range a.budgets {
		total += b.spent.Load()
	}
	return total
}
