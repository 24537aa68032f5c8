package plan

import (
	"net/netip"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/world"
)

// Health is how a cluster is doing, whatever changes are pending.
type Health struct {
	// Healthy is set when every machine, etcd member and balancer, the API and cluster DNS serve.
	Healthy bool
	Phases  map[string]Phase
	// Listening lists, by balancer, the addresses that are known to serve.
	Listening map[string][]netip.Addr
}

// Assess judges a world that has been read in full.
func Assess(goal *Goal, w *world.World, now time.Time) Health {
	p := NewPlanner(goal)
	p.catchUp(w, now)
	members := w.Etcd.Value.Members
	health := Health{
		Phases: map[string]Phase{},
		Healthy: w.Record.Is == world.Present && w.API.Value.DNSReady && len(members) > 0 && len(members) == len(p.controlPlanes) &&
			!slices.ContainsFunc(members, func(m world.EtcdMember) bool { return m.Problem != "" }),
	}
	for name, m := range p.machines {
		health.Phases[name] = m.phase
		health.Healthy = health.Healthy && (m.serving() || m.phase == Departed)
	}
	r := &round{Planner: p, w: w}
	if w.Record.Is != world.Present {
		return health
	}
	if t := r.viewTraffic(); t != nil {
		health.Listening = map[string][]netip.Addr{}
		for name := range goal.Spec.Balancers {
			health.Listening[name] = sortedIPs(t.entrancesOf(name).live)
		}
		health.Healthy = health.Healthy && first(t.hosts, func(m *machine) bool { return !m.listening() }) == nil &&
			!slices.ContainsFunc(t.allCloudBalancers(), func(b world.Balancer) bool { return b.Fault != "" })
	}
	return health
}
