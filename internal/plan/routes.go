package plan

import (
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/world"
)

// RouteAddress makes a cloud send a floating address's traffic to one server.
type RouteAddress struct {
	header
	// Address has its new target.
	Address world.Address
}

// Predict implements Step.
func (s RouteAddress) Predict(*world.World) []world.Fact {
	return []world.Fact{world.AddressSeen{Address: s.Address}}
}

// routedAddresses lists, by IP, those that only their cloud can move. Every machine of a balancer has such an address, and none is elected.
func (r *round) routedAddresses() map[netip.Addr]world.Address {
	routed := map[netip.Addr]world.Address{}
	for name, site := range r.w.Sites {
		if len(site.Addresses) > 0 && r.goal.Spec.Providers[name].Traits().RoutesAddresses {
			for _, a := range site.Addresses {
				routed[a.IP] = a
			}
		}
	}
	return routed
}

// leadsTo reports whether a routed address leads to a server or balancer, or may while it is being moved.
func (t *traffic) leadsTo(ip netip.Addr, id string) bool {
	a, routed := t.routed[ip]
	user, _ := t.userOf(ip)
	return routed && (a.Target == id || t.w.Busy(world.Subject{Kind: world.OfAddress, Name: a.Name}) || t.w.Busy(world.Subject{Kind: world.OfBalancer, Name: user}))
}

// inRoutedUse reports whether a routed address leads somewhere now. It then moves in one call, with no gap.
func (t *traffic) inRoutedUse(ip netip.Addr) bool {
	return t.routed[ip].Target != "" && t.w.Identity.Value.Born
}

// passesOn reports whether a cloud's balancer still gets the traffic of an address that another is to have.
func (t *traffic) passesOn(b world.Balancer) bool {
	for ip, a := range t.routed {
		if _, wanted := t.userOf(ip); wanted && a.Owner.Site == b.Owner.Site && t.leadsTo(ip, b.ID) {
			return true
		}
	}
	return false
}

// route leads an address to a machine that serves it and is to stay.
func (t *traffic) route(a world.Address) {
	user, wanted := t.userOf(a.IP)
	b := t.goal.Spec.Balancers[user]
	if b.Provider != "" || t.atCloud(a.IP) || (!wanted && !t.advertised(a.IP) && !slices.Contains(t.pinned.Names, a.IP.String())) {
		return
	}
	stays := func(m *machine) bool { return !m.aside() && (!wanted || slices.Contains(b.Pools, m.Entry.Pool)) }
	h := Header{
		Action: Update, Kind: KindAddress, Name: a.Name, Reason: "it is led to a machine that serves it", Locks: lock(world.OfAddress, a.Name),
		Limit: cloudLimit, Recheck: append(t.trafficWitnesses(), lock(world.OfSite, a.Owner.Site)...),
	}
	var successor *machine
	switch holder := first(sorted(t.balancing), func(m *machine) bool { return m.Server.ID == a.Target && !m.dead() }); {
	case holder == nil:
	case t.w.Busy(world.Subject{Kind: world.OfTraffic, Name: holder.Name}) || holder.agent.Is == world.Pending:
		return
	case slices.Contains(t.sharing(a.IP), holder) && holder.listening():
		if stays(holder) {
			return
		}
		i := slices.IndexFunc(holder.traffic().Fronts, func(f world.Front) bool { return slices.Contains(f.Addresses, a.IP) })
		if successor = t.relief(holder, holder.traffic().Fronts[i], a.IP, stays); successor == nil {
			return
		}
	}
	if successor == nil {
		successor = t.fittest(a.IP, stays)
	}
	if successor != nil && successor.Server.ID != a.Target {
		a.Target, h.Variant = successor.Server.ID, successor.Name
		t.run(RouteAddress{header: describe(h), Address: a})
	}
}

// fittest picks one that is not outdated if it can, which spares the address a second move.
func (t *traffic) fittest(ip netip.Addr, may func(*machine) bool) *machine {
	able := slices.DeleteFunc(t.sharing(ip), func(m *machine) bool { return !m.listening() || !may(m) })
	if fresh := first(able, func(m *machine) bool { return m.old == "" }); fresh != nil || len(able) == 0 {
		return fresh
	}
	return able[0]
}
