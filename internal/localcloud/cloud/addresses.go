//go:build linux

package cloud

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

func liveNetwork(s *state.State, id string) (*state.Network, error) {
	if n := s.Network(id); n != nil && n.Pending != state.Delete {
		return n, nil
	}
	return nil, api.Errorf(api.NotFound, "there is no network %q: create it first", id)
}

// PutAddress retags the address with the request's ID or key, or else takes or allocates one.
func (c *Cloud) PutAddress(ctx context.Context, req api.Address) (address api.Address, err error) {
	c.wiring.Lock()
	defer c.wiring.Unlock()
	err = c.update(func(next *state.State) error {
		n, err := liveNetwork(next, req.NetworkID)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(next.Addresses, func(a api.Address) bool { return a.ID == req.ID || (req.ID == "" && a.Key == req.Key) }); i >= 0 {
			next.Addresses[i].Key, next.Addresses[i].Tags, next.Addresses[i].Via = req.Key, req.Tags, req.Via
			next.Addresses[i].Inside, next.Addresses[i].Admit = req.Inside, req.Admit
			address = next.Addresses[i]
			return nil
		}
		var free bool
		switch address = req; {
		case req.ID != "" || req.Key == "":
			return api.Errorf(api.NotFound, "the address %q does not exist", req.ID)
		case !req.IP.IsValid():
			if address.IP, free = site(*n).NextFloating(req.IPv6, next.UsedAddresses()); !free {
				return api.Errorf(api.Conflict, "the subnet %s has no floating address left: borrow one with ip, or use another local provider", n.Subnet)
			}
		case slices.Contains(next.UsedAddresses(), req.IP) || site(*n).Reserved(req.IP) || req.IP.IsLoopback():
			return api.Errorf(api.Conflict, "%s is in use on this host: borrow another address", req.IP)
		}
		address.ID = newID("ip-")
		next.Addresses = append(next.Addresses, address)
		return nil
	})
	if err != nil {
		return api.Address{}, err
	}
	n := *c.snapshot().Network(address.NetworkID)
	if err := c.rebuildNetwork(context.WithoutCancel(ctx), n); err != nil {
		return api.Address{}, err
	}
	return address, c.route(ctx, n, address, true)
}

// DeleteAddress succeeds if the address is gone already, and fails while a balancer has it.
func (c *Cloud) DeleteAddress(ctx context.Context, id string) error {
	c.wiring.Lock()
	defer c.wiring.Unlock()
	return c.update(func(next *state.State) error {
		i := slices.IndexFunc(next.Addresses, func(a api.Address) bool { return a.ID == id })
		if i < 0 {
			return errUnchanged
		}
		address := next.Addresses[i]
		if holder(next, address.IP) != nil {
			return api.Errorf(api.Conflict, "a balancer still has the address %s: take it off that first", address.IP)
		}
		next.Addresses = slices.Delete(next.Addresses, i, i+1)
		return c.route(ctx, *next.Network(address.NetworkID), address, false)
	})
}

func (c *Cloud) route(ctx context.Context, n state.Network, address api.Address, exists bool) error {
	if !address.Routed {
		return c.router.Route(site(n), address.IP, exists)
	}
	return errors.Join(c.router.Translate(context.WithoutCancel(ctx), address, exists), c.router.Steer(site(n), address.IP, address.Via, exists))
}

// PutGateway opens or closes a segment's way out.
func (c *Cloud) PutGateway(ctx context.Context, req api.Gateway) (struct{}, error) {
	c.wiring.Lock()
	defer c.wiring.Unlock()
	return struct{}{}, c.router.Gateway(context.WithoutCancel(ctx), req.Link, req.Open)
}

func holder(s *state.State, ip netip.Addr) *api.Balancer {
	if i := slices.IndexFunc(s.Balancers, func(b api.Balancer) bool { return slices.Contains(b.Floating, ip) }); i >= 0 {
		return &s.Balancers[i]
	}
	return nil
}

// ensureSite builds a network with the routes to its floating addresses.
func (c *Cloud) ensureSite(ctx context.Context, n state.Network) error {
	if err := c.router.Ensure(ctx, site(n)); err != nil {
		return err
	}
	for _, address := range c.snapshot().Addresses {
		if address.NetworkID != n.ID {
			continue
		}
		if err := c.route(ctx, n, address, true); err != nil {
			return err
		}
	}
	return nil
}
