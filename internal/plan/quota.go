package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/atoll-project/atoll/internal/world"
)

// ledger follows what a plan takes from the clouds' quotas and gives back. Its peaks include every surge.
type ledger struct{ now, peak map[rationed]int }

type rationed struct {
	site     string
	resource world.Resource
}

type cost map[world.Resource]int

func newLedger() ledger { return ledger{map[rationed]int{}, map[rationed]int{}} }

// book takes a round's steps, which run side by side: what one frees, another cannot count on.
func (l ledger) book(w *world.World, steps []Step) {
	for _, taking := range []bool{true, false} {
		for _, step := range steps {
			site, amounts := costOf(w, step)
			for resource, amount := range amounts {
				if key := (rationed{site, resource}); (amount > 0) == taking {
					l.now[key] += amount
					l.peak[key] = max(l.peak[key], l.now[key])
				}
			}
		}
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (c cost) times(factor int) cost {
	for resource := range c {
		c[resource] *= factor
	}
	return c
}

func costOf(w *world.World, step Step) (site string, _ cost) {
	switch s := step.(type) {
	case EnsureNetwork:
		return s.Owner.Site, cost{world.Networks: 1, world.Routers: 1, world.SecurityGroups: 1}.times(oneIf(s.head.Action == Create))
	case CreateServer:
		return s.Tags.Owner.Site, serverCost(w, s.Tags.Owner.Site, s.Size, s.DiskGiB, !s.Private)
	case DeleteServer:
		site = s.Server.Tags.Owner.Site
		return site, serverCost(w, site, s.Server.Size, s.Server.VolumeGiB, s.Server.Address.IsValid()).times(-1)
	case PutAddress:
		return s.Address.Owner.Site, cost{world.Ports: 1, world.FloatingIPs: oneIf(!s.Address.Borrowed)}.times(oneIf(s.Address.ID == ""))
	case RemoveAddress:
		return s.Address.Owner.Site, cost{world.Ports: -1, world.FloatingIPs: -oneIf(!s.Address.Borrowed && !s.Address.Keep)}
	case PutBalancer:
		return s.Balancer.Owner.Site, balancerCost(s.Balancer).times(oneIf(s.Balancer.ID == ""))
	case DeleteBalancer:
		return s.Balancer.Owner.Site, balancerCost(s.Balancer).times(-1)
	}
	return "", nil
}

func serverCost(w *world.World, site, size string, volumeGiB int, public bool) cost {
	c := cost{world.Instances: 1, world.Ports: 1, world.FloatingIPs: oneIf(public), world.Volumes: oneIf(volumeGiB > 0), world.VolumeGiB: volumeGiB}
	if sizes := catalogOf(w, site).Sizes.Called(size); len(sizes) > 0 {
		c[world.Cores], c[world.MemoryMiB] = sizes[0].Cores, sizes[0].MemoryMiB
	}
	return c
}

func balancerCost(b world.Balancer) cost {
	return cost{world.LoadBalancers: 1, world.Ports: 1, world.FloatingIPs: oneIf(!b.Private && !b.Sole.IsValid())}
}

// overdrafts refuses a plan that some quota has no room for.
func (l ledger) overdrafts(w *world.World) (holds []Hold) {
	for _, site := range keys(w.Sites) {
		quotas := catalogOf(w, site).Quotas
		for _, resource := range slices.Sorted(maps.Keys(quotas)) {
			quota, key := quotas[resource], rationed{site, resource}
			if l.peak[key] == 0 || quota.Used+l.peak[key] <= quota.Limit {
				continue
			}
			remedy := "ask for less"
			if l.peak[key] > l.now[key] {
				remedy = "set rollout.surge to 0 and rollout.unavailable to 1 in the pools of workers that roll"
			}
			holds = append(holds, Hold{Kind: KindProvider, Name: site, Refusal: true, Reason: fmt.Sprintf(
				"the project has %d of its quota of %d %s, and at its peak this plan needs %d more; have the quota raised to %d, or %s",
				quota.Used, quota.Limit, resource, l.peak[key], quota.Used+l.peak[key], remedy)})
		}
	}
	return holds
}
