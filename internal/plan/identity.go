package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/world"
)

// CreateIdentity makes the cluster's ID and keys, before anything that carries them.
type CreateIdentity struct {
	header
	Projects map[string]string
}

// Predict implements Step.
func (s CreateIdentity) Predict(*world.World) []world.Fact {
	identity := world.Identity{ClusterID: world.PendingID, Name: s.head.Name, KeyEpoch: 1, Projects: s.Projects}
	return []world.Fact{world.IdentitySeen{Identity: world.Have(identity)}}
}

// UpdateIdentity stores an identity's new bindings or its birth. At birth the
// record moves to the control plane first.
type UpdateIdentity struct {
	header
	Identity world.Identity
	// gone is what no list has any more once the identity has forgotten it.
	gone []world.Fact
}

// Predict implements Step.
func (s UpdateIdentity) Predict(*world.World) []world.Fact {
	return append([]world.Fact{world.IdentitySeen{Identity: world.Have(s.Identity)}}, s.gone...)
}

func (r *round) updateIdentity(reason string, changes []Change, identity world.Identity) {
	r.run(UpdateIdentity{Identity: identity, header: describe(Header{
		Action: Update, Kind: KindIdentity, Name: identity.Name, Reason: reason, Changes: changes,
		Variant: fmt.Sprint(reason, changes), Locks: lock(world.OfIdentity, ""),
	})})
}

// identity reports whether the identity exists and is bound to exactly the sites, hosts and zones in use.
func (r *round) identity() bool {
	projects := map[string]string{}
	for name, site := range r.w.Sites {
		// Other credentials are vouched for by the network, and become the bound ones only before that goes.
		if r.used[name] || r.atSite[name]+len(site.Addresses)+len(site.Balancers) > 0 {
			projects[name] = cmp.Or(r.w.Identity.Value.Projects[name], site.Project.Value)
		} else if site.Network.Is != world.Absent {
			projects[name] = site.Project.Value
		}
	}
	identity, want := r.w.Identity.Value, r.w.Identity.Value
	want.Projects, want.Hosts, want.Zones = projects, r.hostsInUse(), r.zonesInUse()
	switch {
	case r.w.Identity.Is == world.Absent:
		r.run(CreateIdentity{Projects: projects, header: describe(Header{
			Action: Create, Kind: KindIdentity, Name: r.goal.Spec.Name, Reason: "a new cluster needs its ID and keys",
			Locks: lock(world.OfIdentity, ""),
		})})
	case !identity.SameBindings(want):
		changes := slices.Concat(diffMaps("projects.", identity.Projects, projects), diffMaps("hosts.", hostFields(identity.Hosts), hostFields(want.Hosts)))
		if !slices.Equal(identity.Zones, want.Zones) {
			changes = append(changes, Change{Path: "zones", From: strings.Join(identity.Zones, ", "), To: strings.Join(want.Zones, ", ")})
		}
		r.updateIdentity("the providers, hosts or zones in use have changed", changes, want)
	default:
		return true
	}
	return false
}

// sitesRead reports whether every provider has been listed in full.
func (r *round) sitesRead() bool {
	for _, name := range slices.Sorted(maps.Keys(r.goal.Spec.Providers)) {
		var project world.Seen[string]
		if site := r.w.Sites[name]; site != nil {
			project = site.Project
		}
		if project.Is != world.Present {
			r.hold(Hold{Kind: KindProvider, Name: name, Reason: project.Why(), Patience: readPatience, Watch: lock(world.OfSite, name)})
		}
	}
	return len(r.holds) == 0
}

func (r *round) allSites() []world.Subject {
	var sites []world.Subject
	for _, name := range slices.Sorted(maps.Keys(r.goal.Spec.Providers)) {
		sites = append(sites, lock(world.OfSite, name)...)
	}
	return sites
}
