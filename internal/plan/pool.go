package plan

import (
	"fmt"
	"slices"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// shape is a hash of the settings that only a replacement can change.
func shape(pool spec.Pool) string {
	return nodedoc.Digest(pool.Provider, string(pool.Role), pool.Size, pool.Image)
}

// pools gives each pool the machines that it lacks.
func (r *round) pools() {
	slot := 0
	for _, name := range r.poolNames {
		pool := r.goal.Spec.Pools[name]
		if _, ready := r.network(pool.Provider); !ready {
			continue
		}
		added := map[string]int{}
		for i := range pool.Count - r.members[name] {
			slot = r.freeSlot(slot)
			zone := r.emptiestZone(name, pool, added)
			machine := spec.MachineName(r.goal.Spec.Name, name, r.w.Record.Value.Serials[name]+i+1)
			entry := world.Entry{Pool: name, Role: string(pool.Role), Site: pool.Provider, Zone: zone, Shape: shape(pool), Slot: slot}
			reason := fmt.Sprintf("pool %s has %d of %d machines", name, r.members[name], pool.Count)
			r.createServer(machine, entry, reason, []world.Fact{world.Enlisted{Name: machine, Entry: entry}})
			added[zone]++
			slot++
		}
	}
}

func (r *round) emptiestZone(name string, pool spec.Pool, added map[string]int) string {
	count := func(zone string) int { return r.inZone[poolZone{name, zone}] + added[zone] }
	return slices.MinFunc(pool.Zones, func(a, b string) int { return count(a) - count(b) })
}
