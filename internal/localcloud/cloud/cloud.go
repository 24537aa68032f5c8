//go:build linux

// Package cloud is the local cloud's machinery, with no HTTP in it. It stores
// each operation before it acts, and runs it to its end whoever is still waiting.
package cloud

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"log/slog"
	"sync"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/network"
	"github.com/atoll-project/atoll/internal/localcloud/process"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

// Cloud holds networks, servers, addresses and balancers. Its methods are safe for concurrent use.
// Their errors are of type *api.Error when the request is at fault.
type Cloud struct {
	dir    state.Dir
	self   process.Program
	log    *slog.Logger
	router *network.Router

	// Locks are taken in this order: wiring, a server's, building or images, mu.

	// wiring is held to change a network, and shared to boot or remove a machine on one.
	wiring sync.RWMutex
	// building is held with a share of wiring to rebuild a network.
	building sync.Mutex
	// built holds the IDs of the networks that this process has set up.
	built  map[string]bool
	images sync.Mutex

	mu sync.Mutex
	// state is replaced, never changed, so a copy of it is a snapshot.
	state   state.State
	locks   map[string]*sync.Mutex
	retired chan struct{}
}

// Open takes over the cloud in dir, whose lock the caller holds, and resumes
// the operations that an earlier server left unfinished.
func Open(ctx context.Context, dir state.Dir, self process.Program, log *slog.Logger) (*Cloud, error) {
	stored, err := dir.Load()
	if err != nil {
		return nil, err
	}
	c := &Cloud{dir: dir, self: self, log: log, state: stored, built: map[string]bool{}, locks: map[string]*sync.Mutex{}, retired: make(chan struct{})}
	if c.router, err = c.findRouter(); err != nil {
		return nil, err
	}
	var sites []network.Site
	for _, n := range stored.Networks {
		sites = append(sites, site(n))
	}
	if err := c.router.DropClaims(sites); err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	for _, n := range stored.Networks {
		if n.Pending != "" {
			c.report("resume network", n.ID, c.finishNetwork(ctx, n.ID))
		}
	}
	for _, s := range stored.Servers {
		switch s.Pending {
		case state.Start:
			go func() { c.report("resume start", s.ID, c.finishStart(ctx, s.ID)) }()
		case state.Delete:
			go func() { c.report("resume delete", s.ID, c.finishDelete(ctx, s.ID)) }()
		}
	}
	return c, nil
}

func (c *Cloud) findRouter() (*network.Router, error) {
	for _, s := range c.state.Servers {
		namespace, err := c.machine(s.ID).OpenRouter()
		if err != nil {
			return nil, err
		}
		if namespace != nil {
			return network.AdoptRouter(c.dir.Mark(), namespace), nil
		}
	}
	for _, b := range c.state.Balancers {
		if namespace := c.balancer(b.ID).OpenRouter(); namespace != nil {
			return network.AdoptRouter(c.dir.Mark(), namespace), nil
		}
	}
	return network.NewRouter(c.dir.Mark())
}

func (c *Cloud) report(operation, id string, err error) {
	if err != nil {
		c.log.Error(operation, "id", id, "error", err)
	}
}

// Inventory lists everything, also what is being made or deleted.
func (c *Cloud) Inventory(ctx context.Context) (api.Inventory, error) {
	now := c.snapshot()
	inventory := api.Inventory{Addresses: now.Addresses}
	for _, b := range now.Balancers {
		inventory.Balancers = append(inventory.Balancers, c.describeBalancer(b, *now.Network(b.NetworkID)))
	}
	running := map[string]bool{}
	for _, s := range now.Servers {
		server, err := c.describeServer(ctx, s)
		if err != nil {
			return api.Inventory{}, err
		}
		running[server.NetworkID] = running[server.NetworkID] || server.State == api.Running
		inventory.Servers = append(inventory.Servers, server)
	}
	for _, n := range now.Networks {
		described := describeNetwork(n)
		// With nothing running, the next start rebuilds the network anyway.
		if running[n.ID] && described.Fault == "" {
			connected, err := c.router.Connected(site(n))
			if err != nil {
				return api.Inventory{}, err
			}
			if !connected {
				described.Fault = "the host has lost its link to the network"
			}
		}
		inventory.Networks = append(inventory.Networks, described)
	}
	return inventory, nil
}

// Retired is closed once the cloud accepts nothing more.
func (c *Cloud) Retired() <-chan struct{} { return c.retired }

// RetireIfEmpty makes a cloud that holds nothing refuse all further work, so
// that its process can exit without losing any.
func (c *Cloud) RetireIfEmpty() {
	if !c.snapshot().Empty() {
		return
	}
	c.wiring.Lock()
	defer c.wiring.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state.Empty() && !c.isRetired() {
		close(c.retired)
	}
}

func (c *Cloud) isRetired() bool {
	select {
	case <-c.retired:
		return true
	default:
		return false
	}
}

func (c *Cloud) snapshot() state.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

// errUnchanged ends an update that has nothing to store.
var errUnchanged = errors.New("nothing to store")

// update stores a change, or makes none if it fails.
func (c *Cloud) update(change func(next *state.State) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := c.state.Clone()
	if err := change(&next); errors.Is(err, errUnchanged) {
		return nil
	} else if err != nil {
		return err
	}
	if err := c.dir.Save(next); err != nil {
		return err
	}
	c.state = next
	return nil
}

// lockServer excludes other operations on a server.
func (c *Cloud) lockServer(id string) (unlock func()) {
	c.wiring.RLock()
	c.mu.Lock()
	lock := c.locks[id]
	if lock == nil {
		lock = new(sync.Mutex)
		c.locks[id] = lock
	}
	c.mu.Unlock()
	lock.Lock()
	return func() {
		c.mu.Lock()
		if c.state.Server(id) == nil {
			delete(c.locks, id)
		}
		c.mu.Unlock()
		lock.Unlock()
		c.wiring.RUnlock()
	}
}

func newID(prefix string) string {
	var random [6]byte
	rand.Read(random[:])
	return prefix + hex.EncodeToString(random[:])
}
