package spec

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// Overlay is what the controller adds to a spec. The record keeps it, so that every writer plans for the same cluster.
type Overlay struct {
	// Counts is by autoscaled pool, and Spare lists the machines that a lower count is to be met with.
	Counts map[string]int `json:"counts,omitempty"`
	Spare  []string       `json:"spare,omitempty"`
	// Services is by key, which begins with ServicePrefix.
	Services map[string]Exposure `json:"services,omitempty"`
}

// ServicePrefix begins the name of each balancer, listener and address that is a Service's. No spec can have such a name.
const ServicePrefix = "svc_"

// IsServices reports whether a balancer, listener or address is a Service's.
func IsServices(name string) bool { return strings.HasPrefix(name, ServicePrefix) }

// Exposure is one Service as a balancer, or as listeners on a shared one.
type Exposure struct {
	Class
	Custom Custom `json:"custom,omitzero"`
	// Floating lists addresses to borrow. Keep asks for one that outlives the Service.
	Floating []netip.Addr `json:"floating,omitempty"`
	Keep     bool         `json:"keep,omitempty"`
	Names    []string     `json:"names,omitempty"`
	// Listeners name no pools, since those follow the spec.
	Listeners map[string]Listener `json:"listeners"`
}

// Custom is what only a Service's annotations can ask of a cloud's balancer.
type Custom struct {
	// Adopted is the ID of a balancer that others have made. No other is made in its place.
	Adopted string `json:"adopted,omitempty"`
	// Title is its name in the cloud, and Inside its address if it is private.
	Title  string     `json:"title,omitempty"`
	Inside netip.Addr `json:"inside,omitzero"`
}

// Tuning is what only a Service's annotations can ask of a listener. It has the fields of world.Tuning.
type Tuning struct {
	ConnectMS      int    `json:"connectMS,omitempty"`
	BackendIdleMS  int    `json:"backendIdleMS,omitempty"`
	MaxConnections int    `json:"maxConnections,omitempty"`
	EveryS         int    `json:"everyS,omitempty"`
	TimeoutS       int    `json:"timeoutS,omitempty"`
	Rise           int    `json:"rise,omitempty"`
	Fall           int    `json:"fall,omitempty"`
	Method         string `json:"method,omitempty"`
	Host           string `json:"host,omitempty"`
	Version        string `json:"version,omitempty"`
	Codes          string `json:"codes,omitempty"`
}

// Addresses lists those of a Service's balancer by name.
func (e Exposure) Addresses(key string) map[string]Address {
	addresses := map[string]Address{}
	for _, ip := range e.Floating {
		addresses[key+"_"+strings.NewReplacer(".", "-", ":", "-").Replace(ip.String())] = Address{Provider: e.Provider, IP: ip}
	}
	if e.Keep && len(e.Floating) == 0 {
		addresses[key] = Address{Provider: e.Provider, Keep: true}
	}
	return addresses
}

// With returns the cluster as it is to be. Where a spec has changed under an overlay, the spec wins.
func (c *Cluster) With(o Overlay) *Cluster {
	next := *c
	next.Pools, next.Balancers, next.Addresses = maps.Clone(c.Pools), copyOf(c.Balancers), copyOf(c.Addresses)
	for name, pool := range c.Pools {
		if pool.Max > 0 {
			pool.Count = min(max(o.Counts[name], pool.Count), pool.Max)
			next.Pools[name] = pool
		}
	}
	for _, key := range sortedKeys(o.Services) {
		next.expose(c, key, o.Services[key])
	}
	return &next
}

func copyOf[V any](m map[string]V) map[string]V { return maps.Collect(maps.All(m)) }

func (c *Cluster) expose(declared *Cluster, key string, e Exposure) {
	name := cmp.Or(e.Balancer, key)
	for other, b := range declared.Balancers {
		if b.RenamedFrom == name {
			name = other
		}
	}
	b, shared := c.Balancers[name]
	if !shared {
		if b = (Balancer{Provider: e.Provider, Private: e.Private, Custom: e.Custom}); !c.Providers[e.Provider].Traits().Balances {
			return
		}
	}
	pools := c.backendPools(b.Provider)
	if len(pools) == 0 {
		return
	}
	addresses := e.Addresses(key)
	for _, id := range sortedKeys(addresses) {
		if !declared.Borrows(addresses[id].IP) {
			c.Addresses[id], b.Addresses = addresses[id], append(slices.Clip(b.Addresses), id)
		}
	}
	b.Listeners, b.Names = copyOf(b.Listeners), copyOf(b.Names)
	for id, l := range e.Listeners {
		if l.To.Pools = pools; !shared || declared.PortTaken(name, l) == "" {
			b.Listeners[id] = l
		}
	}
	for _, domain := range e.Names {
		if zone := c.ZoneOf(domain); zone != "" && !slices.Contains(declared.NamesIn(zone), domain) {
			b.Names[domain] = Name{}
		}
	}
	c.Balancers[name] = b
}

// Borrows reports whether one of the addresses has an IP.
func (c *Cluster) Borrows(ip netip.Addr) bool {
	for _, address := range c.Addresses {
		if ip.IsValid() && address.IP == ip {
			return true
		}
	}
	return false
}

// PortTaken says why a balancer cannot have one more listener, or returns "".
func (c *Cluster) PortTaken(balancer string, l Listener) string {
	b := c.Balancers[balancer]
	for _, name := range sortedKeys(c.Balancers) {
		other := c.Balancers[name]
		beside := len(b.Addresses)+len(other.Addresses) == 0 && slices.ContainsFunc(other.Pools, func(pool string) bool { return slices.Contains(b.Pools, pool) })
		for id, has := range other.Listeners {
			if (name == balancer || beside) && has.Port == l.Port && has.Protocol == l.Protocol {
				return fmt.Sprintf("the listener %s of balancer %s has it", id, name)
			}
		}
	}
	if wrong := c.machinePortFault(b, l); wrong != nil && len(b.Pools) > 0 {
		return wrong.cause
	}
	return ""
}

// NameFault says why a balancer cannot have a DNS name, or returns "".
func (c *Cluster) NameFault(name string) string {
	switch zone := c.ZoneOf(name); {
	case domainFault("name", name, strings.TrimPrefix(name, "*.")) != nil:
		return "it is not a valid name"
	case zone == "":
		return "no zone under dns in the spec holds it"
	case slices.Contains(c.NamesIn(zone), name):
		return "a balancer of the spec has it"
	}
	return ""
}
