package remote

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Lines keeps one connection for each key, and makes another once that has ended.
// Its zero value is ready, and it is safe for concurrent use.
type Lines[K comparable] struct {
	mu    sync.Mutex
	lines map[K]*line
}

type line struct {
	turn   *semaphore.Weighted
	client *Client
}

// Get calls dial unless the key has a connection. Calls for one key wait for each other.
func (l *Lines[K]) Get(ctx context.Context, key K, dial func(context.Context) (*Client, error)) (*Client, error) {
	l.mu.Lock()
	if l.lines == nil {
		l.lines = map[K]*line{}
	}
	if l.lines[key] == nil {
		l.lines[key] = &line{turn: semaphore.NewWeighted(1)}
	}
	own := l.lines[key]
	l.mu.Unlock()

	if err := own.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer own.turn.Release(1)
	if own.client != nil && !own.client.Closed() {
		return own.client, nil
	}
	client, err := dial(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	own.client = client
	return client, err
}

// Close ends the connections whose keys match.
func (l *Lines[K]) Close(match func(K) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, own := range l.lines {
		if own.client != nil && match(key) {
			own.client.Close()
		}
	}
}
