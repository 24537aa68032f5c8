package plan

import (
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// shared is what the planner derives from the parts of the world that concern every machine.
type shared struct {
	cluster   *render.Cluster
	builtIns  []render.Addon
	poolNames []string
	// used holds the sites that a pool is on.
	used     map[string]bool
	specJSON json.RawMessage
	// applied is the spec in the record, if there is one.
	applied *spec.Cluster
	// specChanges lead from the applied spec to the goal's.
	specChanges []Change
}

// deriveShared keeps the previous cluster if it is equal, so that documents need not be rendered again.
func deriveShared(goal *Goal, w *world.World, previous *render.Cluster) shared {
	s := shared{cluster: Cluster(goal, w), poolNames: slices.Sorted(maps.Keys(goal.Spec.Pools)), used: usedSites(goal.Spec)}
	if reflect.DeepEqual(s.cluster, previous) {
		s.cluster = previous
	}
	s.builtIns = render.Addons(s.cluster)
	// A loaded spec always marshals.
	s.specJSON, _ = json.Marshal(goal.Spec)
	if record := w.Record.Value; record != nil {
		var applied spec.Cluster
		if json.Unmarshal(record.Spec, &applied) == nil {
			s.applied = &applied
			// Through the types, so that a field which a later version adds counts from its zero value.
			before, _ := json.Marshal(&applied)
			s.specChanges = diffJSON(before, s.specJSON)
		}
	}
	return s
}

func usedSites(cluster *spec.Cluster) map[string]bool {
	used := map[string]bool{}
	for _, pool := range cluster.Pools {
		used[pool.Provider] = true
	}
	return used
}

// Cluster gathers the settings that all machines are rendered from.
func Cluster(goal *Goal, w *world.World) *render.Cluster {
	cluster := &render.Cluster{
		Identity: world.Identity{ClusterID: w.Identity.Value.ClusterID, KeyEpoch: w.Identity.Value.KeyEpoch, CA: w.Identity.Value.CA},
		Network:  goal.Spec.Network,
		Release:  release.For(goal.Spec.Kubernetes.Version, goal.Source(w)),
		Agents:   goal.Agents,
		MTU:      meshMTU(goal.Spec, w),
	}
	if w.Record.Value != nil {
		cluster.Images = w.Record.Value.Images
	}
	return cluster
}

// meshMTU is the smallest underlay less the mesh's own headers. A network that
// is still to be made or changed counts with what the spec asks for.
func meshMTU(cluster *spec.Cluster, w *world.World) int {
	smallest := math.MaxInt
	for name := range usedSites(cluster) {
		mtu := cluster.Providers[name].MTU()
		if site := w.Sites[name]; site != nil && site.Network.Is == world.Present && site.Network.Value.Outdated == "" {
			mtu = site.Network.Value.MTU
		}
		smallest = min(smallest, mtu)
	}
	return smallest - render.MeshOverhead
}
