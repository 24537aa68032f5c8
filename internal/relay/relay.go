//go:build linux

// Package relay is a small load balancer. It is the local cloud's own balancer, and
// on machines it serves UDP, which HAProxy does not and nftables cannot across address families.
package relay

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"reflect"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/world"
)

// Options say where a relay's files are. Config holds a list of world.Front as JSON.
type Options struct {
	Config, Status string
	// Source, if valid, is the address that connections to backends come from.
	Source netip.Addr
	// Ready is called once the first configuration serves.
	Ready func()
}

// Status is what a running relay keeps in its status file.
type Status struct {
	// Digest is that of the configuration that it last read, and Error says why that does not serve.
	Digest string `json:"digest"`
	Error  string `json:"error,omitempty"`
	// Up lists, by listener ID, the backends that have passed their last check.
	Up map[string][]string `json:"up,omitempty"`
}

func digest(config []byte) string { return fmt.Sprintf("%x", sha256.Sum256(config)) }

// ErrBehind says that a relay has yet to read its configuration.
var ErrBehind = errors.New("it has not loaded its configuration yet")

// ReadStatus fails unless the relay serves the configuration that is in its file now.
func ReadStatus(o Options) (Status, error) {
	var status Status
	config, err := os.ReadFile(o.Config)
	if err != nil {
		return status, err
	}
	if data, _ := os.ReadFile(o.Status); json.Unmarshal(data, &status) != nil || status.Digest != digest(config) {
		return status, ErrBehind
	}
	if status.Error != "" {
		return status, errors.New(status.Error)
	}
	return status, nil
}

type socketKey struct {
	protocol string
	address  netip.AddrPort
}

// socket outlives changes of its listener, so that none drops a connection.
type socket struct {
	io.Closer
	pool atomic.Pointer[pool]
}

type relay struct {
	Options
	sockets map[socketKey]*socket
	pools   map[string]*pool
}

// Run serves until the context ends. It reads its configuration again on SIGHUP.
func Run(ctx context.Context, o Options) error {
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
	r := &relay{Options: o, sockets: map[socketKey]*socket{}}
	defer r.closeExcept(nil)
	defer os.Remove(o.Status)
	status := r.load(ctx)
	if status.Error != "" {
		return errors.New(status.Error)
	}
	var written Status
	for ticks := time.Tick(checkEvery / 4); ; {
		status.Up = map[string][]string{}
		for id, p := range r.pools {
			status.Up[id] = p.passing()
		}
		if !reflect.DeepEqual(status, written) {
			data, _ := json.Marshal(status) // Plain data always marshals.
			// A full disk must not stop traffic; the next tick tries again.
			if renameio.WriteFile(o.Status, data, 0o600) == nil {
				written = status
			}
		}
		if r.Ready != nil {
			r.Ready()
			r.Ready = nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-reload:
			status = r.load(ctx)
		case <-ticks:
		}
	}
}

// load changes nothing unless the whole configuration can be served.
func (r *relay) load(ctx context.Context) Status {
	var fronts []world.Front
	config, err := os.ReadFile(r.Config)
	if err == nil {
		err = json.Unmarshal(config, &fronts)
	}
	if err == nil {
		err = r.serve(ctx, fronts)
	}
	if err != nil {
		return Status{Digest: digest(config), Error: err.Error()}
	}
	return Status{Digest: digest(config)}
}

func (r *relay) serve(ctx context.Context, fronts []world.Front) error {
	pools, wanted := map[string]*pool{}, map[socketKey]*pool{}
	for _, front := range fronts {
		for _, l := range front.Listeners {
			p := newPool(l, r.Source, r.pools[front.ID(l)])
			pools[front.ID(l)] = p
			for _, address := range front.Addresses {
				wanted[socketKey{l.Protocol, netip.AddrPortFrom(address, uint16(l.Port))}] = p
			}
		}
	}
	before := map[socketKey]*pool{}
	for key, s := range r.sockets {
		before[key] = s.pool.Load()
	}
	for key, p := range wanted {
		if err := r.open(ctx, key, p); err != nil {
			r.closeExcept(before)
			return err
		}
	}
	r.closeExcept(wanted)
	for key, p := range wanted {
		r.sockets[key].pool.Store(p)
	}
	for _, old := range r.pools {
		old.stopChecks()
	}
	for _, p := range pools {
		p.startChecks(ctx)
	}
	r.pools = pools
	return nil
}

func (r *relay) closeExcept(keep map[socketKey]*pool) {
	for key, s := range r.sockets {
		if keep[key] == nil {
			s.Close()
			delete(r.sockets, key)
		}
	}
}

// freeBind binds a floating address that is on another machine just now.
func freeBind(_, _ string, raw syscall.RawConn) (err error) {
	return errors.Join(raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_FREEBIND, 1) }), err)
}

func (r *relay) open(ctx context.Context, key socketKey, p *pool) error {
	if r.sockets[key] != nil {
		return nil
	}
	s, config := &socket{}, net.ListenConfig{Control: freeBind}
	s.pool.Store(p)
	if key.protocol == "udp" {
		conn, err := config.ListenPacket(ctx, "udp", key.address.String())
		if err != nil {
			return fmt.Errorf("%w; stop the program that has the port, or use another", err)
		}
		s.Closer = conn
		go s.relayDatagrams(ctx, conn.(*net.UDPConn))
	} else {
		listener, err := config.Listen(ctx, "tcp", key.address.String())
		if err != nil {
			return fmt.Errorf("%w; stop the program that has the port, or use another", err)
		}
		s.Closer = listener
		go s.relayStreams(ctx, listener.(*net.TCPListener))
	}
	r.sockets[key] = s
	return nil
}
