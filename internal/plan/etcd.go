package plan

import (
	"slices"

	"github.com/atoll-project/atoll/internal/render"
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

// foundEtcd fixes the first members once all have enrolled, so that they start at once.
func (r *round) foundEtcd() {
	if r.etcdFounded() || len(r.controlPlanes) != r.goal.Spec.ControlPlaneCount() {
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

// etcdHealth holds until every control-plane machine has a healthy member.
func (r *round) etcdHealth() {
	hold := func(name, reason string) {
		r.hold(Hold{Kind: KindEtcd, Name: name, Reason: reason, Patience: readPatience, Watch: lock(world.OfEtcd, "")})
	}
	if r.w.Etcd.Is != world.Present {
		hold(r.goal.Spec.Name, r.w.Etcd.Why())
		return
	}
	members := r.w.Etcd.Value.Members
	for _, member := range members {
		if member.Problem != "" {
			hold(member.Name, member.Problem)
		}
	}
	for _, m := range sorted(r.controlPlanes) {
		if !slices.ContainsFunc(members, func(member world.EtcdMember) bool { return member.Name == m.Name }) {
			hold(m.Name, "the machine is not in etcd's member list")
		}
	}
}
