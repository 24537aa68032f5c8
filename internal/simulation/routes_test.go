package simulation

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// routeAddresses makes site a one whose floating addresses move only by a call.
func routeAddresses(c *spec.Cluster) {
	c.Providers["a"] = spec.Provider{Cloudscale: &spec.Cloudscale{Token: spec.Secret{Env: "TOKEN"}, Region: "rma", RequestsPerSecond: 1}}
}

// routed returns an address that only its cloud can move, or nil.
func (r *reality) routed(ip netip.Addr) *world.Address {
	if i := slices.IndexFunc(r.addresses, func(a world.Address) bool { return a.IP == ip }); i >= 0 && r.spec.Providers["a"].Cloudscale != nil {
		return &r.addresses[i]
	}
	return nil
}

// targetServes is true of a balancer that has given the address up, since that cannot be unassigned.
func (r *reality) targetServes(a *world.Address) bool {
	return slices.ContainsFunc(r.sharers(a.IP), func(s *server) bool { return s.ID == a.Target }) ||
		slices.ContainsFunc(r.balancers, func(b world.Balancer) bool { return b.ID == a.Target })
}

func (r *reality) lead(a *world.Address, target string) {
	a.Target = target
	for i, b := range r.balancers {
		r.balancers[i].Floating = slices.DeleteFunc(slices.Clone(b.Floating), func(ip netip.Addr) bool { return ip == a.IP && b.ID != target })
	}
}

func (c cloud) RouteAddress(ctx context.Context, _ world.Owner, id, serverID string) error {
	return c.write(ctx, "route "+id+" to "+serverID, true, func() error {
		i := slices.IndexFunc(c.addresses, func(a world.Address) bool { return a.ID == id })
		if i < 0 || c.find(serverID) == nil {
			return errors.New("there is no such address or server")
		}
		c.lead(&c.addresses[i], serverID)
		return nil
	})
}
