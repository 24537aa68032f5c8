package plan

import (
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/world"
)

// translated returns the floating address with an IP, if its cloud turns it into a private one on the way.
func (t *traffic) translated(m *machine, ip netip.Addr) (world.Address, bool) {
	if site := t.w.Sites[m.Entry.Site]; site != nil {
		for _, a := range site.Addresses {
			if a.IP == ip && t.goal.Spec.Providers[m.Entry.Site].Traits().Translates {
				return a, true
			}
		}
	}
	return world.Address{}, false
}

// translations says where the traffic of a machine's fronts arrives.
func (t *traffic) translations(m *machine, fronts []world.Front) (all []world.Translation) {
	for _, front := range fronts {
		for _, ip := range front.Addresses {
			if a, is := t.translated(m, ip); is && a.Inside.IsValid() {
				all = append(all, world.Translation{IP: ip, Inside: a.Inside})
			}
		}
	}
	return all
}

// admitted reports whether the cloud lets a machine answer for a floating address.
func (t *traffic) admitted(m *machine, ip netip.Addr) bool {
	a, is := t.translated(m, ip)
	return !is || slices.Contains(a.Holders, m.Name)
}

// holders lists the machines that may answer for an address now, and those that should be allowed to.
func (t *traffic) holders(name string, a world.Address) (have, want []string) {
	var pools []string
	for _, b := range t.goal.Spec.Balancers {
		if slices.Contains(b.Addresses, name) {
			pools = b.Pools
		}
	}
	for _, holder := range a.Holders {
		// A machine's permission goes with its server.
		m := t.machines[holder]
		if m == nil || !m.hasServer() {
			continue
		}
		mayServe := m.Entry.Fronts && (!m.answers() || m.traffic().Binds(a.IP) || t.w.Busy(world.Subject{Kind: world.OfTraffic, Name: holder}))
		if have = append(have, holder); mayServe || m.old != "" || m.at(world.Leaving) || slices.Contains(pools, m.Entry.Pool) {
			want = append(want, holder)
		}
	}
	for _, m := range t.in(pools) {
		if !m.at(world.Leaving) && m.Entry.Site == a.Owner.Site {
			want = append(want, m.Name)
		}
	}
	slices.Sort(want)
	return have, slices.Compact(want)
}
