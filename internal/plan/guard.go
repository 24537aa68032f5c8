package plan

import (
	"slices"

	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// witnesses are what a step that disturbs a machine is judged by, and so what is read again before it.
func (r *round) witnesses(m *machine) []world.Subject {
	subjects := lock(world.OfSite, m.Entry.Site)
	if r.traffic != nil {
		subjects = append(r.allSites(), r.trafficWitnesses()...)
	}
	if r.goal.InfrastructureOnly || r.goal.Destroy {
		return subjects
	}
	subjects = append(subjects, lock(world.OfAPI, "")...)
	if m.controlPlane() {
		return append(subjects, r.controlPlaneWitnesses()...)
	}
	return append(subjects, m.locks()...)
}

func (r *round) controlPlaneWitnesses() []world.Subject {
	subjects := lock(world.OfEtcd, "")
	for _, m := range sorted(r.controlPlanes) {
		subjects = append(subjects, m.locks()...)
	}
	return subjects
}

// memberOf goes by the peer URL, since a member has no name until it has started.
func (r *round) memberOf(m *machine) (world.EtcdMember, bool) {
	url := render.EtcdPeerURL(r.goal.Spec.Network, m.Entry.Slot)
	for _, member := range r.w.Etcd.Value.Members {
		if member.PeerURL == url && (member.Name == "" || member.Name == m.Name) {
			return member, true
		}
	}
	return world.EtcdMember{}, false
}

// mayDisrupt is the guard of the control plane, for rollouts, reboots and
// scale-downs alike: everything apart from m must be known to be well. A machine
// that is itself to be replaced needs only a healthy member, or two could block each other.
func (r *round) mayDisrupt(m *machine) bool {
	own, _ := r.memberOf(m)
	voters, healthy := r.w.Etcd.Value.Others(own)
	if r.w.Etcd.Is != world.Present || r.w.API.Is != world.Present || healthy < voters {
		return false
	}
	for _, other := range r.controlPlanes {
		member, listed := r.memberOf(other)
		switch {
		case other == m || (other.at(world.Joining) && (!listed || member.Learner)):
		case r.locked(other.locks()[0]) || !listed:
			return false
		case m.at(world.Leaving) && other.serving():
			// A removal that has begun is finished first, or it and a change in place would wait for each other.
		case m.at(world.Maintenance) && other.at(world.Maintenance) && other.serving() && r.changeIsLeft(other) && byAge(m, other) < 0:
			// Of two that have both begun, the older goes on.
		case other.old == "" && (!other.serving() || !other.at(world.InService)):
			return false
		}
	}
	return true
}

// mayRemoveMember takes a nil m for a member with no machine.
func (r *round) mayRemoveMember(member world.EtcdMember, m *machine) bool {
	if !r.w.Etcd.Value.KeepsQuorumWithout(member) {
		return false
	}
	if m == nil || member.Learner || member.Problem != "" {
		return true
	}
	// Every machine must know the API server that stays, before this one goes.
	return r.mayDisrupt(m) && len(r.behindOnRoster(r.machines)) == 0 &&
		first(sorted(r.controlPlanes), func(other *machine) bool { return other != m && other.serving() }) != nil
}

// onTrial reports whether a machine has been given a change, or is about to be, and has yet to run with it.
func (r *round) onTrial(m *machine) bool {
	switch {
	case m.gone() != "" || m.silent():
		return false
	case m.at(world.Maintenance):
		return !m.running() || r.locked(m.locks()[0])
	}
	newVoter := m.at(world.Joining) && m.current && m.Entry.Voter
	return m.controlPlane() && (m.expired || ((newVoter || m.restarted) && !m.running()))
}

// mayMend is for a machine that is already ailing, where waiting for health would
// wait for ever. It asks only that a bad change cannot spread, and that etcd keeps its quorum.
func (r *round) mayMend(m *machine) bool {
	for _, other := range r.unsettled {
		waitsFor := m.at(world.InService) || (m.at(world.Joining) && other.at(world.Maintenance))
		if other != m && waitsFor && r.onTrial(other) {
			return false
		}
	}
	member, listed := r.memberOf(m)
	voters, healthy := r.w.Etcd.Value.Others(member)
	// With fewer than three members every restart is a short outage.
	return !m.controlPlane() || !listed || member.Problem != "" || voters < 2 || healthy >= (voters+1)/2+1
}

// controlPlaneAtRest reports whether the control plane has no work left, which comes before the workers'.
func (r *round) controlPlaneAtRest() bool {
	if r.w.API.Is != world.Present || !r.w.Identity.Value.Born || len(r.controlPlanes) != r.goal.Spec.ControlPlaneCount() {
		return false
	}
	return !slices.ContainsFunc(r.pools(spec.ControlPlane), func(p pool) bool {
		return p.nFresh != p.Count || p.joining+p.maintenance > 0 || r.awaitsChange(p)
	})
}

// newcomer reports whether nothing depends on a machine yet: it has never served, and etcd's quorum does not count it.
func (r *round) newcomer(m *machine) bool {
	member, listed := r.memberOf(m)
	counted := r.runsEtcd(m) && (m.Entry.Voter || (listed && !member.Learner))
	return m.at(world.Joining) && (!counted || !r.w.Identity.Value.Born || r.w.Record.Value.Rebuild.Unfinished)
}
