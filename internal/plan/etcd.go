package plan

import (
	"cmp"
	"slices"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/world"
)

// AddMember lists a machine in etcd as a learner, which does not count towards the quorum.
type AddMember struct {
	header
	Server  world.Server
	PeerURL string
	// Token names the data of an earlier etcd, which is first set aside on the machine.
	Token string
}

// Predict implements Step.
func (s AddMember) Predict(w *world.World) []world.Fact {
	return withMember(w, s.PeerURL, world.EtcdMember{PeerURL: s.PeerURL, Learner: true, Problem: "it has not started"})
}

// PromoteMember makes a learner a voter, once it has caught up.
type PromoteMember struct {
	header
	Member world.EtcdMember
}

// Predict implements Step.
func (s PromoteMember) Predict(w *world.World) []world.Fact {
	s.Member.Learner = false
	return withMember(w, s.Member.PeerURL, s.Member)
}

// RemoveMember moves the leadership off a member, and removes it through another.
type RemoveMember struct {
	header
	Member world.EtcdMember
}

// Predict implements Step.
func (s RemoveMember) Predict(w *world.World) []world.Fact { return withMember(w, s.Member.PeerURL) }

// withMember puts a member, or none, in the place of the one with a peer URL.
func withMember(w *world.World, peerURL string, member ...world.EtcdMember) []world.Fact {
	others := slices.DeleteFunc(slices.Clone(w.Etcd.Value.Members), func(m world.EtcdMember) bool { return m.PeerURL == peerURL })
	return []world.Fact{world.EtcdSeen{Etcd: world.Have(world.Etcd{Members: append(others, member...)})}}
}

func (r *round) removeMember(h Header, member world.EtcdMember) {
	h.Action, h.Kind, h.Locks = Delete, KindEtcd, append(lock(world.OfEtcd, ""), h.Locks...)
	r.run(RemoveMember{header: describe(h), Member: member})
}

// removeOrphanMember reports whether etcd lists a member that has no machine.
func (r *round) removeOrphanMember(machines []*machine) bool {
	for _, member := range r.w.Etcd.Value.Members {
		if first(machines, func(m *machine) bool { own, _ := r.memberOf(m); return own == member }) != nil {
			continue
		}
		if r.mayRemoveMember(member, nil) {
			r.removeMember(Header{
				Name: cmp.Or(member.Name, member.PeerURL), Reason: "the member has no machine", Destructive: true,
				Recheck: append(r.allSites(), lock(world.OfEtcd, "")...),
			}, member)
		}
		return true
	}
	return false
}

// join takes a new control-plane machine into etcd: as a learner first, and as a voter once it runs.
func (r *round) join(m *machine) {
	h := Header{Kind: KindEtcd, Name: m.Name, Locks: append(lock(world.OfEtcd, ""), m.locks()...), Limit: startPatience}
	member, listed := r.memberOf(m)
	switch peers := r.peers(); {
	case !m.answers() || (listed && !member.Learner):
	case !listed:
		if r.mayDisrupt(m) && len(r.behindOnRoster(r.controlPlanes)) == 0 && !r.runsEtcd(m) {
			h.Action, h.Reason, h.Recheck = Create, "it joins as a learner, which cannot cost the quorum", r.controlPlaneWitnesses()
			r.run(AddMember{header: describe(h), Server: m.Server, PeerURL: render.EtcdPeerURL(r.goal.Spec.Network, m.Entry.Slot), Token: r.w.Record.Value.Rebuild.Token})
		}
	case member.Name == "" && !slices.Equal(m.Entry.EtcdPeers, peers):
		// etcd refuses to start a member whose list differs from the cluster's.
		r.note(m, "it must know the members that it joins", world.EtcdJoinedBy{Name: m.Name, Peers: peers})
	case member.Problem == "":
		if r.mayDisrupt(m) {
			h.Action, h.Reason, h.Recheck = Update, "it becomes a voter once it has caught up", r.controlPlaneWitnesses()
			r.run(PromoteMember{header: describe(h), Member: member})
		}
	case r.runsEtcd(m):
		started := world.EtcdMember{ID: member.ID, Name: m.Name, PeerURL: member.PeerURL, Learner: true}
		r.hold(Hold{
			Kind: KindEtcd, Name: m.Name, Reason: "waiting for the learner to start: " + member.Problem, Patience: startPatience,
			Watch: h.Locks, Expect: withMember(r.w, member.PeerURL, started), Routine: member.ID == 0,
		})
	}
}

func (r *round) runsEtcd(m *machine) bool {
	return m.agent.Value.Manifest[nodedoc.UnitItem(nodedoc.EtcdUnit)] != ""
}

// peers lists the control-plane machines that have a member.
func (r *round) peers() []world.EtcdPeer {
	var peers []world.EtcdPeer
	for _, m := range sorted(r.controlPlanes) {
		if _, listed := r.memberOf(m); listed {
			peers = append(peers, world.EtcdPeer{Name: m.Name, Slot: m.Entry.Slot})
		}
	}
	return peers
}

// etcdHealth holds until every member of a machine in service is healthy.
func (r *round) etcdHealth() {
	hold := Hold{Kind: KindEtcd, Name: r.goal.Spec.Name, Reason: r.w.Etcd.Why(), Patience: readPatience, Watch: lock(world.OfEtcd, "")}
	if r.w.Etcd.Is != world.Present {
		r.hold(hold)
		return
	}
	for _, m := range sorted(r.controlPlanes) {
		if member, listed := r.memberOf(m); listed && !member.Learner && member.Problem != "" {
			hold.Name, hold.Reason = m.Name, member.Problem
			r.hold(hold)
		}
	}
}
