package simulation

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/atoll-project/atoll/internal/spec"
)

const zoneName = "sim.example"

func workerPool(c *spec.Cluster) string {
	if _, exists := c.Pools["web"]; exists {
		return "web"
	}
	return "apps"
}

// editTraffic is the edits of balancers, addresses, names and static hosts.
func editTraffic(c *spec.Cluster, e event) {
	name, b := "www", spec.Balancer{}
	for existing, settings := range c.Balancers {
		name, b = existing, settings
	}
	switch e.Kind {
	case "balancer":
		c.Pools["edge"] = spec.Pool{Provider: "a", Role: spec.BalancerRole, Count: 2, Size: "small", Image: "debian-12", Zones: []string{"x"}, Rollout: spec.DefaultRollout()}
		b = pick(e.N, spec.Balancer{Pools: []string{"edge"}}, spec.Balancer{Provider: "a"}, spec.Balancer{Pools: []string{"control"}}, spec.Balancer{Pools: []string{workerPool(c)}})
		if b.Provider != "" || b.Pools[0] != "edge" {
			delete(c.Pools, "edge")
		}
		name, b.Names, c.Addresses = pick(e.N/8, "www", "www", "other"), map[string]spec.Name{"www." + zoneName: {}}, nil
		if e.N/4%2 == 0 {
			b.Addresses, c.Addresses = []string{"ip"}, map[string]spec.Address{"ip": {Provider: "a"}}
		}
	case "no balancer":
		delete(c.Pools, "edge")
		c.Balancers, c.Addresses, c.Kubernetes.API.Balancer = nil, nil, ""
		return
	case "edge":
		if pool, exists := c.Pools["edge"]; exists {
			pool.Size, pool.Count = pick(e.N, "small", "large"), pick(e.N/2, 2, 1, 3)
			c.Pools["edge"] = pool
		}
	case "name":
		b.Names = map[string]spec.Name{pick(e.N, "shop."+zoneName, "www."+zoneName, "shop."+zoneName, foreignName): {}}
		zone := c.DNS[zoneName]
		zone.TTL.Duration = pick(e.N/4, time.Minute, 10*time.Second, time.Hour)
		c.DNS[zoneName] = zone
	case "address":
		if len(b.Addresses) > 0 {
			borrowed := netip.AddrFrom4([4]byte{203, 0, 113, byte(1 + e.N/4%2)})
			address := pick(e.N, spec.Address{RenamedFrom: b.Addresses[0]}, spec.Address{IP: borrowed}, spec.Address{Keep: true}, spec.Address{})
			address.Provider, b.Addresses = "a", []string{fmt.Sprint("ip-", e.N)}
			c.Addresses = map[string]spec.Address{b.Addresses[0]: address}
		}
	case "endpoint":
		c.Kubernetes.API.Balancer = pick(e.N, name, name, "")
	case "hosts":
		pool := spec.Pool{Provider: rackSite, Role: spec.Worker, Zones: []string{"x"}, Rollout: spec.DefaultRollout(), Hosts: map[string]spec.Host{}}
		for i := range 3 {
			if e.N>>i&1 == 1 {
				pool.Hosts[fmt.Sprint("host-", i)] = spec.Host{Address: netip.AddrFrom4([4]byte{198, 51, 100, byte(1 + i)}), Port: 22}
			}
		}
		delete(c.Pools, "rack")
		delete(c.Pools, "shelf")
		if pool.Count = len(pool.Hosts); pool.Count > 0 {
			c.Pools[pick(e.N/8, "rack", "rack", "shelf")] = pool
		}
	}
	if b.Provider == "" && len(b.Pools) == 0 {
		return
	}
	if len(b.Pools) > 0 && (b.Pools[0] == "web" || b.Pools[0] == "apps") {
		b.Pools = []string{workerPool(c)}
	}
	listener := func(port int, to spec.Backends) spec.Listener {
		return spec.Listener{Port: port, To: to, Protocol: spec.TCP, Algorithm: "round-robin"}
	}
	b.Listeners = map[string]spec.Listener{"api": listener(6443, spec.Backends{}), "http": listener(80, spec.Backends{Pools: []string{workerPool(c)}, Port: 30080})}
	if c.Balancers = map[string]spec.Balancer{name: b}; c.Kubernetes.API.Balancer != "" {
		c.Kubernetes.API.Balancer = name
	}
}
