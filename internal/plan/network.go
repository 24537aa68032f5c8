package plan

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/world"
)

// EnsureNetwork creates a site's network, or brings it in line with the spec.
type EnsureNetwork struct {
	header
	Owner world.Owner
	// Avoid holds the cluster's own ranges.
	Avoid []netip.Prefix
	mtu   int
}

// Predict implements Step.
func (s EnsureNetwork) Predict(w *world.World) []world.Fact {
	network := world.Network{ID: world.PendingID, Owner: s.Owner, MTU: s.mtu}
	if old := w.Sites[s.Owner.Site].Network; old.Is == world.Present {
		network.ID, network.Subnet = old.Value.ID, old.Value.Subnet
	}
	return []world.Fact{world.NetworkSeen{Site: s.Owner.Site, Network: world.Have(network)}}
}

// DeleteNetwork removes a network that has no servers.
type DeleteNetwork struct {
	header
	Network world.Network
}

// Predict implements Step.
func (s DeleteNetwork) Predict(*world.World) []world.Fact {
	return []world.Fact{world.NetworkSeen{Site: s.Network.Owner.Site, Network: world.None[world.Network]()}}
}

func (r *round) owner(site string) world.Owner {
	return world.Owner{ClusterID: r.w.Identity.Value.ClusterID, ClusterName: r.goal.Spec.Name, Site: site}
}

func (r *round) networks() {
	for _, name := range slices.Sorted(maps.Keys(r.goal.Spec.Providers)) {
		switch network := r.w.Sites[name].Network; {
		case r.static(name):
		case !r.used[name]:
			if site := r.w.Sites[name]; r.atSite[name]+len(site.Addresses)+len(site.Balancers) == 0 {
				r.deleteNetwork(name, "no pool uses the provider any more")
			}
		case network.Is == world.Absent:
			r.ensureNetwork(name, Create, "the provider's machines need a network")
		case network.Value.Outdated != "":
			r.ensureNetwork(name, Update, network.Value.Outdated)
		}
	}
}

func (r *round) ensureNetwork(site string, action Action, reason string) {
	ranges := r.goal.Spec.Network
	r.run(EnsureNetwork{
		header: describe(Header{Action: action, Kind: KindNetwork, Name: site, Reason: reason, Locks: lock(world.OfSite, site), Limit: cloudLimit}),
		Owner:  r.owner(site),
		Avoid:  []netip.Prefix{ranges.Pods, ranges.Services, ranges.Mesh},
		mtu:    r.goal.Spec.Providers[site].MTU(),
	})
}

func (r *round) deleteNetwork(site, reason string) {
	identity, project := r.w.Identity.Value, r.w.Sites[site].Project.Value
	switch network := r.w.Sites[site].Network; {
	case network.Is != world.Present:
	case identity.Projects[site] != project:
		identity.Projects = maps.Collect(maps.All(identity.Projects))
		identity.Projects[site] = project
		r.updateIdentity("these credentials must be known once no network vouches for them", []Change{{Path: "projects." + site, To: project}}, identity)
	default:
		r.run(DeleteNetwork{Network: network.Value, header: describe(Header{
			Action: Delete, Kind: KindNetwork, Name: site, Reason: reason, Destructive: true,
			Locks: lock(world.OfSite, site), Recheck: lock(world.OfSite, site), Limit: cloudLimit,
		})})
	}
}

// network returns a site's network once it is as the spec says. Static hosts bring their own.
func (r *round) network(site string) (world.Network, bool) {
	s := r.w.Sites[site]
	if s == nil || s.Network.Is != world.Present {
		return world.Network{}, r.static(site)
	}
	return s.Network.Value, s.Network.Value.Outdated == ""
}
