package controller

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	beatEvery = 250 * time.Millisecond
	beatLimit = 500 * time.Millisecond
	// missedBeats in a row are a failure. That only starts a rescue, which asks the machine again another way.
	missedBeats = 2
)

// vitals is what a probe over the mesh finds, from best to worst.
type vitals int

const (
	balancing vitals = iota
	// alive refuses the connection, and so has no HAProxy.
	alive
	silent
)

// pulse follows the machines that run a balancer, and those that no kubelet speaks for. It is safe for concurrent use.
type pulse struct {
	mu       sync.Mutex
	machines map[string]vitals
}

func (p *pulse) struck() (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(p.machines)) {
		if p.machines[name] == silent {
			names = append(names, name)
		}
	}
	return names
}

func (p *pulse) set(name string, v vitals, followed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.machines == nil {
		p.machines = map[string]vitals{}
	}
	if p.machines[name] = v; !followed {
		delete(p.machines, name)
	}
}

func probe(ctx context.Context, mesh netip.Addr) vitals {
	conn, err := (&net.Dialer{Timeout: beatLimit}).DialContext(ctx, "tcp", netip.AddrPortFrom(mesh, nodedoc.PulsePort).String())
	switch {
	case err == nil:
		conn.Close()
		return balancing
	case errors.Is(err, syscall.ECONNRESET):
		return balancing
	case errors.Is(err, syscall.ECONNREFUSED):
		return alive
	}
	return silent
}

// follow calls changed with each new state of one machine. The first counts as a change from the best.
func (p *pulse) follow(ctx context.Context, name string, mesh netip.Addr, changed func(worse bool)) {
	defer p.set(name, balancing, false)
	for known, missed := balancing, 0; after(ctx, beatEvery); {
		found := probe(ctx, mesh)
		if missed++; found <= known {
			missed = 0
		}
		if found < known || (missed >= missedBeats && ctx.Err() == nil) {
			p.set(name, found, true)
			changed(found > known)
			known, missed = found, 0
		}
	}
}

// guardTraffic runs on every controller, so that it needs neither the Lease nor etcd.
func (c *Controller) guardTraffic(ctx context.Context) {
	failures, following := make(chan struct{}, 1), map[string]context.CancelFunc{}
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { c.rescueOn(ctx, failures) })
	for seen := (*world.Record)(nil); after(ctx, tick); {
		record := c.record.Load()
		if record == nil || record == seen {
			continue
		}
		applied, err := specOf(record)
		if seen = record; err != nil {
			continue
		}
		followed := func(name string) bool {
			entry := record.Machines[name]
			return entry.Enrolled() && entry.Stage != world.Joining && (entry.Fronts || !spec.Role(entry.Role).IsNode())
		}
		maps.DeleteFunc(following, func(name string, stop context.CancelFunc) bool {
			if !followed(name) {
				stop()
			}
			return !followed(name)
		})
		for name, entry := range record.Machines {
			if following[name] != nil || !followed(name) {
				continue
			}
			its, stop := context.WithCancel(ctx)
			following[name] = stop
			work.Go(func() {
				c.pulse.follow(its, name, applied.Network.MeshAddress(entry.Slot), func(worse bool) { c.pulseChanged(name, worse, failures) })
			})
		}
	}
}

func (c *Controller) pulseChanged(name string, worse bool, failures chan<- struct{}) {
	if record := c.record.Load(); worse && record != nil && record.Machines[name].Fronts && record.Machines[name].Withdrawal != world.Withdrawn {
		select {
		case failures <- struct{}{}:
		default:
		}
	}
	if l := c.leader.Load(); l != nil {
		l.machineChanged(name, slices.Contains(c.pulse.struck(), name))
	}
}
