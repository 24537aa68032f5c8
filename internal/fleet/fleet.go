// Package fleet drives the agents of a cluster's machines over SSH. It is where
// a node document meets the keys and programs that it describes.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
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
	// Agent finds the agent's program for an architecture.
	Agent func(arch string) (artifact.File, error)
	// Operator names who logs in, in the machines' logs.
	Operator string
}

// Fleet keeps one connection to each machine. It is safe for concurrent use.
type Fleet struct {
	Options
	uploads *semaphore.Weighted

	mu    sync.Mutex
	slots map[slotKey]*slot
}

type slotKey struct {
	id      string
	address netip.Addr
}

type slot struct {
	turn   *semaphore.Weighted
	client *remote.Client
}

// New returns a fleet with no connections yet.
func New(options Options) *Fleet {
	return &Fleet{Options: options, uploads: semaphore.NewWeighted(parallelUploads), slots: map[slotKey]*slot{}}
}

// Close ends every connection. No call may be under way.
func (f *Fleet) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.slots {
		if s.client != nil {
			s.client.Close()
		}
	}
}

// Connect returns the connection to an enrolled machine, which has proved itself by its host certificate.
func (f *Fleet) Connect(ctx context.Context, server world.Server) (*remote.Client, error) {
	key := slotKey{server.ID, server.Address}
	f.mu.Lock()
	s := f.slots[key]
	if s == nil {
		s = &slot{turn: semaphore.NewWeighted(1)}
		f.slots[key] = s
	}
	f.mu.Unlock()

	if err := s.turn.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("connect to %s: %w", server.Address, err)
	}
	defer s.turn.Release(1)
	if s.client != nil && !s.client.Closed() {
		return s.client, nil
	}
	client, err := f.dial(ctx, server, nil)
	if errors.Is(err, remote.ErrHostKey) {
		return nil, fmt.Errorf("%w; another machine may have taken the address, so nothing was sent", err)
	}
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	s.client = client
	return client, nil
}

// dial accepts the server's certificate, and the throwaway key if one is given.
func (f *Fleet) dial(ctx context.Context, server world.Server, throwaway ssh.PublicKey) (*remote.Client, error) {
	keys, err := f.Keys()
	if err != nil {
		return nil, err
	}
	signer, err := keys.SSH.Login(f.Operator, time.Now(), loginLife)
	if err != nil {
		return nil, err
	}
	return remote.Dial(ctx, remote.Target{
		Address: netip.AddrPortFrom(server.Address, sshPort),
		User:    "root",
		Signer:  signer,
		CheckHostKey: func(key ssh.PublicKey) error {
			if throwaway != nil && ssh.FingerprintSHA256(key) == ssh.FingerprintSHA256(throwaway) {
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
