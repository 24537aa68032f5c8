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
	// Open is all that the cloud's firewall is to let in.
	Open []world.Opening
	mtu  int
}

// Predict implements Step.
func (s EnsureNetwork) Predict(w *world.World) []world.Fact {
	network := world.Network{ID: world.PendingID, Owner: s.Owner, MTU: s.mtu, Open: s.Open}
	if old := w.Sites[s.Owner.Site].Network; old.Is == world.Present {
		network.ID, network.Subnet = old.Value.ID, old.Value.Subnet
		if s.mtu == 0 {
			network.MTU = old.Value.MTU
		}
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
			r.ensureNetwork(name, Create, "the provider's machines need a network", r.wantedPorts(name))
		case network.Value.Outdated != "":
			r.ensureNetwork(name, Update, network.Value.Outdated, sortedOpenings(slices.Concat(network.Value.Open, r.wantedPorts(name))))
		case network.Is == world.Present:
			r.openPorts(name)
		}
	}
}

func (r *round) ensureNetwork(site string, action Action, reason string, open []world.Opening) {
	ranges, settings := r.goal.Spec.Network, r.goal.Spec.Providers[site]
	step := EnsureNetwork{Owner: r.owner(site), Avoid: []netip.Prefix{ranges.Pods, ranges.Services, ranges.Mesh}, Open: open}
	// Only a local network's MTU follows the spec once it exists.
	if action == Create || settings.Local != nil {
		step.mtu = settings.MTU()
	}
	step.header = describe(Header{
		Action: action, Kind: KindNetwork, Name: site, Reason: reason, Locks: lock(world.OfSite, site), Limit: cloudLimit,
		Changes: diffMaps("", portFields(r.w.Sites[site].Network.Value.Open), portFields(open)),
	})
	r.run(step)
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
	return s.Network.Value, s.Network.Value.Outdated == "" && !r.shut[site]
}
