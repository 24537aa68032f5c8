package plan

import (
	"maps"
	"slices"

	"github.com/atoll-project/atoll/internal/world"
)

// RetireIdentity sets the identity aside, once nothing carries its ID.
type RetireIdentity struct{ header }

// Predict implements Step.
func (RetireIdentity) Predict(*world.World) []world.Fact {
	return []world.Fact{world.IdentityRetired{}}
}

// teardown goes by the clouds' lists alone, so it needs no record, machine or API.
func (r *round) teardown() {
	if r.w.Identity.Is == world.Absent {
		return
	}
	const reason = "the cluster is being destroyed"
	left := map[string]bool{}
	for _, m := range sorted(r.machines) {
		if servers := r.w.Machines[m.Name].Servers; len(servers) > 0 {
			left[m.Entry.Site] = true
			r.deleteStray(m, servers[0], reason)
		}
	}
	for _, site := range slices.Sorted(maps.Keys(r.goal.Spec.Providers)) {
		if !left[site] {
			r.deleteNetwork(site, reason)
		}
		if r.w.Sites[site].Network.Is != world.Absent {
			left[site] = true
		}
	}
	if len(left) == 0 {
		r.run(RetireIdentity{describe(Header{
			Action: Delete, Kind: KindIdentity, Name: r.goal.Spec.Name, Destructive: true, Locks: lock(world.OfIdentity, ""),
			Recheck: r.allSites(), Reason: "nothing carries its ID any more; the file is set aside, not erased",
		})})
	}
}
