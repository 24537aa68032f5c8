//go:build linux

package mesh

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	probeEvery = time.Second
	// cutAfter failed probes in a row, a server's clients are made to move to a ready one.
	cutAfter = 3
)

// proxy passes TCP connections to a ready API server. It never looks inside them.
type proxy struct {
	client *http.Client
	logger *log.Logger

	mu       sync.Mutex
	own      netip.AddrPort
	backends map[netip.AddrPort]*backend
}

type backend struct {
	address netip.AddrPort
	// failures counts failed probes in a row. A new backend starts with one.
	failures int
	open     map[net.Conn]bool
}

func newProxy(client *http.Client, logger *log.Logger) *proxy {
	return &proxy{client: client, logger: logger, backends: map[netip.AddrPort]*backend{}}
}

// route sets the API servers. own is preferred while it is ready.
func (p *proxy) route(own netip.AddrPort, all []netip.AddrPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.own = own
	for _, address := range all {
		if p.backends[address] == nil {
			p.backends[address] = &backend{address: address, failures: 1, open: map[net.Conn]bool{}}
		}
	}
	for address, b := range p.backends {
		if !slices.Contains(all, address) {
			b.cut()
			delete(p.backends, address)
		}
	}
}

func (b *backend) cut() {
	for conn := range b.open {
		conn.Close()
	}
}

// candidates lists every backend, best first. The unready ones are a last resort:
// an API that is half working beats none.
func (p *proxy) candidates() []*backend {
	p.mu.Lock()
	defer p.mu.Unlock()
	var list []*backend
	for _, b := range p.backends {
		list = append(list, b)
	}
	rand.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	rank := func(b *backend) int {
		if b.failures == 0 && b.address == p.own {
			return -1
		}
		return b.failures
	}
	slices.SortStableFunc(list, func(a, b *backend) int { return cmp.Compare(rank(a), rank(b)) })
	return list
}

func (p *proxy) serve(ctx context.Context, listener net.Listener) error {
	go func() {
		for ticks := time.Tick(probeEvery); ; {
			p.probeAll(ctx)
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		client, err := listener.Accept()
		if err == nil {
			go p.forward(ctx, client)
			continue
		}
		select {
		case <-ctx.Done():
			return nil
		default:
			return fmt.Errorf("accept a connection to the API: %w", err)
		}
	}
}

func (p *proxy) probeAll(ctx context.Context) {
	backends := p.candidates()
	results := make([]error, len(backends))
	var probes sync.WaitGroup
	for i, b := range backends {
		probes.Go(func() { results[i] = probe(ctx, p.client, b.address.String()) })
	}
	probes.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	anyReady := slices.Contains(results, nil)
	for i, b := range backends {
		if results[i] == nil {
			b.failures = 0
			continue
		}
		if b.failures++; b.failures == cutAfter {
			p.logger.Printf("API server %s is not ready: %v", b.address, results[i])
		}
		if b.failures >= cutAfter && anyReady {
			b.cut()
		}
	}
}

func (p *proxy) forward(ctx context.Context, client net.Conn) {
	defer client.Close()
	dialer := net.Dialer{Timeout: probeLimit}
	for _, b := range p.candidates() {
		server, err := dialer.DialContext(ctx, "tcp", b.address.String())
		if err != nil {
			continue
		}
		p.mu.Lock()
		b.open[server] = true
		p.mu.Unlock()
		splice(client, server)
		p.mu.Lock()
		delete(b.open, server)
		p.mu.Unlock()
		return
	}
}

// splice ends when either side does. TLS has no use for a half-closed connection.
func splice(client, server net.Conn) {
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}
