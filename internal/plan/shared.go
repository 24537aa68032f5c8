package plan

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"

	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// shared is what the planner derives from the parts of the world that concern every machine.
type shared struct {
	cluster  *render.Cluster
	rendered map[string]rendering
	parts    map[string]sentTraffic
	claims   map[string]world.Claim
	builtIns []render.Addon
	// used holds the sites that a pool or an address is at.
	used     map[string]bool
	specJSON json.RawMessage
	// overlayJSON is the goal's, and overlaid the one that the spec has been given.
	overlayJSON, overlaid json.RawMessage
	// applied is the spec in the record, if there is one.
	applied     *spec.Cluster
	appliedJSON json.RawMessage
	// specChanges lead from the applied spec to the goal's.
	specChanges []Change
}

// refreshShared derives again only what has changed, so that documents need not be rendered again.
func (p *Planner) refreshShared(w *world.World) {
	if p.specJSON == nil {
		// A loaded spec always marshals.
		p.specJSON, _ = json.Marshal(p.goal.Declared())
		p.used, p.claims = usedSites(p.goal.Declared()), Claims(p.goal.Spec)
		if text, _ := json.Marshal(p.goal.Overlay); p.goal.Overlay != nil && string(text) != "{}" {
			p.overlayJSON = text
		}
	}
	if record := w.Record.Value; record != nil && !bytes.Equal(record.Overlay, p.overlaid) {
		p.goal, p.overlaid = p.goal.Effective(w), record.Overlay
	}
	p.parts = map[string]sentTraffic{}
	if cluster := Cluster(p.goal, w); !reflect.DeepEqual(cluster, p.cluster) {
		p.cluster, p.builtIns, p.rendered = cluster, render.Addons(cluster), map[string]rendering{}
	}
	record := w.Record.Value
	switch {
	case record == nil || (p.applied != nil && bytes.Equal(record.Spec, p.appliedJSON)):
		return
	case bytes.Equal(record.Spec, p.specJSON):
		p.applied, p.specChanges = p.goal.Declared(), nil
	default:
		if p.applied = (&spec.Cluster{}); json.Unmarshal(record.Spec, p.applied) != nil {
			p.applied = nil
			return
		}
		// Through the types, so that a field which a later version adds counts from its zero value.
		before, _ := json.Marshal(p.applied)
		p.specChanges = diffJSON(before, p.specJSON)
	}
	p.appliedJSON = record.Spec
}

// rendering is a machine's last manifest, with what it was rendered from.
type rendering struct {
	inputs   render.Machine
	manifest map[string]string
}

func (p *Planner) manifestOf(m render.Machine) map[string]string {
	// These notes in an entry change often, and reach no document.
	m.Entry.Fate, m.Entry.RebootFrom, m.Entry.Voter, m.Entry.Fronts, m.Entry.Withdrawal = "", "", false, false, ""
	if len(m.Entry.EtcdPeers) == 0 || m.Entry.Stage != world.Leaving {
		m.Entry.Stage = world.InService
	}
	last, known := p.rendered[m.Name]
	if !known || !reflect.DeepEqual(last.inputs, m) {
		node := render.Document(p.cluster, m)
		last = rendering{m, node.Document.Manifest()}
		p.rendered[m.Name] = last
	}
	return last.manifest
}

func usedSites(cluster *spec.Cluster) map[string]bool {
	used := map[string]bool{}
	for _, pool := range cluster.Pools {
		used[pool.Provider] = true
	}
	for _, address := range cluster.Addresses {
		used[address.Provider] = true
	}
	return used
}

// Cluster gathers the settings that all machines are rendered from.
func Cluster(goal *Goal, w *world.World) *render.Cluster {
	cluster := &render.Cluster{
		Identity:      world.Identity{ClusterID: w.Identity.Value.ClusterID, KeyEpoch: w.Identity.Value.KeyEpoch, CA: w.Identity.Value.CA},
		Network:       goal.Spec.Network,
		Kubernetes:    goal.Spec.Kubernetes,
		Access:        goal.Spec.Access,
		EndpointNames: endpointNames(goal.Spec, w),
		Source:        goal.Source(w),
		Agents:        goal.Agents,
		MTU:           meshMTU(goal.Spec, w),
	}
	if w.Record.Value != nil {
		if cluster.Images = w.Record.Value.Images; goal.Spec.Controller.Enabled {
			cluster.Controller = &render.Controller{Programs: goal.Controllers, Secrets: w.Record.Value.Secrets}
		}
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
