package plan

import (
	"cmp"
	"slices"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// membership makes one change at a time to a born cluster's control plane. The
// order is: remove orphan members, repair, finish what was begun, roll out and scale, change in place.
func (r *round) membership() {
	machines := slices.DeleteFunc(sorted(r.controlPlanes), func(m *machine) bool { return !m.listed })
	for _, m := range machines {
		r.removing[m.Name] = m.gone() != "" || m.at(world.Leaving)
	}
	if r.w.Etcd.Is != world.Present || r.w.Busy(world.Subject{Kind: world.OfEtcd}) || r.removeOrphanMember(machines) || r.grantVotes(machines) {
		return
	}
	if m := first(machines, func(m *machine) bool { return r.whyDoomed(m) != "" }); m != nil {
		r.remove(m, r.whyDoomed(m))
		return
	}
	if m := first(machines, func(m *machine) bool { return m.at(world.Leaving) }); m != nil {
		if m.old == "" && m.answers() && r.group(m.group()).nFresh < r.pool(m.group()).Count {
			r.keep(m)
		} else {
			r.remove(m, r.whyLeaving(m))
		}
		return
	}
	// After a rebuild several machines wait to join; the one that has begun goes first.
	joining := func(m *machine) bool { return m.at(world.Joining) && (m.old == "" || !m.Entry.Voter) }
	begun := func(m *machine) bool { _, listed := r.memberOf(m); return listed && joining(m) }
	if m := cmp.Or(first(machines, begun), first(machines, joining)); m != nil {
		r.join(m)
		return
	}
	if first(machines, func(m *machine) bool { return m.at(world.Maintenance) && m.old == "" }) == nil {
		r.resizeControlPlane(machines)
	}
}

// grantVotes lets the record follow etcd: its voters keep the record. It reports whether there was a vote to grant.
func (r *round) grantVotes(machines []*machine) bool {
	m := first(machines, func(m *machine) bool {
		member, listed := r.memberOf(m)
		return listed && !member.Learner && member.Problem == "" && !m.Entry.Voter && !m.at(world.Leaving)
	})
	if m != nil {
		r.note(m, "as a voter in etcd it also keeps the record", world.VoterSet{Name: m.Name, Voter: true})
	}
	return m != nil
}

// whyDoomed is set for a machine that adds nothing to the quorum, and so goes before its replacement comes.
func (r *round) whyDoomed(m *machine) string {
	member, listed := r.memberOf(m)
	unhealthy := !listed || member.Problem != ""
	switch p := r.pool(m.group()); {
	case m.gone() != "":
		return m.gone()
	case m.at(world.Leaving) && (!listed || m.silent()):
		return r.whyLeaving(m)
	case m.at(world.Leaving):
		return ""
	case m.at(world.Joining) && (!listed || member.Learner) && (m.old != "" || p.nFresh > p.Count):
		return r.whyLeaving(m)
	case m.lapsed() && unhealthy:
		return silence
	case !listed && (m.Entry.Voter || r.runsEtcd(m)):
		return "its member is gone from etcd"
	case listed && unhealthy && !m.settling() && !r.w.Busy(m.locks()[0]):
		return m.old
	}
	return ""
}

// resizeControlPlane adds a machine unless there is one too many, in which case it removes one.
func (r *round) resizeControlPlane(machines []*machine) {
	pools := r.pools(spec.ControlPlane)
	if len(machines) > r.goal.Spec.ControlPlaneCount() {
		var candidates []*machine
		for _, p := range pools {
			candidates = append(candidates, r.victims(p, true, 1)...)
		}
		for _, p := range pools {
			candidates = append(candidates, r.victims(p, false, min(1, p.nFresh-p.Count))...)
		}
		if len(candidates) == 0 {
			return
		}
		m := cmp.Or(first(candidates, func(m *machine) bool { return !m.available() }), candidates[0])
		if member, _ := r.memberOf(m); r.mayRemoveMember(member, m) {
			r.remove(m, r.whyLeaving(m))
		}
		return
	}
	if short := slices.IndexFunc(pools, func(p pool) bool { return p.nFresh < p.Count }); short >= 0 {
		// A host cannot be added beside itself, so there the old member goes first.
		m := first(machines, r.inTheWay)
		if r.grow(pools[short], 1); m != nil && len(r.vacant(pools[short])) == 0 && len(machines) == r.goal.Spec.ControlPlaneCount() {
			if member, _ := r.memberOf(m); len(machines) >= 3 && r.mayRemoveMember(member, m) {
				r.remove(m, m.old)
			}
		}
		return
	}
	next := first(machines, func(m *machine) bool { return m.serving() && (m.wantsTurn() || r.lags(m.Version)) })
	if next != nil && r.inMaintenance == 0 && r.mayDisrupt(next) && (!r.lags(next.Version) || r.backUp()) {
		r.maintain(next)
	}
}
