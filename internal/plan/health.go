package plan

import (
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/world"
)

// Health is how a cluster is doing, whatever changes are pending.
type Health struct {
	// Healthy is set when every machine, etcd member, the API and cluster DNS serve.
	Healthy bool
	Phases  map[string]Phase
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
	return health
}
