package spec

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"time"
)

// pathSyntax leaves out all that has a meaning in HAProxy's configuration.
var pathSyntax = regexp.MustCompile(`^/[-A-Za-z0-9._~/?=&+,:@%]{0,255}$`)

// longestIdle is within the 32 bits of milliseconds that HAProxy counts in.
const longestIdle = 24 * day

func checkListeners(r *report, c *Cluster, b Balancer, balancer, root *place, taken map[portUse]*place) {
	own := map[portUse]*place{}
	for _, name := range sortedKeys(b.Listeners) {
		l, at := b.Listeners[name], balancer.at("listeners", name)
		if r.full() || !at.usable() {
			continue
		}
		r.add(at.key, at, nameFault("listener name", name))
		if at.at("protocol").usable() {
			claimPort(r, own, portUse{"", l.Protocol, l.Port}, at, "give each listener its own port")
			if len(b.Pools) > 0 {
				r.refuse(at.at("port"), c.machinePortFault(b, l))
			}
			for _, pool := range b.Pools {
				if len(b.Addresses) == 0 {
					claimPort(r, taken, portUse{pool, l.Protocol, l.Port}, at, "give one of the balancers an address, or other pools")
				}
			}
			checkOptions(r, l, at)
		}
		checkRanges(r, l.Allow, at.at("allow"))
		checkBackends(r, c, b, l, at.at("to"), root)
		if has, _ := c.traitsOf(b.Provider); has.Translates {
			checkTranslated(r, c, l, at)
		}
	}
}

func checkTranslated(r *report, c *Cluster, l Listener, at *place) {
	allow := l.Allow
	if len(allow) == 0 && l.To.API() {
		allow = c.Access.APIFrom
	}
	if len(allow) > 0 && at.at("allow").usable() && !slices.ContainsFunc(allow, func(p netip.Prefix) bool { return !p.Addr().Is6() }) {
		r.add(at.key, at, &fault{"this provider's balancer is IPv4, so no client would be allowed", "add an IPv4 range to allow"})
	}
	if l.Protocol == UDP && l.Check != nil && l.Check.Protocol == HTTPS {
		r.refuse(at.at("check", "protocol"), &fault{"this provider's balancer has no HTTPS check for UDP", "use http or tcp"})
	}
}

func claimPort(r *report, taken map[portUse]*place, use portUse, listener *place, remedy string) {
	if first := taken[use]; first != nil && first != listener {
		r.refuse(listener.at("port"), &fault{fmt.Sprintf("%s port %d is taken by %s", use.protocol, use.port, first.path()), remedy})
	} else if listener.at("port").usable() {
		taken[use] = listener
	}
}

// machinePortFault refuses the ports of the machines' own programs. SSH's and the
// API's can be shared, since the firewall diverts those connections to HAProxy.
func (c *Cluster) machinePortFault(b Balancer, l Listener) *fault {
	const ssh, mesh, api = 22, 51871, 6443
	used := l.Port == mesh
	if l.Protocol == TCP {
		used = slices.Contains([]int{871, 872, 2379, 2380, 6422, 6444, 6445, 6491, 10248, 10249, 10250, 10256, 10257, 10259}, l.Port)
		for _, name := range b.Pools {
			for _, host := range c.Pools[name].Hosts {
				used = used || (host.Port == l.Port && l.Port != ssh)
			}
			used = used || (len(b.Addresses) == 0 && (l.Port == ssh || (l.Port == api && c.Pools[name].Role == ControlPlane && !l.To.API())))
		}
	}
	if !used {
		return nil
	}
	remedy := "use another port"
	if l.Port == ssh || l.Port == api {
		remedy += ", or give the balancer an address"
	}
	return &fault{fmt.Sprintf("the balancer's machines need %s port %d themselves", l.Protocol, l.Port), remedy}
}

func checkOptions(r *report, l Listener, at *place) {
	if l.IdleTimeout.Duration > longestIdle {
		r.refuse(at.at("idleTimeout"), &fault{"the timeout is too long", fmt.Sprintf("use at most %dd", longestIdle/(24*time.Hour))})
	}
	toAPI := l.To.API() && at.at("to").usable()
	switch {
	case l.Protocol == UDP && toAPI:
		r.refuse(at.at("protocol"), &fault{"the API does not speak UDP", "use tcp"})
	case l.ProxyProtocol == "":
	case l.Protocol == UDP:
		r.refuse(at.at("proxyProtocol"), &fault{"a UDP listener sends no PROXY header", "remove it"})
	case toAPI:
		r.refuse(at.at("proxyProtocol"), &fault{"the API server does not read a PROXY header", "remove it"})
	}
	check := at.at("check")
	switch {
	case l.Check == nil || !check.at("protocol").usable():
	case l.Check.Protocol == TCP:
		for _, field := range []*place{check.at("path"), check.at("status")} {
			if field.given {
				r.refuse(field, &fault{"a TCP check has no " + field.name, "add `protocol: http`, or remove it"})
			}
		}
	case l.Check.Path != "" && !pathSyntax.MatchString(l.Check.Path):
		r.refuse(check.at("path"), &fault{quote(l.Check.Path) + " is not a plain path", "start it with /, keep it short, and percent-encode special characters"})
	}
}

func checkBackends(r *report, c *Cluster, b Balancer, l Listener, at, root *place) {
	const remedy = "use a balancer with pools, which reaches every machine over the mesh"
	_, onProvider := c.Providers[b.Provider]
	if l.To.API() {
		for _, pool := range c.Pools {
			onProvider = onProvider && (pool.Role != ControlPlane || pool.Provider != b.Provider)
		}
		if onProvider {
			r.refuse(at, &fault{"no control-plane pool is at " + quote(b.Provider) + ", and a provider's balancer reaches only its own machines", remedy})
		}
		return
	}
	for _, i := range checkReferences(r, at.at("pools"), root.at("pools"), "pool", l.To.Pools, c.Pools) {
		if pool := c.Pools[l.To.Pools[i]]; onProvider && pool.Provider != b.Provider {
			r.refuse(at.at("pools").item(i), &fault{"the pool is at " + quote(pool.Provider) + ", and a provider's balancer reaches only its own machines", remedy})
		}
	}
}
