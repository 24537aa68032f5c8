package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/atoll-project/atoll/internal/world"
)

// refuse finds what makes it unsafe to act at all.
func (r *round) refuse() {
	switch r.w.Identity.Is {
	case world.Absent:
		r.refuseNamesakes()
	case world.Present:
		r.refuseWrongBinding()
	default:
		r.refusal(KindIdentity, r.goal.Spec.Name, "%s", r.w.Identity.Why())
	}
	if !r.goal.Destroy && len(r.holds) == 0 {
		// The controller must go on with the rest of its work, so there only the step that needs such a thing fails.
		if r.refuseHosts(); r.goal.Standing == nil {
			r.refuseUnknownOffers()
			r.refuseForeignNames()
		}
	}
	if r.w.Record.Value != nil && !r.goal.Destroy {
		r.refuseOlderWriter()
		r.refuseSpecChanges()
	}
}

func (r *round) refusal(kind Kind, name, format string, args ...any) {
	r.hold(Hold{Kind: kind, Name: name, Reason: fmt.Sprintf(format, args...), Refusal: true})
}

// refuseNamesakes keeps a lost identity from leading to a second, empty cluster.
func (r *round) refuseNamesakes() {
	if r.goal.New || r.w.Retired {
		return
	}
	remedy := "or pass --new to make another cluster of this name"
	if r.goal.Destroy {
		remedy = "since a name alone does not prove whose it is"
	}
	for _, name := range slices.Sorted(maps.Keys(r.w.Sites)) {
		if others := r.w.Sites[name].Namesakes; len(others) > 0 {
			r.refusal(KindIdentity, r.goal.Spec.Name,
				"there is no identity file beside the spec, but provider %s already has a cluster of this name (ID %s); put its identity file back, %s",
				name, strings.Join(others, ", "), remedy)
		}
	}
}

func (r *round) refuseWrongBinding() {
	identity := r.w.Identity.Value
	if identity.Name != r.goal.Spec.Name {
		r.refusal(KindIdentity, identity.Name,
			"it belongs to cluster %s, but the spec says %s; a cluster cannot be renamed, so change the name back, or give the new cluster its own spec file",
			identity.Name, r.goal.Spec.Name)
	}
	for _, zone := range identity.Zones {
		if _, inSpec := r.goal.Spec.DNS[zone]; !inSpec {
			r.refusal(KindDNS, zone, "the zone is gone from the spec but may still hold names of the cluster; put it back, and remove it once an apply without its names has emptied it")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(identity.Projects)) {
		_, inSpec := r.goal.Spec.Providers[name]
		switch site := r.w.Sites[name]; {
		case !inSpec:
			r.refusal(KindProvider, name, "it is gone from the spec but still holds part of the cluster; put it back, and remove it once an apply without its pools has emptied it")
		case site != nil && site.Project.Is == world.Present && site.Project.Value != identity.Projects[name] && site.Network.Is != world.Present:
			r.refusal(KindProvider, name, "the cluster lives in project %s, but this run reaches %s, which has none of it; use credentials for that project, or the ATOLL_HOME that it was created with",
				identity.Projects[name], site.Project.Value)
		}
	}
}

func (r *round) refuseOlderWriter() {
	record, name := r.w.Record.Value, r.goal.Spec.Name
	if semver.Compare("v"+record.Atoll, "v"+r.goal.Atoll) > 0 {
		r.refusal(KindRecord, name, "Atoll %s has written it and this is %s; use that version or a newer one", record.Atoll, r.goal.Atoll)
	}
	stale := record.KeyEpoch > r.w.Identity.Value.KeyEpoch
	if !r.w.Identity.Value.Born {
		// A copy on a machine is from a birth that this identity either began itself or has missed.
		for _, m := range r.controlPlanes {
			held := m.agent.Value.RecordRevision
			stale = stale || held > record.Revision || (held > 0 && len(m.Entry.EtcdPeers) == 0)
		}
	}
	if stale {
		r.refusal(KindIdentity, name, "the file is older than the cluster; get the current one from whoever last applied")
	}
}

func (r *round) refuseSpecChanges() {
	if r.applied == nil {
		r.refusal(KindRecord, r.goal.Spec.Name, "the spec in it cannot be read; use the Atoll that last applied (%s)", r.w.Record.Value.Atoll)
		return
	}
	for _, change := range r.specChanges {
		if strings.HasPrefix(change.Path, "network.") {
			r.refusal(KindRecord, r.goal.Spec.Name, "%s cannot change after creation; set it back to %s", change.Path, change.From)
		}
	}
	r.refuseDowngrade()
	r.refuseBesideGit()
}
