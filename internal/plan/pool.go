package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// shape is a hash of the settings that only a replacement can change.
func shape(pool spec.Pool) string {
	parts := []string{pool.Provider, string(pool.Role), pool.Size, pool.Image, strconv.Itoa(pool.Disk.Size.Count)}
	if pool.Private() && len(pool.Hosts) == 0 {
		parts = append(parts, "private")
	}
	if pool.Disk.Type != "" {
		parts = append(parts, "type "+pool.Disk.Type)
	}
	return nodedoc.Digest(parts...)
}

// pool is a group with what the spec wants of it.
type pool struct {
	*group
	name string
	spec.Pool
}

// pool gives a count of 0 to a group that the spec no longer has.
func (r *round) pool(key groupKey) pool {
	settings, exists := r.goal.Spec.Pools[key.pool]
	if !exists {
		settings.Rollout = spec.DefaultRollout()
	}
	if settings.Role != key.role {
		settings.Role, settings.Count, settings.Hosts = key.role, 0, nil
	}
	return pool{r.group(key), key.pool, settings}
}

// pools lists, by name, the pools of one role that are wanted or still have machines.
func (r *round) pools(role spec.Role) []pool {
	for name, settings := range r.goal.Spec.Pools {
		r.group(groupKey{name, settings.Role})
	}
	var pools []pool
	for key, g := range r.groups {
		if key.role == role && (g.size > 0 || r.goal.Spec.Pools[key.pool].Role == role) {
			pools = append(pools, r.pool(key))
		}
	}
	slices.SortFunc(pools, func(a, b pool) int { return cmp.Compare(a.name, b.name) })
	return pools
}

// otherPools lists the pools that are not the control plane's.
func (r *round) otherPools() []pool {
	return slices.Concat(r.pools(spec.Bastion), r.pools(spec.BalancerRole), r.pools(spec.Worker))
}

func (p pool) members() int { return p.nFresh + p.nOld }

// grow creates machines for a pool.
func (r *round) grow(p pool, count int) {
	// Asking again for what the cloud has just failed to run would never end.
	if _, ready := r.network(p.Provider); !ready || p.failed > 0 {
		return
	}
	reason := fmt.Sprintf("pool %s needs %s", p.name, spec.Counted(p.Count, "machine"))
	if p.nOld > 0 && p.members() >= p.Count {
		reason = "it takes the place of an outdated machine of pool " + p.name
	}
	added, hosts := map[string]int{}, r.vacant(p)
	if r.static(p.Provider) {
		count, reason = min(count, len(hosts)), "the host is in pool "+p.name+", and is claimed"
	}
	for i := range count {
		slot := r.freeSlot(r.nextSlot)
		if slot >= r.goal.Spec.Network.Capacity() {
			r.full = true
			return
		}
		zone := slices.MinFunc(p.Zones, func(a, b string) int { return len(p.fresh[a]) + added[a] - len(p.fresh[b]) - added[b] })
		name := spec.MachineName(r.goal.Spec.Name, p.name, r.w.Record.Value.Serials[p.name]+i+1)
		if r.static(p.Provider) {
			name = hosts[i]
		}
		entry := world.Entry{Pool: p.name, Role: string(p.Role), Site: p.Provider, Zone: zone, Shape: shape(p.Pool), Slot: slot, Stage: world.Joining}
		r.createServer(name, entry, reason, []world.Fact{world.Enlisted{Name: name, Entry: entry}})
		added[zone]++
		r.nextSlot = slot + 1
	}
}

// victims chooses up to count machines to remove: the unhealthy first, then from
// the fullest zone, where it takes the oldest of outdated machines and the newest of surplus ones.
func (r *round) victims(p pool, old bool, count int) []*machine {
	if count <= 0 {
		return nil
	}
	zones := p.fresh
	if old {
		zones = p.old
	}
	names := slices.Sorted(maps.Keys(zones))
	var chosen []*machine
	taken, passed := map[string]int{}, map[string]int{}
	ailing := sorted(r.unsettled)
	slices.Reverse(ailing)
	// One that has no server yet is the cheapest to do without.
	slices.SortStableFunc(ailing, func(a, b *machine) int { return cmp.Compare(min(len(a.Server.ID), 1), min(len(b.Server.ID), 1)) })
	for _, m := range ailing {
		if _, member := slices.BinarySearchFunc(zones[m.Entry.Zone], m, byAge); member && !m.available() && len(chosen) < count {
			chosen = append(chosen, m)
			taken[m.Entry.Zone]++
		}
	}
	unhealthy := len(chosen)
	for len(chosen) < count && len(names) > 0 {
		zone := slices.MaxFunc(names, func(a, b string) int { return len(zones[a]) - taken[a] - len(zones[b]) + taken[b] })
		line, i := zones[zone], passed[zone]
		if taken[zone] == len(line) {
			break
		}
		if passed[zone]++; !old {
			i = len(line) - 1 - i
		}
		if !slices.Contains(chosen[:unhealthy], line[i]) {
			chosen = append(chosen, line[i])
			taken[zone]++
		}
	}
	return chosen
}

func (p pool) whySurplus() string {
	return fmt.Sprintf("pool %s needs only %s", p.name, spec.Counted(p.Count, "machine"))
}
