// Package wait polls for a condition, so that no caller needs a fixed sleep.
package wait

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	firstPause   = 20 * time.Millisecond
	longestPause = 2 * time.Second
)

type finalError struct{ error }

// Final marks an error that waiting longer cannot cure.
func Final(err error) error { return finalError{err} }

// For calls try until it returns nil or a Final error, for at most limit. what
// completes the phrase "waiting for".
func For(ctx context.Context, what string, limit time.Duration, try func(context.Context) error) error {
	start := time.Now()
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var cause error
	for {
		err := try(limited)
		if err == nil {
			return nil
		}
		if final, ok := errors.AsType[finalError](err); ok {
			return final.error
		}
		// An attempt that the deadline cut short says less than the one before it.
		if cause == nil || limited.Err() == nil {
			cause = err
		}
		select {
		case <-time.After(Pause(time.Since(start))):
		case <-limited.Done():
			if errors.Is(ctx.Err(), context.Canceled) {
				return ctx.Err()
			}
			return fmt.Errorf("waited %s for %s: %w", time.Since(start).Round(time.Second), what, cause)
		}
	}
}

// Pause is the gap before the next look at something awaited for so long. It
// grows with the wait, so that polling adds a few per cent to it at most.
func Pause(waited time.Duration) time.Duration {
	return min(max(waited/25, firstPause), longestPause)
}
