//go:build linux

// Package knot runs a real Knot DNS server, for tests.
package knot

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	wire "github.com/miekg/dns"

	"github.com/atoll-project/atoll/internal/wait"
)

// The zone that the server has, and the key that may update it.
const (
	Zone    = "shop.example"
	KeyName = "atoll"
	Secret  = "dGhpcyBrZXkgaXMgb25seSBmb3IgdGVzdHMsIG9mIGNvdXJzZQ=="
)

const settings = `server:
  rundir: %[1]s
  listen: %[3]s@%[2]d
database:
  storage: %[1]s
key:
  - id: ` + KeyName + `
    algorithm: hmac-sha256
    secret: ` + Secret + `
acl:
  - id: writers
    key: ` + KeyName + `
    action: update
  - id: readers
    address: %[3]s
    action: transfer
zone:
  - domain: ` + Zone + `
    storage: %[1]s
    file: zone
    acl: [writers, readers]
`

// Server is a running Knot.
type Server struct{ Address string }

// Start serves the zone on loopback with the given lines of a zone file, until the test ends.
func Start(t testing.TB, records ...string) Server {
	t.Helper()
	return StartAt(t, netip.AddrFrom4([4]byte{127, 0, 0, 1}), records...)
}

// StartAt is Start on another of the host's addresses.
func StartAt(t testing.TB, at netip.Addr, records ...string) Server {
	t.Helper()
	// A socket's path must be short, which that of a test's own directory may not be.
	dir, err := os.MkdirTemp("", "knot")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", netip.AddrPortFrom(at, 0).String())
	if err != nil {
		t.Fatal(err)
	}
	s, port := Server{listener.Addr().String()}, listener.Addr().(*net.TCPAddr).Port
	listener.Close()
	zone := "$TTL 3600\n@ SOA ns admin 1 3600 600 86400 60\n@ NS ns\nns A 192.0.2.53\n" + strings.Join(records, "\n") + "\n"
	for name, text := range map[string]string{"knot.conf": fmt.Sprintf(settings, dir, port, at), "zone": zone} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	program, err := exec.LookPath("knotd")
	if err != nil {
		program = "/usr/sbin/knotd"
	}
	// It must outlast the test's own clean-up, which may still destroy a cluster.
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), program, "--config", filepath.Join(dir, "knot.conf"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; make test installs Knot", err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended by itself.
		_ = cmd.Wait()
	})
	if err := wait.For(t.Context(), "Knot to serve its zone", time.Minute, func(context.Context) error { _, err := s.transfer(); return err }); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s Server) transfer() (lines []string, err error) {
	parts, err := new(wire.Transfer).In(new(wire.Msg).SetAxfr(Zone+"."), s.Address)
	if err != nil {
		return nil, err
	}
	for part := range parts {
		if part.Error != nil {
			err = part.Error
		}
		for _, rr := range part.RR {
			if rr.Header().Rrtype != wire.TypeSOA {
				lines = append(lines, rr.String())
			}
		}
	}
	slices.Sort(lines)
	return lines, err
}

// Dump is the whole zone but its SOA, whose serial number counts the changes.
func (s Server) Dump(t testing.TB) string {
	t.Helper()
	lines, err := s.transfer()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(lines, "\n")
}

// Lookup returns a name's addresses, those of IPv4 first.
func (s Server) Lookup(ctx context.Context, name string) (addresses []netip.Addr, err error) {
	for _, kind := range []uint16{wire.TypeA, wire.TypeAAAA} {
		reply, err := wire.ExchangeContext(ctx, new(wire.Msg).SetQuestion(name+".", kind), s.Address)
		if err != nil {
			return nil, err
		}
		for _, rr := range reply.Answer {
			if address, err := netip.ParseAddr(wire.Field(rr, 1)); err == nil {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses, nil
}
