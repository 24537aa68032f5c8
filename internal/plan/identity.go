package plan

import (
	"maps"
	"slices"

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

// UpdateIdentity stores an identity's new projects or its birth. At birth the
// record moves to the control plane first.
type UpdateIdentity struct {
	header
	Identity world.Identity
}

// Predict implements Step.
func (s UpdateIdentity) Predict(*world.World) []world.Fact {
	return []world.Fact{world.IdentitySeen{Identity: world.Have(s.Identity)}}
}

func (r *round) updateIdentity(reason string, changes []Change, identity world.Identity) {
	r.run(UpdateIdentity{Identity: identity, header: describe(Header{
		Action: Update, Kind: KindIdentity, Name: identity.Name, Reason: reason, Changes: changes,
		Variant: reason, Locks: lock(world.OfIdentity, ""),
	})})
}

// identity reports whether the identity exists and is bound to exactly the sites in use.
func (r *round) identity() bool {
	projects := map[string]string{}
	for name, site := range r.w.Sites {
		if r.used[name] || r.atSite[name] > 0 || site.Network.Is != world.Absent {
			projects[name] = site.Project.Value
		}
	}
	identity := r.w.Identity.Value
	switch {
	case r.w.Identity.Is == world.Absent:
		r.run(CreateIdentity{Projects: projects, header: describe(Header{
			Action: Create, Kind: KindIdentity, Name: r.goal.Spec.Name, Reason: "a new cluster needs its ID and keys",
			Locks: lock(world.OfIdentity, ""),
		})})
	case !maps.Equal(identity.Projects, projects):
		changes := diffMaps("projects.", identity.Projects, projects)
		identity.Projects = projects
		r.updateIdentity("the providers in use have changed", changes, identity)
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
