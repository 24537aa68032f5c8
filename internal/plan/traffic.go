package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// traffic is one round's view of the way from names to backends. Each part is
// added from the back, and taken away from the front: a backend serves before a
// balancer has it, a balancer listens before a name has it, and a name is
// withdrawn and forgotten before what it led to goes.
type traffic struct {
	*round
	// members holds, by pool, the machines that exist and are not past saving.
	members map[string][]*machine
	// hosts lists the machines that are known to run a balancer, and unsure is set if others may.
	hosts  []*machine
	unsure bool
	// pinned is the endpoint that kubeconfigs have, while another is yet to be verified.
	pinned world.Endpoint
	// wantedIPs holds, by DNS name, the addresses that it should have now.
	wantedIPs map[string][]netip.Addr
	routed    map[netip.Addr]world.Address
	// waiting holds the balancers on pools with a machine that has yet to get its part.
	waiting map[string]bool
}

// viewTraffic returns nil for a cluster that has no balancer, address or name, and is to have none.
func (r *round) viewTraffic() *traffic {
	cluster, record := r.goal.Spec, r.w.Record.Value
	found := len(cluster.Balancers) + len(cluster.Addresses) + len(r.balancing) + len(r.w.Identity.Value.Zones) + record.Endpoint.Port
	for _, site := range r.w.Sites {
		found += len(site.Addresses) + len(site.Balancers)
	}
	if found == 0 || record.Rebuild.Unfinished {
		return nil
	}
	t := &traffic{round: r, members: map[string][]*machine{}, waiting: map[string]bool{}, routed: r.routedAddresses()}
	for _, m := range sorted(r.machines) {
		if m.listed && m.hasServer() && m.gone() == "" {
			t.members[m.Entry.Pool] = append(t.members[m.Entry.Pool], m)
		}
		switch {
		case r.balancing[m.Name] == nil || m.dead():
		case m.Entry.Fronts && (!m.answers() || r.w.Busy(world.Subject{Kind: world.OfTraffic, Name: m.Name})):
			t.unsure = true
		case len(m.traffic().Fronts) > 0:
			t.hosts = append(t.hosts, m)
		}
	}
	if wanted, known := endpointOf(cluster, r.w); !known || !sameEndpoint(wanted, record.Endpoint) {
		t.pinned = record.Endpoint
	}
	t.wantedIPs = t.chooseIPs()
	return t
}

func (t *traffic) decide() {
	t.addresses()
	t.cloudBalancers()
	if !t.goal.InfrastructureOnly && t.w.Identity.Value.Born {
		t.fronts()
		for _, ip := range slices.SortedFunc(maps.Keys(t.routed), netip.Addr.Compare) {
			t.route(t.routed[ip])
		}
		t.endpoint()
	}
	t.names()
}

// trafficWitnesses are what a step that takes something out of the way of traffic is judged by.
func (r *round) trafficWitnesses() (subjects []world.Subject) {
	for _, zone := range r.w.Identity.Value.Zones {
		subjects = append(subjects, lock(world.OfZone, zone)...)
	}
	for _, m := range sorted(r.balancing) {
		if m.Entry.Fronts && !r.goal.InfrastructureOnly {
			subjects = append(subjects, m.locks()...)
		}
	}
	return subjects
}

// in lists the members of some pools that are not on their way out of the balancers.
func (t *traffic) in(pools []string) (machines []*machine) {
	for _, pool := range pools {
		for _, m := range t.members[pool] {
			if !m.aside() {
				machines = append(machines, m)
			}
		}
	}
	return machines
}

func (t *traffic) behind(l spec.Listener) []*machine {
	pools := l.To.Pools
	if l.To.API() {
		pools = keys(t.members)
	}
	return slices.DeleteFunc(t.in(pools), func(m *machine) bool { return !m.isBackend(l) })
}

// reach returns the address at which a balancer is to reach a machine, or an invalid one to leave the machine out.
type reach func(m *machine, l world.Listener) netip.Addr

// listeners lists a balancer's listeners. old is what it has now, of which the one that kubeconfigs use stays.
func (t *traffic) listeners(b spec.Balancer, pinned bool, old []world.Listener, at reach) (listeners []world.Listener) {
	for _, name := range keys(b.Listeners) {
		l := ListenerOf(t.goal.Spec, name, b.Listeners[name])
		listeners = append(listeners, t.withBackends(l, b.Listeners[name], at))
	}
	for _, l := range old {
		if pinned && t.isPinned(l) && !slices.ContainsFunc(listeners, func(other world.Listener) bool { return clash(l, other) }) {
			l.Name = formerAPIListener
			listeners = append(listeners, t.withBackends(l, spec.Listener{}, at))
		}
	}
	return listeners
}

// formerAPIListener is a name that no spec can have.
const formerAPIListener = "former_api"

