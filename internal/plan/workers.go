package plan

import (
	"maps"
	"slices"

	"github.com/atoll-project/atoll/internal/world"
)

// workers brings each pool outside the control plane to its count and its settings. Only one pool at
// a time is disturbed, and only while the control plane is at rest.
func (r *round) workers() {
	pools := r.otherPools()
	rolling := slices.IndexFunc(pools, func(p pool) bool { return p.Count > 0 && (p.nOld+p.going+p.maintenance > 0 || r.awaitsChange(p)) })
	atRest := r.controlPlaneAtRest()
	for i, p := range pools {
		// Machines that another pool is still waiting for may be where this one's pods are to go.
		othersGrow := slices.ContainsFunc(pools, func(other pool) bool {
			return other.name != p.name && ((other.members() < other.Count && len(other.Hosts) == 0) || len(r.vacant(other)) > 0 || other.joining > 0)
		})
		turn := i == rolling && atRest
		r.resize(p, turn, !othersGrow)
		if turn && p.nFresh == p.Count && p.nOld+p.going+p.joining == 0 {
			r.changeInPlace(p)
		}
	}
}

// allowance is how far above and below its count a pool may go now. Until one
// machine with the new settings has served, only one is tried.
func (p pool) allowance(turn bool) (surge, unavailable int) {
	switch {
	case !turn || p.nOld+p.going == 0:
		return 0, 0
	case p.nFresh > p.joining:
		return p.Rollout.Surge, p.Rollout.Unavailable
	case p.Rollout.Surge > 0:
		return 1, 0
	}
	return 0, 1
}

// resize adds what a pool lacks, and removes what it can spare.
func (r *round) resize(p pool, turn, mayRemove bool) {
	surge, unavailable := p.allowance(turn)
	if len(p.Hosts) > 0 {
		// Every host that the spec adds is there already, and one that stays cannot be added beside itself.
		if surge = p.size; turn && slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(p.old))...), r.inTheWay) {
			unavailable = max(unavailable, 1)
		}
	}
	lacking := p.Count - p.nFresh - r.retire(p)
	r.grow(p, min(lacking, p.Count+surge-p.members()-p.going))
	for _, m := range r.victims(p, false, p.nFresh-p.Count) {
		if m.at(world.Joining) || (mayRemove && (!m.available() || p.nOld == 0)) {
			r.remove(m, p.whySurplus())
		}
	}
	if !mayRemove {
		return
	}
	// A machine that has never served does not yet make up for one that has.
	floor := p.Count - unavailable
	excess, spare := p.members()-p.joining-floor, p.serving-floor
	for _, m := range r.victims(p, true, excess) {
		// One that is only coming up from this run's own work may serve again by the time that it is drained.
		if m.available() || (m.settling() && m.at(world.InService)) {
			if spare--; spare < 0 {
				return
			}
		}
		r.remove(m, m.old)
	}
}

// retire goes on with a pool's machines that are dead or already leaving, and
// returns how many of the latter stay after all.
func (r *round) retire(p pool) (kept int) {
	for _, m := range sorted(r.unsettled) {
		if !m.listed || m.group() != (groupKey{p.name, p.Role}) {
			continue
		}
		switch {
		case m.gone() != "":
			r.remove(m, m.gone())
		case m.at(world.Leaving) && m.old == "" && m.answers() && p.nFresh+kept < p.Count:
			r.keep(m)
			kept++
		case m.at(world.Leaving):
			r.remove(m, r.whyLeaving(m))
		case m.at(world.Joining) && m.old != "":
			r.remove(m, m.old)
		case m.lapsed() && (p.members()-p.joining >= p.Count || r.freeSlot(0) >= r.goal.Spec.Network.Capacity()):
			r.remove(m, silence)
		}
	}
	return kept
}

func (r *round) awaitsChange(p pool) bool { return len(p.queue) > 0 || len(r.behind(p, 1)) > 0 }

// changeInPlace starts upgrades, restarts and reboots, as far as the pool can spare machines.
func (r *round) changeInPlace(p pool) {
	limit := max(1, p.Rollout.Unavailable)
	waiting, done := r.behind(p, limit), len(p.byVersion[r.hop()])
	if len(waiting) == 0 {
		waiting, done = p.queue, p.nFresh-p.maintenance-len(p.queue)
	}
	if done == 0 {
		limit = 1
	}
	for _, m := range waiting[:max(0, min(len(waiting), limit-(p.members()-p.serving)))] {
		if m.serving() {
			r.maintain(m)
		}
	}
}
