//go:build linux

package relay

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

// Each backend has its own loopback address, so that all can have one port.
func loopback(n byte) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, n}) }

// echo answers each line and each datagram with its name before it, until stop is called.
func echo(t *testing.T, at netip.AddrPort, name string) (port int, stop func()) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
	if err != nil {
		t.Fatal(err)
	}
	port = listener.Addr().(*net.TCPAddr).Port
	datagrams, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(at.Addr(), uint16(port))))
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					fmt.Fprintln(conn, name, lines.Text())
				}
			}()
		}
	}()
	go func() {
		buffer := make([]byte, 100)
		for n, from, err := datagrams.ReadFrom(buffer); err == nil; n, from, err = datagrams.ReadFrom(buffer) {
			_, _ = datagrams.WriteTo(fmt.Appendf(nil, "%s %s", name, buffer[:n]), from)
		}
	}()
	stop = func() {
		listener.Close()
		datagrams.Close()
	}
	t.Cleanup(stop)
	return port, stop
}

type rig struct {
	*testing.T
	*relay
	listener world.Listener
	stopA    func()
}

func newRig(t *testing.T, protocol string) *rig {
	port, stopA := echo(t, netip.AddrPortFrom(loopback(72), 0), "a")
	echo(t, netip.AddrPortFrom(loopback(73), uint16(port)), "b")
	r := &rig{T: t, relay: &relay{sockets: map[socketKey]*socket{}}, stopA: stopA, listener: world.Listener{
		Port: port, Protocol: protocol, Algorithm: "round-robin", Idle: time.Minute, BackendPort: port, Check: world.Check{Protocol: "tcp", Port: port},
		Backends: []world.Backend{{Name: "a", Address: loopback(72)}, {Name: "b", Address: loopback(73)}},
	}}
	t.Cleanup(func() { r.closeExcept(nil) })
	r.change(func(*world.Listener) {})
	return r
}

func (r *rig) change(edit func(*world.Listener)) {
	edit(&r.listener)
	if err := r.serve(r.Context(), []world.Front{{Addresses: []netip.Addr{loopback(71)}, Listeners: []world.Listener{r.listener}}}); err != nil {
		r.Fatal(err)
	}
}

// dial returns a function that sends a line and gives the answer, or the error.
func (r *rig) dial() func() string {
	conn, err := new(net.Dialer).DialContext(r.Context(), r.listener.Protocol, fmt.Sprint(loopback(71), ":", r.listener.Port))
	if err != nil {
		return err.Error
	}
	r.Cleanup(func() { conn.Close() })
	in := bufio.NewReader(conn)
	return func() string {
		_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
		_, _ = io.WriteString(conn, "hi\n")
		answer, err := in.ReadString('\n')
		if err != nil {
			return err.Error()
		}
		return strings.TrimSpace(answer)
	}
}

func (r *rig) answers(count int) string {
	var all []string
	for range count {
		all = append(all, r.dial()())
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ", ")
}

func TestEachAlgorithmSpreadsClientsItsWay(t *testing.T) {
	for _, protocol := range []string{"tcp", "udp"} {
		r := newRig(t, protocol)
		if got := r.answers(2); got != "a hi, b hi" {
			t.Errorf("%s round-robin: %s", protocol, got)
		}
		r.change(func(l *world.Listener) { l.Algorithm = "source-ip" })
		favourite := r.answers(4)
		r.change(func(l *world.Listener) { l.Algorithm = "least-connections" })
		if got := r.answers(4); len(favourite) != len("a hi") || len(got) != len("a hi") || got == favourite {
			t.Errorf("%s: source-ip gave %s, and least-connections then %s", protocol, favourite, got)
		}
	}
}

func TestAChangeKeepsConnectionsAndAllowKeepsOthersOut(t *testing.T) {
	r := newRig(t, "tcp")
	r.change(func(l *world.Listener) { l.Backends, l.ProxyProtocol = l.Backends[:1], "v1" })
	open := r.dial()
	if got := open(); !strings.HasPrefix(got, "a PROXY TCP4 127.0.0.1 127.0.0.71 ") {
		t.Errorf("the backend's first line is %q", got)
	}
	r.change(func(l *world.Listener) { l.Allow = []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")} })
	if kept, fresh := open(), r.dial()(); kept != "a hi" || strings.HasPrefix(fresh, "a ") {
		t.Errorf("the open connection got %q, and a new one from outside allow %q", kept, fresh)
	}
}

func TestADeadBackendLosesItsClients(t *testing.T) {
	streams, datagrams := newRig(t, "tcp"), newRig(t, "udp")
	flows := []func() string{datagrams.dial(), datagrams.dial()}
	if got := flows[0]()[:1] + flows[0]()[:1] + flows[1]()[:1] + flows[1]()[:1]; got != "aabb" && got != "bbaa" {
		t.Errorf("two flows went to %s", got)
	}
	streams.stopA()
	datagrams.stopA()
	if got := streams.answers(4); got != "b hi" {
		t.Errorf("with no wait for a check, connections get %s", got)
	}
	if err := wait.For(t.Context(), "the checks to fail", time.Minute, func(context.Context) error {
		if datagrams.pools["."].backends[0].up() {
			return io.EOF
		}
		return nil
	}); err != nil || flows[0]() != "b hi" || flows[1]() != "b hi" {
		t.Errorf("the flows have not moved to b: %v", err)
	}
}
