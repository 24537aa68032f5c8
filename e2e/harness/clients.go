//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"
)

// Ask connects from this host, sends a text and returns the whole answer.
func Ask(ctx context.Context, protocol string, at netip.AddrPort, text string, limit time.Duration) (string, error) {
	conn, err := (&net.Dialer{Timeout: limit}).DialContext(ctx, protocol, at.String())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_, err = io.WriteString(conn, text)
	if err := errors.Join(err, conn.SetDeadline(time.Now().Add(limit))); err != nil {
		return "", err
	}
	answer := make([]byte, 2048)
	if protocol == "udp" {
		n, err := conn.Read(answer)
		return string(answer[:n]), err
	}
	if answer, err = io.ReadAll(conn); err == nil && len(answer) == 0 {
		err = errors.New("it closed the connection with no answer")
	}
	return strings.TrimSpace(string(answer)), err
}

// During calls try from four clients, each 25 times a second, while a change
// runs. It returns how often, and the failures with their times.
func During(change func(), try func(context.Context) error) (tries int, failures []error) {
	var mu sync.Mutex
	var clients sync.WaitGroup
	done := make(chan struct{})
	for range 4 {
		clients.Go(func() {
			for ticks := time.Tick(40 * time.Millisecond); ; {
				select {
				case <-done:
					return
				case <-ticks:
				}
				began, err := time.Now(), try(context.Background())
				mu.Lock()
				if tries++; err != nil {
					failures = append(failures, fmt.Errorf("%s: %w", began.Format("15:04:05.000"), err))
				}
				mu.Unlock()
			}
		})
	}
	func() {
		defer clients.Wait()
		defer close(done)
		change()
	}()
	return tries, failures
}
