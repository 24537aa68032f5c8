package plan

import (
	"slices"

	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// etcdFounded reports whether etcd's first members have been fixed.
func (r *round) etcdFounded() bool {
	for _, m := range r.controlPlanes {
		if len(m.Entry.EtcdPeers) > 0 {
			return true
		}
	}
	return r.w.Identity.Value.Born
}

// controlPlaneAsSpecified reports whether each of its pools has exactly its machines.
func (r *round) controlPlaneAsSpecified() bool {
	return !slices.ContainsFunc(r.pools(spec.ControlPlane), func(p pool) bool { return p.nFresh != p.Count || p.size != p.Count })
}

// found makes the first control plane. Its members are fixed once all have enrolled, so that they start at once.
func (r *round) found() {
	for _, p := range r.pools(spec.ControlPlane) {
		r.resize(p, false, true)
	}
	if !r.controlPlaneAsSpecified() || r.goal.InfrastructureOnly {
		return
	}
	var peers []world.EtcdPeer
	var changes []Change
	for _, m := range sorted(r.controlPlanes) {
		if !m.answers() {
			return
		}
		peers = append(peers, world.EtcdPeer{Name: m.Name, Slot: m.Entry.Slot})
		changes = append(changes, Change{Path: "members." + m.Name, To: render.EtcdPeerURL(r.goal.Spec.Network, m.Entry.Slot)})
	}
	r.run(Note{describe(Header{
		Action: Create, Kind: KindEtcd, Name: r.goal.Spec.Name, Reason: "the control-plane machines are its first members",
		Changes: changes, Intent: []world.Fact{world.EtcdFounded{Peers: peers}}, Locks: lock(world.OfEtcd, ""),
	})})
}

// startOver reports whether a founding has to be abandoned, because its members
// changed before the cluster was born. Nothing has run on it, so nothing is lost.
func (r *round) startOver() bool {
	if r.w.Identity.Value.Born || !r.etcdFounded() || r.controlPlaneAsSpecified() {
		return false
	}
	begun := first(sorted(r.controlPlanes), func(m *machine) bool { return m.at(world.Leaving) }) != nil
	if !begun && r.w.API.Is == world.Present {
		return false
	}
	// The founders go last, since they are what tells the next run to go on.
	machines := slices.DeleteFunc(sorted(r.machines), func(m *machine) bool { return !m.listed || !m.Entry.Enrolled() })
	if workers := slices.DeleteFunc(slices.Clone(machines), (*machine).controlPlane); len(workers) > 0 {
		machines = workers
	}
	for _, m := range machines {
		r.remove(m, "the control plane has changed before etcd was born, so the cluster starts over")
	}
	return true
}
