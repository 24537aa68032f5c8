//go:build linux

package relay

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/wait"
)

func (s *socket) relayStreams(ctx context.Context, listener *net.TCPListener) {
	for closed := false; !closed && ctx.Err() == nil; {
		// An accept fails while the process is out of descriptors, which passes.
		_ = wait.For(ctx, "a connection", time.Minute, func(context.Context) error {
			client, err := listener.AcceptTCP()
			if closed = errors.Is(err, net.ErrClosed); closed {
				return nil
			} else if err == nil {
				go s.pool.Load().forward(ctx, client)
			}
			return err
		})
	}
}

func (p *pool) forward(ctx context.Context, client *net.TCPConn) {
	defer client.Close()
	from := client.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
	if !p.allows(from) {
		_ = client.SetLinger(0) // A reset says more than a close, but either refuses.
		return
	}
	for _, b := range p.candidates(from) {
		b.open.Add(1)
		server, err := p.dial(ctx, "tcp", b, p.BackendPort)
		if err == nil {
			if _, err := server.Write(proxyHeader(p.ProxyProtocol, client.RemoteAddr(), client.LocalAddr())); err == nil {
				splice(client, server.(*net.TCPConn), p.Idle)
			}
			server.Close()
		}
		if b.open.Add(-1); err == nil {
			return
		}
	}
}

// splice ends when both sides have, when one fails, or when neither has sent anything for idle.
func splice(a, b *net.TCPConn, idle time.Duration) {
	cut := func() {
		a.Close()
		b.Close()
	}
	timer := time.AfterFunc(idle, cut)
	defer timer.Stop()
	var halves sync.WaitGroup
	for _, pair := range [][2]*net.TCPConn{{a, b}, {b, a}} {
		halves.Go(func() {
			if _, err := io.Copy(pair[1], busyReader{pair[0], func() { timer.Reset(idle) }}); err != nil || pair[1].CloseWrite() != nil {
				cut()
			}
		})
	}
	halves.Wait()
}

type busyReader struct {
	from  io.Reader
	heard func()
}

func (r busyReader) Read(p []byte) (int, error) {
	defer r.heard()
	return r.from.Read(p)
}

// proxyHeader is empty for no version. from and to are of one family.
func proxyHeader(version string, from, to net.Addr) []byte {
	source, target := from.(*net.TCPAddr).AddrPort(), to.(*net.TCPAddr).AddrPort()
	sourceIP, targetIP := source.Addr().Unmap(), target.Addr().Unmap()
	name, code := "TCP6", byte(0x21)
	if sourceIP.Is4() {
		name, code = "TCP4", 0x11
	}
	switch version {
	case "v1":
		return fmt.Appendf(nil, "PROXY %s %s %s %d %d\r\n", name, sourceIP, targetIP, source.Port(), target.Port())
	case "v2":
		body := binary.BigEndian.AppendUint16(slices.Concat(sourceIP.AsSlice(), targetIP.AsSlice()), source.Port())
		body = binary.BigEndian.AppendUint16(body, target.Port())
		return slices.Concat([]byte("\r\n\r\n\x00\r\nQUIT\n\x21"), []byte{code, 0, byte(len(body))}, body)
	}
	return nil
}
