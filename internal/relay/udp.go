//go:build linux

package relay

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	largestDatagram = 1 << 16
	// maxFlows bounds the sockets that forged senders can make a listener open.
	maxFlows = 20_000
)

// flow is the datagrams of one client, which all go to one backend while that is up.
type flow struct {
	conn    *net.UDPConn
	backend *backend
	// checked is the last pool that was seen to have the backend.
	checked *pool
}

type flows struct {
	front   *net.UDPConn
	buffers sync.Pool

	mu       sync.Mutex
	byClient map[netip.AddrPort]*flow
}

func (s *socket) relayDatagrams(ctx context.Context, front *net.UDPConn) {
	all := &flows{front: front, byClient: map[netip.AddrPort]*flow{}}
	all.buffers.New = func() any { return new([largestDatagram]byte) }
	buffer := make([]byte, largestDatagram)
	for {
		n, client, err := front.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if p := s.pool.Load(); err == nil && p.allows(client.Addr()) {
			if f := all.find(ctx, p, client); f != nil {
				// A datagram may be lost, so these errors concern nobody.
				_ = f.conn.SetReadDeadline(time.Now().Add(p.Idle))
				_, _ = f.conn.Write(buffer[:n])
			}
		}
	}
}

// find returns nil if the client cannot be served.
func (all *flows) find(ctx context.Context, p *pool, client netip.AddrPort) *flow {
	all.mu.Lock()
	defer all.mu.Unlock()
	if f := all.byClient[client]; f != nil && f.backend.up() && (f.checked == p || slices.Contains(p.backends, f.backend)) {
		f.checked = p
		return f
	}
	// A flow that is replaced still passes on the answers that are on their way.
	delete(all.byClient, client)
	candidates := p.candidates(client.Addr())
	if len(candidates) == 0 || len(all.byClient) >= maxFlows {
		return nil
	}
	conn, err := p.dial(ctx, "udp", candidates[0], p.BackendPort)
	if err != nil {
		return nil
	}
	f := &flow{conn.(*net.UDPConn), candidates[0], p}
	f.backend.open.Add(1)
	all.byClient[client] = f
	go all.answer(f, client, p.Idle)
	return f
}

// answer passes a backend's datagrams on, until the flow is idle or refused.
func (all *flows) answer(f *flow, client netip.AddrPort, idle time.Duration) {
	raw, err := f.conn.SyscallConn()
	for err == nil {
		err = errors.Join(f.conn.SetReadDeadline(time.Now().Add(idle)), all.passOne(raw, client))
	}
	f.conn.Close()
	f.backend.open.Add(-1)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byClient[client] == f {
		delete(all.byClient, client)
	}
}

// passOne takes a buffer only once there is a datagram, since most flows are silent.
func (all *flows) passOne(raw syscall.RawConn, client netip.AddrPort) (err error) {
	waitErr := raw.Read(func(fd uintptr) bool {
		buffer := all.buffers.Get().(*[largestDatagram]byte)
		defer all.buffers.Put(buffer)
		var n int
		if n, err = unix.Read(int(fd), buffer[:]); err == nil {
			_, _ = all.front.WriteToUDPAddrPort(buffer[:n], client) // A datagram may be lost.
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return errors.Join(waitErr, err)
}
