package simulation

import (
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// translateAddresses makes site a one that has a firewall, lets only named machines hold an address, and gives a balancer one address.
func translateAddresses(c *spec.Cluster) {
	c.Providers["a"] = spec.Provider{OpenStack: &spec.OpenStack{ServerGroups: "none", RequestsPerSecond: 1}}
}

func (r *reality) translates(site string) bool { return r.spec.Providers[site].OpenStack != nil }

// admits reports whether the cloud lets traffic for an address get to a machine's listeners.
func (r *reality) admits(s *server, ip netip.Addr) bool {
	if !r.translates(s.Tags.Owner.Site) {
		return true
	}
	if ip != s.Reach() && !slices.ContainsFunc(r.addresses, func(a world.Address) bool { return a.IP == ip && slices.Contains(a.Holders, s.name()) }) {
		return false
	}
	return slices.ContainsFunc(r.networks, func(n world.Network) bool {
		return n.Owner == s.Tags.Owner && slices.ContainsFunc(n.Open, func(o world.Opening) bool { return o.Port == 80 })
	})
}

// forgetHolders follows a server's deletion, since the permission is on its port.
func (r *reality) forgetHolders() {
	r.addresses = slices.Clone(r.addresses)
	for i, a := range r.addresses {
		r.addresses[i].Holders = r.existing(a.Holders)
	}
}

func (r *reality) existing(machines []string) []string {
	return slices.DeleteFunc(slices.Clone(machines), func(name string) bool {
		return !slices.ContainsFunc(r.own(), func(s *server) bool { return s.name() == name })
	})
}
