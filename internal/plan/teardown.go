package plan

import (
	"github.com/atoll-project/atoll/internal/world"
)

// RetireIdentity sets the identity aside, once nothing carries its ID.
type RetireIdentity struct{ header }

// Predict implements Step.
func (RetireIdentity) Predict(*world.World) []world.Fact {
	return []world.Fact{world.IdentityRetired{}}
}

const destruction = "the cluster is being destroyed"

// teardown goes by the lists of the clouds and zones alone, so it needs no record, machine or API.
func (r *round) teardown() {
	if r.w.Identity.Is == world.Absent || !r.withdrawNames() {
		return
	}
	for _, b := range r.allCloudBalancers() {
		r.deleteBalancer(b, destruction, lock(world.OfSite, b.Owner.Site))
	}
	left := map[string]bool{}
	for _, m := range sorted(r.machines) {
		switch servers := r.w.Machines[m.Name].Servers; {
		case len(servers) == 0:
			continue
		case servers[0].State == world.ServerUnreachable && m.gone() == "":
			r.stuck(KindMachine, m.Name, "the host cannot be wiped: %s; bring it back, or run atoll destroy --forget %s", servers[0].Fault, m.Name)
		default:
			r.deleteStray(m, servers[0], destruction)
		}
		left[m.Entry.Site] = true
	}
	for _, name := range keys(r.goal.Spec.Providers) {
		site := r.w.Sites[name]
		left[name] = left[name] || len(site.Balancers) > 0
		for _, a := range site.Addresses {
			if !left[name] {
				r.removeAddress(a, destruction, lock(world.OfSite, name))
			}
		}
		if left[name] = left[name] || len(site.Addresses) > 0; !left[name] {
			r.deleteNetwork(name, destruction)
		}
		if !left[name] && site.Network.Is == world.Absent {
			delete(left, name)
		}
	}
	if len(left) == 0 {
		r.run(RetireIdentity{describe(Header{
			Action: Delete, Kind: KindIdentity, Name: r.goal.Spec.Name, Destructive: true, Locks: lock(world.OfIdentity, ""),
			Recheck: append(r.allSites(), r.trafficWitnesses()...), Reason: "nothing carries its ID any more; the file is set aside, not erased",
		})})
	}
}

// withdrawNames reports whether no resolver has a name of the cluster any more.
func (r *round) withdrawNames() bool {
	done := true
	for _, zone := range Zones(r.goal, r.w) {
		if !r.zoneRead(zone) {
			done = false
			continue
		}
		r.ownNames(zone, func(name string, _ world.Name) {
			done = false
			r.name(zone, name, nil, destruction)
		})
	}
	return done
}
