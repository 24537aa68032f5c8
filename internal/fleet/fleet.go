// Package fleet drives the agents of a cluster's machines over SSH. It is where
// a node document meets the keys and programs that it describes.
package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/semaphore"

	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/identity"
	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	sshPort = 22
	// loginLife need only cover the handshake, and the clock of a machine that is ahead.
	loginLife = time.Hour
	// parallelUploads bounds the machines that share the operator's uplink at one time.
	parallelUploads = 16
)

// Options are a Fleet's sources.
type Options struct {
	Keys  func() (identity.Keys, error)
	Store *artifact.Store
	// Agent and Atoll find those programs for an architecture. A file with no Path is copied from another machine.
	Agent, Atoll func(arch string) (artifact.File, error)
	// Installed, if set, finds a download among this machine's own programs, by its origin.
	Installed func(origin, arch string) (artifact.File, bool)
	// Identity and Secret give what the controller is handed.
	Identity func() (string, error)
	Secret   func(ctx context.Context, name string) (string, error)
	// Destroying reports whether taking the lock is to halt the controller.
	Destroying func() bool
	// Shortcut, if set, gives an address to dial a server at with no route, or an invalid one.
	Shortcut func(world.Server) netip.Addr
	// Operator names who logs in, in the machines' logs.
	Operator string
	// Routes is by site.
	Routes map[string]Route
}

// Fleet keeps one connection to each machine. It is safe for concurrent use.
type Fleet struct {
	Options
	uploads *semaphore.Weighted

	lines remote.Lines[lineKey]

	mu sync.Mutex
	// bastions holds the one that last worked for each site, and parted the IDs of the servers that are going.
	bastions map[string]world.Server
	parted   map[string]bool
}

type lineKey struct {
	id      string
	address netip.Addr
}

// New returns a fleet with no connections yet.
func New(options Options) *Fleet {
	return &Fleet{Options: options, uploads: semaphore.NewWeighted(parallelUploads), bastions: map[string]world.Server{}, parted: map[string]bool{}}
}

// Close ends every connection. No call may be under way.
func (f *Fleet) Close() { f.lines.Close(func(lineKey) bool { return true }) }

// Connect returns the connection to a static host, or to an enrolled machine, which has proved itself by its host certificate.
func (f *Fleet) Connect(ctx context.Context, server world.Server) (*remote.Client, error) {
	if login := f.Routes[server.Tags.Owner.Site].Login; login != nil {
		return login(ctx, server)
	}
	f.mu.Lock()
	parted := f.parted[server.ID]
	f.mu.Unlock()
	if parted {
		return nil, errors.New("it is being deleted")
	}
	client, err := f.lines.Get(ctx, lineKey{server.ID, server.Reach()}, func(ctx context.Context) (*remote.Client, error) { return f.dial(ctx, server, nil) })
	if errors.Is(err, remote.ErrHostKey) {
		return nil, fmt.Errorf("%w; another machine may have taken the address, so nothing was sent", err)
	}
	return client, err
}

// dial accepts the server's certificate, and any of the initial keys.
func (f *Fleet) dial(ctx context.Context, server world.Server, initial []ssh.PublicKey) (*remote.Client, error) {
	keys, err := f.Keys()
	if err != nil {
		return nil, err
	}
	signer, err := keys.SSH.Login(f.Operator, time.Now(), loginLife)
	if err != nil {
		return nil, err
	}
	var via *remote.Client
	var address netip.Addr
	if f.Shortcut != nil {
		address = f.Shortcut(server)
	}
	if !address.IsValid() {
		if via, err = f.via(ctx, server); err != nil {
			return nil, err
		}
		address = server.Reach()
	}
	return remote.Dial(ctx, remote.Target{
		Address: netip.AddrPortFrom(address, sshPort).String(),
		Via:     via,
		User:    "root",
		Signers: []ssh.Signer{signer},
		CheckHostKey: func(key ssh.PublicKey) error {
			if slices.ContainsFunc(initial, func(known ssh.PublicKey) bool { return bytes.Equal(known.Marshal(), key.Marshal()) }) {
				return nil
			}
			return keys.SSH.CheckHostKey(key, server.ID)
		},
	})
}

// Tunnel connects to a port on a machine's loopback.
func (f *Fleet) Tunnel(ctx context.Context, server world.Server, port int) (net.Conn, error) {
	client, err := f.Connect(ctx, server)
	if err != nil {
		return nil, err
	}
	return client.Tunnel(ctx, port)
}
