package provider

import (
	"context"
	"sync"
)

// Turns lets one caller at a time work under each key. Its zero value is ready.
type Turns struct {
	mu    sync.Mutex
	slots map[string]chan struct{}
}

func (t *Turns) slot(key string) chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.slots == nil {
		t.slots = map[string]chan struct{}{}
	}
	if t.slots[key] == nil {
		t.slots[key] = make(chan struct{}, 1)
	}
	return t.slots[key]
}

// Take waits for the key's turn.
func (t *Turns) Take(ctx context.Context, key string) (release func(), err error) {
	slot := t.slot(key)
	select {
	case slot <- struct{}{}:
		return func() { <-slot }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Try takes the key's turn only if it is free.
func (t *Turns) Try(key string) (release func(), free bool) {
	slot := t.slot(key)
	select {
	case slot <- struct{}{}:
		return func() { <-slot }, true
	default:
		return nil, false
	}
}
