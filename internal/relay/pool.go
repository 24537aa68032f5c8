//go:build linux

package relay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/atoll-project/atoll/internal/world"
)

const (
	checkEvery   = time.Second
	connectLimit = 2 * time.Second
	// downAfter failed checks in a row, a backend that had passed gets no new traffic.
	downAfter = 3
)

// backend keeps its health and its count across changes of its listener.
type backend struct {
	world.Backend
	// credit is how many more checks it may fail, and passed is set once one has succeeded.
	credit atomic.Int32
	passed atomic.Bool
	open   atomic.Int64
}

func (b *backend) up() bool { return b.credit.Load() > 0 }

// pool is one version of a listener.
type pool struct {
	world.Listener
	source     netip.Addr
	backends   []*backend
	turn       atomic.Uint64
	stopChecks context.CancelFunc
}

func newPool(l world.Listener, source netip.Addr, old *pool) *pool {
	p, known := &pool{Listener: l, source: source}, map[world.Backend]*backend{}
	if old != nil && old.BackendPort == l.BackendPort {
		for _, b := range old.backends {
			known[b.Backend] = b
		}
	}
	for _, wanted := range l.Backends {
		b := known[wanted]
		if b == nil {
			b = &backend{Backend: wanted}
			b.credit.Store(1)
		}
		p.backends = append(p.backends, b)
	}
	return p
}

func (p *pool) allows(client netip.Addr) bool {
	return len(p.Allow) == 0 || slices.ContainsFunc(p.Allow, func(allowed netip.Prefix) bool { return allowed.Contains(client.Unmap()) })
}

func (p *pool) passing() (names []string) {
	for _, b := range p.backends {
		if b.up() && b.passed.Load() {
			names = append(names, b.Name)
		}
	}
	return names
}

// candidates lists the backends that are up, in the order in which to try them.
func (p *pool) candidates(client netip.Addr) []*backend {
	up := slices.DeleteFunc(slices.Clone(p.backends), func(b *backend) bool { return !b.up() })
	if len(up) == 0 {
		return nil
	}
	first := int(p.turn.Add(1) % uint64(len(up)))
	up = slices.Concat(up[first:], up[:first])
	rank := make(map[*backend]int64, len(up))
	for _, b := range up {
		switch p.Algorithm {
		case "least-connections":
			rank[b] = b.open.Load()
		case "source-ip":
			// Each pair has its own rank, so a backend that goes moves only its own clients.
			sum := sha256.Sum256(append(client.AsSlice(), b.Name...))
			rank[b] = int64(binary.BigEndian.Uint64(sum[:]))
		}
	}
	slices.SortStableFunc(up, func(a, b *backend) int { return cmp.Compare(rank[a], rank[b]) })
	return up
}

func (p *pool) dial(ctx context.Context, protocol string, b *backend, port int) (net.Conn, error) {
	dialer := net.Dialer{Timeout: connectLimit}
	if from := netip.AddrPortFrom(p.source, 0); p.source.IsValid() && protocol == "udp" {
		dialer.LocalAddr = net.UDPAddrFromAddrPort(from)
	} else if p.source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(from)
	}
	return dialer.DialContext(ctx, protocol, netip.AddrPortFrom(b.Address, uint16(port)).String())
}

func (p *pool) startChecks(ctx context.Context) {
	ctx, p.stopChecks = context.WithCancel(ctx)
	for _, b := range p.backends {
		go func() {
			for ticks := time.Tick(checkEvery); ; {
				switch err := p.check(ctx, b); {
				case ctx.Err() != nil:
					return
				case err == nil:
					b.credit.Store(downAfter)
					b.passed.Store(true)
				case b.up():
					b.credit.Add(-1)
				}
				select {
				case <-ticks:
				case <-ctx.Done():
				}
			}
		}()
	}
}

func (p *pool) check(ctx context.Context, b *backend) error {
	ctx, cancel := context.WithTimeout(ctx, 2*connectLimit)
	defer cancel()
	conn, err := p.dial(ctx, "tcp", b, p.Check.Port)
	if err != nil {
		return err
	}
	defer conn.Close()
	if p.Check.Port == p.BackendPort {
		if _, err := conn.Write(proxyHeader(p.ProxyProtocol, conn.LocalAddr(), conn.RemoteAddr())); err != nil {
			return err
		}
	}
	if p.Check.Protocol == "tcp" {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.Check.Protocol+"://localhost"+p.Check.Path, nil)
	if err != nil {
		return err
	}
	transport := http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		// A check asks whether the backend works. Who it is, its clients find out.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true,
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if got := response.StatusCode; got != p.Check.Status && (p.Check.Status != 0 || got < 200 || got > 399) {
		return fmt.Errorf("it answers %s", response.Status)
	}
	return nil
}
