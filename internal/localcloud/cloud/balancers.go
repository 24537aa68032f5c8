//go:build linux

package cloud

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"path/filepath"
	"slices"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/balancer"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

func (c *Cloud) balancer(id string) balancer.Dir {
	return balancer.Dir(filepath.Join(c.dir.Balancers(), id))
}

func (c *Cloud) describeBalancer(b api.Balancer, n state.Network) api.Balancer {
	if err := c.balancer(b.ID).Check(balancer.Configure(b, site(n))); err != nil {
		b.Fault = err.Error()
	}
	b.Up = c.balancer(b.ID).Up(b)
	return b
}

// PutBalancer changes the balancer with the request's ID or key, or else creates one. It returns once that listens.
func (c *Cloud) PutBalancer(ctx context.Context, req api.Balancer) (b api.Balancer, err error) {
	ctx = context.WithoutCancel(ctx)
	c.wiring.Lock()
	defer c.wiring.Unlock()
	err = c.update(func(next *state.State) error {
		n, err := liveNetwork(next, req.NetworkID)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(next.Balancers, func(b api.Balancer) bool { return b.ID == req.ID || (req.ID == "" && b.Key == req.Key) })
		if i < 0 {
			address, free := site(*n).NextAddress(n.LastAddress, next.UsedAddresses())
			if req.ID != "" || req.Key == "" || !free {
				return api.Errorf(api.NotFound, "the balancer %q does not exist, or the subnet %s is full", req.ID, n.Subnet)
			}
			n.LastAddress, i = address, len(next.Balancers)
			next.Balancers = append(next.Balancers, api.Balancer{ID: newID("lb-"), Address: address, NetworkID: n.ID})
		}
		old := next.Balancers[i]
		for _, ip := range req.Floating {
			known := slices.ContainsFunc(next.Addresses, func(a api.Address) bool { return a.IP == ip && a.NetworkID == old.NetworkID })
			if other := holder(next, ip); !known || (other != nil && other.ID != old.ID) {
				return api.Errorf(api.Conflict, "%s is no free floating address of network %s: take it off the other balancer first", ip, n.ID)
			}
		}
		b = req
		b.ID, b.Address, b.NetworkID, b.Fault = old.ID, old.Address, old.NetworkID, ""
		next.Balancers[i] = b
		if old.Link != b.Link {
			if err := c.router.Attach(old.Link, false); err != nil {
				return err
			}
		}
		// What is dropped goes before the record forgets it.
		return c.hold(*n, slices.DeleteFunc(slices.Clone(old.Floating), func(ip netip.Addr) bool { return slices.Contains(b.Floating, ip) }), false)
	})
	if err != nil {
		return api.Balancer{}, err
	}
	n := *c.snapshot().Network(b.NetworkID)
	if err := c.rebuildNetwork(ctx, n); err != nil {
		return api.Balancer{}, err
	}
	if err := errors.Join(c.hold(n, []netip.Addr{b.Address}, true), c.router.Attach(b.Link, true)); err != nil {
		return api.Balancer{}, err
	}
	if err := c.balancer(b.ID).Serve(ctx, c.self, c.router, cmp.Or(b.Link.Address.Addr(), b.Address), balancer.Configure(b, site(n))); err != nil {
		return api.Balancer{}, err
	}
	return b, c.hold(n, b.Floating, true)
}

func (c *Cloud) hold(n state.Network, addresses []netip.Addr, held bool) (err error) {
	for _, address := range addresses {
		err = errors.Join(err, c.router.Hold(site(n), address, held))
	}
	return err
}

// DeleteBalancer returns once the balancer is gone, and succeeds if it was already.
func (c *Cloud) DeleteBalancer(ctx context.Context, id string) error {
	c.wiring.Lock()
	defer c.wiring.Unlock()
	now, matches := c.snapshot(), func(b api.Balancer) bool { return b.ID == id }
	i := slices.IndexFunc(now.Balancers, matches)
	if i < 0 {
		return nil
	}
	b := now.Balancers[i]
	if err := errors.Join(c.balancer(id).Remove(context.WithoutCancel(ctx)), c.router.Attach(b.Link, false)); err != nil {
		return err
	}
	if err := c.hold(*now.Network(b.NetworkID), append([]netip.Addr{b.Address}, b.Floating...), false); err != nil {
		return err
	}
	return c.update(func(next *state.State) error {
		next.Balancers = slices.DeleteFunc(next.Balancers, matches)
		return nil
	})
}