func (t *traffic) isPinned(l world.Listener) bool {
	return l.Port == t.pinned.Port && l.Protocol == spec.TCP && l.BackendPort == nodedoc.APIPort
}

func clash(a, b world.Listener) bool { return a.Port == b.Port && a.Protocol == b.Protocol }

func (t *traffic) withBackends(l world.Listener, to spec.Listener, at reach) world.Listener {
	l.Backends = nil
	for _, m := range t.behind(to) {
		if address := at(m, l); address.IsValid() {
			l.Backends = append(l.Backends, world.Backend{Name: m.Name, Address: address})
		}
	}
	return l
}

// lingers is the reason for tending a balancer or name that the spec no longer has.
const lingers = "it serves for as long as clients are led to it"

// lingering keeps the listeners of a balancer that is to go, with the backends that stay.
func (t *traffic) lingering(balancer string, old []world.Listener, at reach) (listeners []world.Listener) {
	for _, l := range old {
		if balancer == t.pinned.Balancer && t.isPinned(l) {
			l = t.withBackends(l, spec.Listener{}, at)
		}
		l.Backends = slices.DeleteFunc(slices.Clone(l.Backends), func(b world.Backend) bool {
			m := t.machines[b.Name]
			return m == nil || m.aside() || m.gone() != ""
		})
		listeners = append(listeners, l)
	}
	return listeners
}

// ListenerOf fills in a listener's defaults.
func ListenerOf(cluster *spec.Cluster, name string, s spec.Listener) world.Listener {
	l := world.Listener{
		Name: name, Port: s.Port, Protocol: s.Protocol, Algorithm: s.Algorithm, ProxyProtocol: s.ProxyProtocol, Allow: s.Allow,
		BackendPort: s.To.Port, Idle: 10 * time.Minute, Check: world.Check{Protocol: spec.TCP}, Tuning: world.Tuning(s.Tuning),
	}
	switch {
	case s.To.API():
		// An exec or a watch may be silent for hours.
		l.BackendPort, l.Idle, l.Check = nodedoc.APIPort, 4*time.Hour, world.Check{Protocol: spec.HTTPS, Path: "/readyz"}
		if len(l.Allow) == 0 {
			l.Allow = cluster.Access.APIFrom
		}
	case s.Protocol == spec.UDP:
		// UDP has no answer to go by, so kube-proxy speaks for a Node, and sshd for any other machine.
		l.Idle, l.Check = time.Minute, world.Check{Protocol: spec.HTTP, Port: 10256, Path: "/healthz"}
		if slices.ContainsFunc(s.To.Pools, func(pool string) bool { return !cluster.Pools[pool].Role.IsNode() }) {
			l.Check = world.Check{Protocol: spec.TCP, Port: 22}
		}
	}
	if s.Check != nil {
		if l.Check = (world.Check{Protocol: s.Check.Protocol, Port: s.Check.Port, Status: s.Check.Status}); s.Check.Protocol == spec.HTTP || s.Check.Protocol == spec.HTTPS {
			l.Check.Path = cmp.Or(s.Check.Path, "/")
		}
	}
	l.Idle, l.Check.Port = cmp.Or(s.IdleTimeout.Duration, l.Idle), cmp.Or(l.Check.Port, l.BackendPort)
	return l
}

// describeListeners adds a listener's settings and backends to those that a plan compares.
func describeListeners(into map[string]string, prefix string, listeners []world.Listener) {
	for _, l := range listeners {
		at := prefix + "listeners." + l.Name
		into[at] = fmt.Sprintf("%s %d to port %d, %s", l.Protocol, l.Port, l.BackendPort, l.Algorithm)
		into[at+".check"] = strings.TrimSuffix(fmt.Sprintf("%s :%d%s %d", l.Check.Protocol, l.Check.Port, l.Check.Path, l.Check.Status), " 0")
		into[at+".idleTimeout"] = spec.Duration{Duration: l.Idle}.String()
		if l.ProxyProtocol != "" {
			into[at+".proxyProtocol"] = l.ProxyProtocol
		}
		if l.Tuning != (world.Tuning{}) {
			into[at+".tuning"] = fmt.Sprintf("%+v", l.Tuning)
		}
		// A cloud may list them in any order.
		if len(l.Allow) > 0 {
			into[at+".allow"] = strings.Trim(fmt.Sprint(slices.Compact(slices.SortedFunc(slices.Values(l.Allow), netip.Prefix.Compare))), "[]")
		}
		for _, b := range l.Backends {
			into[at+".backends."+b.Name] = world.Show(b.Address)
		}
	}
}

func describeIPs(into map[string]string, path string, ips []netip.Addr) {
	if len(ips) > 0 {
		into[path] = showIPs(ips)
	}
}

func showIPs(ips []netip.Addr) string {
	shown := make([]string, len(ips))
	for i, ip := range ips {
		shown[i] = world.Show(ip)
	}
	return strings.Join(shown, ", ")
}
