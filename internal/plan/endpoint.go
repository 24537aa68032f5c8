package plan

import (
	"net/netip"
	"reflect"
	"slices"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// VerifyEndpoint calls the API through a balancer as a kubeconfig would, and then makes that the endpoint.
type VerifyEndpoint struct {
	header
	Endpoint world.Endpoint
	At       []netip.Addr
	// Restricted is set if the balancer may rightly turn this host away.
	Restricted bool
}

// Predict implements Step.
func (s VerifyEndpoint) Predict(*world.World) []world.Fact {
	return []world.Fact{world.EndpointMoved{Endpoint: s.Endpoint}}
}

// endpointOf is the endpoint that the spec asks for. It reports false until that one's addresses exist.
func endpointOf(cluster *spec.Cluster, w *world.World) (world.Endpoint, bool) {
	name := cluster.Kubernetes.API.Balancer
	if name == "" {
		return world.Endpoint{}, true
	}
	b := cluster.Balancers[name]
	ips, known := floatingOf(cluster, w, b)
	if have, exists := BalancerOf(cluster, w, name); exists && !have.Sole.IsValid() {
		ips = append(ips, have.Address)
	} else if !exists && b.Provider != "" {
		known = false
	}
	if !known {
		return world.Endpoint{}, false
	}
	e := world.Endpoint{Balancer: name, Host: b.Hostname(), Port: b.Listeners[b.APIListener()].Port, Names: keys(b.Names)}
	for _, ip := range ips {
		if e.Names = append(e.Names, ip.String()); e.Host == "" {
			e.Host = ip.String()
		}
	}
	return e, true
}

func sameEndpoint(a, b world.Endpoint) bool { return reflect.DeepEqual(a, b) }

// endpointNames covers the old endpoint and the new, so that both work until one has replaced the other.
func endpointNames(cluster *spec.Cluster, w *world.World) []string {
	wanted, _ := endpointOf(cluster, w)
	names := slices.Clone(wanted.Names)
	if w.Record.Value != nil {
		names = append(names, w.Record.Value.Endpoint.Names...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (t *traffic) endpoint() {
	have := t.w.Record.Value.Endpoint
	want, known := endpointOf(t.goal.Spec, t.w)
	if known && sameEndpoint(have, want) {
		return
	}
	h := Header{
		Action: Update, Kind: KindEndpoint, Name: t.goal.Spec.Name, Locks: lock(world.OfEndpoint, ""), Limit: startPatience,
		Reason: "the API is verified through balancer " + want.Balancer,
	}
	if known && want.Balancer == "" {
		h.Reason = "kubeconfigs point at a control-plane machine"
	}
	if have.URL() != want.URL() {
		h.Changes = []Change{{Path: "url", From: have.URL(), To: want.URL()}}
	}
	if have.URL() != want.URL() && have.URL() != "" {
		h.Reason += "; kubeconfigs must be fetched again, with atoll kubeconfig"
	} else if have.URL() == "" {
		h.Reason += "; kubeconfigs that point at a machine go on working, and must be fetched again to use it"
	}
	if known && want.Balancer == "" {
		h.Intent = []world.Fact{world.EndpointMoved{}}
		t.run(Note{describe(h)})
		return
	}
	at := t.entrancesOf(want.Balancer)
	if !known || !at.complete || !t.leadsToAPI(want) || t.waiting[want.Balancer] || !t.certified() || !t.resolves(want.Host) {
		t.await(KindEndpoint, h.Name, "it moves once the balancer, its name and the API's certificates are in place")
		return
	}
	b := t.goal.Spec.Balancers[want.Balancer]
	restricted := b.Private || len(ListenerOf(t.goal.Spec, "", b.Listeners[b.APIListener()]).Allow) > 0 ||
		slices.ContainsFunc(b.Pools, func(pool string) bool { return t.goal.Spec.Pools[pool].Private() })
	t.run(VerifyEndpoint{header: describe(h), Endpoint: want, At: at.live, Restricted: restricted})
}

// leadsToAPI reports whether an endpoint's balancer has a backend on its port, which lets it in.
func (t *traffic) leadsToAPI(e world.Endpoint) bool {
	have, atCloud := BalancerOf(t.goal.Spec, t.w, e.Balancer)
	listeners := have.Listeners
	for _, m := range t.hosts {
		for _, front := range m.traffic().Fronts {
			if front.Balancer == e.Balancer && !atCloud {
				listeners = front.Listeners
			}
		}
	}
	return slices.ContainsFunc(listeners, func(l world.Listener) bool {
		return l.Port == e.Port && l.Protocol == spec.TCP && slices.ContainsFunc(l.Backends, func(b world.Backend) bool {
			m := t.machines[b.Name]
			return m != nil && m.running() && (!atCloud || len(m.traffic().Openings) > 0)
		})
	})
}

// certified reports whether every API server that stays has the certificate that it should.
func (t *traffic) certified() bool {
	return t.w.API.Is == world.Present && first(sorted(t.controlPlanes), func(m *machine) bool {
		return !m.at(world.Leaving) && !m.at(world.Joining) && !m.dead() && !m.current && (m.old == "" || !m.restarts)
	}) == nil
}

// resolves reports whether a host needs no record of Atoll's, or has one.
func (t *traffic) resolves(host string) bool {
	return len(sharers(t.goal.Spec, host)) == 0 || len(t.w.Zones[t.goal.Spec.ZoneOf(host)].Value[host].Addresses) > 0
}
