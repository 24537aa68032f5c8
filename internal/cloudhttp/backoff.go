package cloudhttp

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
)

// backoff is the pause after so many tries. The jitter keeps callers that failed together from returning together.
func backoff(tries int) time.Duration {
	ceiling := min(firstPause<<min(tries, 16), longestPause)
	return ceiling/2 + rand.N(ceiling/2)
}

func letPass(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// retryAfter reads the header in both of its forms.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}

// Poll calls look until it reports that it is done, or fails. It backs off, since each look
// costs a request. what completes the phrase "waiting for".
func Poll(ctx context.Context, what string, limit time.Duration, look func(context.Context) (done bool, err error)) error {
	start := time.Now()
	for tries := 0; ; tries++ {
		if done, err := look(ctx); done || err != nil {
			return err
		}
		if time.Since(start) >= limit {
			return fmt.Errorf("waited %s for %s", limit, what)
		}
		if err := letPass(ctx, min(backoff(tries), max(time.Since(start)/4, firstPause))); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
}
