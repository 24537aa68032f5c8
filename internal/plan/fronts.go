package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// SendTraffic gives a machine its part in the balancers, which drops no connection.
type SendTraffic struct {
	header
	Server   world.Server
	Document nodedoc.Traffic
	model    world.Traffic
}

// Predict implements Step.
func (s SendTraffic) Predict(w *world.World) []world.Fact {
	report := w.Machines[s.head.Name].Agent.Value
	report.Traffic = atItsBest(world.TrafficReport{Traffic: s.model, Digest: s.Document.Digest})
	return s.Outcome(report)
}

// Outcome gives the facts that follow from the machine's report.
func (s SendTraffic) Outcome(report world.Report) []world.Fact {
	return []world.Fact{
		world.AgentSeen{Machine: s.head.Name, Agent: world.Have(report)},
		world.FrontsNoted{Name: s.head.Name, Fronts: len(s.model.Fronts) > 0},
	}
}

// atItsBest is a report once every check has passed and every election is won.
func atItsBest(report world.TrafficReport) world.TrafficReport {
	report.Problem, report.Held, report.Up = "", nil, map[string][]string{}
	for _, f := range report.Floating {
		if !f.Routed {
			report.Held = append(report.Held, f.IP)
		}
	}
	for _, front := range report.Fronts {
		for _, l := range front.Listeners {
			report.Up[front.ID(l)] = []string{world.PendingID}
		}
	}
	return report
}

func (m *machine) traffic() world.TrafficReport { return m.agent.Value.Traffic }
func (m *machine) aside() bool                  { return m.Entry.Withdrawal != "" }
func (m *machine) listening() bool              { return m.answers() && m.traffic().Problem == "" }

// dead reports whether a machine is known to serve nothing just now.
func (m *machine) dead() bool {
	return m.gone() != "" || m.silent() || !m.hasServer() || m.Server.State == world.ServerStopped || (m.struck && !m.answers())
}

func (m *machine) isBackend(l spec.Listener) bool {
	return (slices.Contains(l.To.Pools, m.Entry.Pool) || (l.To.API() && m.controlPlane())) && !slices.Contains(l.Except, m.Name)
}

func (m *machine) ownAddresses() []netip.Addr {
	return sortedIPs(valid(m.Server.Address, m.Server.PrivateAddress))
}

// overMesh takes in a machine once it has served. From then on the checks decide.
func (t *traffic) overMesh(m *machine, _ world.Listener) netip.Addr {
	if m.at(world.Joining) {
		return netip.Addr{}
	}
	return t.goal.Spec.Network.MeshAddress(m.Entry.Slot)
}

func (t *traffic) fronts() {
	for _, m := range sorted(t.machines) {
		if m.listed && m.answers() && m.configured() && m.gone() == "" && m.phase != Created {
			t.sendTraffic(m, t.partOf(m))
		} else if t.balancing[m.Name] != nil && !m.dead() && m.agent.Is != world.Present {
			t.awaitAgent(m)
		}
	}
	for _, name := range keys(t.goal.Spec.Balancers) {
		floating, _ := floatingOf(t.goal.Spec, t.w, t.goal.Spec.Balancers[name])
		for _, ip := range floating {
			if sharing := t.sharing(ip); len(sharing) > 0 && !t.unsure && !t.held(ip) {
				t.hold(Hold{Kind: KindBalancer, Name: name, Reason: "no machine holds " + ip.String(), Patience: readPatience, Watch: t.trafficWitnesses()})
			}
		}
	}
}

// partOf is what a machine is to do now, on the way to what the spec asks.
func (t *traffic) partOf(m *machine) world.Traffic {
	have, part := m.traffic(), world.Traffic{Openings: t.openings(m)}
	var floating []netip.Addr
	for _, name := range keys(t.goal.Spec.Balancers) {
		b := t.goal.Spec.Balancers[name]
		if !slices.Contains(b.Pools, m.Entry.Pool) || m.aside() {
			continue
		}
		front := world.Front{Balancer: name, Addresses: m.ownAddresses()}
		if len(b.Addresses) > 0 {
			front.Addresses, _ = floatingOf(t.goal.Spec, t.w, b)
			floating = append(floating, front.Addresses...)
		}
		var old []world.Listener
		if i := slices.IndexFunc(have.Fronts, func(f world.Front) bool { return f.Balancer == name }); i >= 0 {
			old = have.Fronts[i].Listeners
		}
		if front.Listeners = t.listeners(b, name == t.pinned.Balancer, old, t.overMesh); len(front.Addresses) > 0 {
			part.Fronts = append(part.Fronts, front)
		}
	}
	for _, ip := range floating {
		if _, shares := have.Share(ip); shares || t.mayShare(m, ip) {
			part.Floating = append(part.Floating, t.shareOf(m, ip))
		} else {
			name, _ := t.userOf(ip)
			t.waiting[name] = true
			t.await(KindTraffic, m.Name, "it waits for the other machines of "+ip.String()+" to know it")
		}
	}
	t.linger(m, &part)
	part.Translations = t.translations(m, part.Fronts)
	slices.SortFunc(part.Floating, func(a, b world.Floating) int { return a.IP.Compare(b.IP) })
	return part
}

// linger adds what a machine is no longer to have, as far as traffic may still come to it.
func (t *traffic) linger(m *machine, part *world.Traffic) {
	have, wanted := m.traffic(), world.Traffic{Fronts: slices.Clone(part.Fronts)}
	for _, old := range have.Fronts {
		own := slices.IndexFunc(wanted.Fronts, func(f world.Front) bool { return f.Balancer == old.Balancer })
		var kept []netip.Addr
		for _, ip := range old.Addresses {
			_, shares := have.Share(ip)
			switch {
			case wanted.Binds(ip):
				if own < 0 && (old.Balancer == t.pinned.Balancer || t.leavingDNS(ip)) {
					kept = append(kept, ip)
				}
			case t.mustStay(m, old, ip):
				if _, added := part.Share(ip); shares && !added {
					part.Floating = append(part.Floating, t.shareOf(m, ip))
				}
				kept = append(kept, ip)
			case shares:
				// The address goes first and the listener next, so that no connection is refused between.
				kept = append(kept, ip)
			}
		}
		if len(kept) == 0 {
			continue
		}
		t.await(KindTraffic, m.Name, "it serves "+showIPs(kept)+" until no traffic is led there")
		if own >= 0 {
			part.Fronts[own].Addresses = sortedIPs(slices.Concat(part.Fronts[own].Addresses, kept))
		} else if listeners := unclashed(t.lingering(old.Balancer, old.Listeners, t.overMesh), kept, part.Fronts); len(listeners) > 0 {
			part.Fronts = append(part.Fronts, world.Front{Balancer: old.Balancer, Addresses: kept, Listeners: listeners})
		}
	}
	part.Floating = slices.DeleteFunc(part.Floating, func(f world.Floating) bool { return !part.Binds(f.IP) })
}

// unclashed drops the listeners whose port another front has on one of the addresses.
func unclashed(listeners []world.Listener, addresses []netip.Addr, fronts []world.Front) []world.Listener {
	for _, front := range fronts {
		if slices.ContainsFunc(addresses, func(ip netip.Addr) bool { return slices.Contains(front.Addresses, ip) }) {
			for _, taken := range front.Listeners {
				listeners = slices.DeleteFunc(listeners, func(l world.Listener) bool { return clash(l, taken) })
			}
		}
	}
	return listeners
}

// mustStay reports whether a machine has to go on serving an address that it is not to have.
func (t *traffic) mustStay(m *machine, old world.Front, ip netip.Addr) bool {
	pinned := old.Balancer == t.pinned.Balancer || slices.Contains(t.pinned.Names, ip.String())
	if _, shares := m.traffic().Share(ip); !shares {
		return slices.Contains(m.ownAddresses(), ip) && (t.advertised(ip) || (pinned && !m.aside()))
	}
	name, wanted := t.userOf(ip)
	_, routed := t.routed[ip]
	needed := func(successor func(*machine) bool) bool {
		if routed {
			return t.leadsTo(ip, m.Server.ID)
		}
		return t.relief(m, old, ip, successor) == nil
	}
	switch b := t.goal.Spec.Balancers[name]; {
	case !wanted:
		return (pinned || t.advertised(ip)) && (!m.aside() || needed(func(*machine) bool { return true }))
	case b.Provider != "" && !routed:
		successor, exists := BalancerOf(t.goal.Spec, t.w, name)
		return !exists || !successor.Ready()
	case slices.Contains(b.Pools, m.Entry.Pool) && len(t.in(b.Pools)) == 0:
		// The pool's rollout allows it to have no machine for a while.
		return false
	default:
		return needed(func(other *machine) bool { return slices.Contains(b.Pools, other.Entry.Pool) })
	}
}

// relief returns another machine that can take over an address, with backends wherever m has some, or nil. Outdated ones come last.
func (t *traffic) relief(m *machine, old world.Front, ip netip.Addr, may func(*machine) bool) *machine {
	others := t.sharing(ip)
	slices.SortStableFunc(others, func(a, b *machine) int { return cmp.Compare(a.old, b.old) })
	for _, other := range others {
		if other == m || other.aside() || !other.listening() || !may(other) {
			continue
		}
		lacking := blindSpot(m.traffic(), old, other.traffic(), ip)
		if lacking == "" {
			return other
		}
		report := other.agent.Value
		report.Traffic = atItsBest(report.Traffic)
		t.hold(Hold{
			Kind: KindTraffic, Name: other.Name, Reason: "waiting for a backend of " + lacking + " to pass its check, as one does from " + m.Name,
			Patience: readPatience, Watch: append(m.locks(), other.locks()...), Expect: []world.Fact{world.AgentSeen{Machine: other.Name, Agent: world.Have(report)}},
		})
	}
	return nil
}

// blindSpot names a listener that has a backend up on one machine, and none on its successor.
func blindSpot(have world.TrafficReport, old world.Front, successor world.TrafficReport, ip netip.Addr) string {
	for _, front := range successor.Fronts {
		for _, l := range front.Listeners {
			served := slices.ContainsFunc(old.Listeners, func(o world.Listener) bool {
				return clash(o, l) && slices.ContainsFunc(have.Up[old.ID(o)], l.Has)
			})
			if slices.Contains(front.Addresses, ip) && served && len(successor.Up[front.ID(l)]) == 0 {
				return front.ID(l)
			}
		}
	}
	return ""
}

// sharing lists the machines that take part in the election for an address.
func (t *traffic) sharing(ip netip.Addr) []*machine {
	return slices.DeleteFunc(slices.Clone(t.hosts), func(m *machine) bool { _, shares := m.traffic().Share(ip); return !shares })
}

func (t *traffic) held(ip netip.Addr) bool {
	return slices.ContainsFunc(t.sharing(ip), func(m *machine) bool {
		return m.listening() && (slices.Contains(m.traffic().Held, ip) || t.routed[ip].Target == m.Server.ID)
	})
}

// mayShare keeps a machine out of an election until it would hear the holder. It would otherwise elect itself too.
func (t *traffic) mayShare(m *machine, ip netip.Addr) bool {
	if _, routed := t.routed[ip]; routed {
		return true
	}
	return !t.unsure && !t.atCloud(ip) && t.admitted(m, ip) && !slices.ContainsFunc(t.sharing(ip), func(other *machine) bool {
		share, _ := other.traffic().Share(ip)
		return !slices.Contains(share.Peers, m.Server.OnLink())
	})
}

// shareOf has as peers all that take part, may do so, or are to.
func (t *traffic) shareOf(m *machine, ip netip.Addr) world.Floating {
	name, _ := t.userOf(ip)
	had, _ := m.traffic().Share(ip)
	if _, routed := t.routed[ip]; routed || had.Routed {
		return world.Floating{IP: ip, Routed: true}
	}
	others := append(t.sharing(ip), t.in(t.goal.Spec.Balancers[name].Pools)...)
	for _, other := range t.balancing {
		if other.gone() == "" && !slices.Contains(t.hosts, other) && other.Entry.Fronts && slices.Contains(had.Peers, other.Server.OnLink()) {
			others = append(others, other)
		}
	}
	var peers []netip.Addr
	for _, other := range others {
		if other != m && other.Entry.Enrolled() {
			peers = append(peers, other.Server.OnLink())
		}
	}
	return world.Floating{IP: ip, Peers: sortedIPs(peers)}
}

// sentTraffic is a machine's last part, with its document.
type sentTraffic struct {
	model    world.Traffic
	document nodedoc.Traffic
}

func (t *traffic) sendTraffic(m *machine, part world.Traffic) {
	have, fronts := m.traffic(), len(part.Fronts) > 0
	last, known := t.parts[m.Name]
	if !known || !reflect.DeepEqual(last.model, part) {
		last = sentTraffic{part, render.Traffic(t.w.Identity.Value.ClusterID, m.Machine, part)}
		t.parts[m.Name] = last
	}
	if have.Digest == last.document.Digest && m.Entry.Fronts == fronts {
		if have.Problem != "" {
			report := m.agent.Value
			report.Traffic = atItsBest(have)
			t.hold(Hold{
				Kind: KindTraffic, Name: m.Name, Reason: have.Problem, Patience: readPatience, Watch: m.locks(),
				Expect: []world.Fact{world.AgentSeen{Machine: m.Name, Agent: world.Have(report)}},
			})
		}
		return
	}
	for _, front := range part.Fronts {
		t.waiting[front.Balancer] = true
	}
	h := Header{
		Action: Update, Kind: KindTraffic, Name: m.Name, Reason: "its part in the balancers changes", Variant: last.document.Digest,
		Changes: diffMaps("", trafficFields(have.Traffic), trafficFields(part)), Locks: append(m.locks(), lock(world.OfTraffic, m.Name)...), Limit: bootPatience,
	}
	if have.Digest == "" {
		h.Reason, h.Changes = "it takes its part in the balancers", nil
	}
	if fronts {
		h.Intent = []world.Fact{world.FrontsNoted{Name: m.Name, Fronts: true}}
	}
	if len(have.Fronts)+len(part.Floating) > 0 {
		h.Recheck = t.trafficWitnesses()
	}
	t.run(SendTraffic{header: describe(h), Server: m.Server, Document: last.document, model: part})
}

func trafficFields(t world.Traffic) map[string]string {
	fields := map[string]string{}
	for _, front := range t.Fronts {
		describeIPs(fields, front.Balancer+".addresses", front.Addresses)
		describeListeners(fields, front.Balancer+".", front.Listeners)
	}
	for _, f := range t.Floating {
		if fields["shares "+world.Show(f.IP)] = "with " + spec.Counted(len(f.Peers), "peer"); f.Routed {
			fields["shares "+world.Show(f.IP)] = "as the cloud routes it"
		}
	}
	for _, o := range t.Openings {
		fields[fmt.Sprint("open ", o.Protocol, " ", o.Port)] = "to " + strings.Replace(strings.TrimSuffix(o.From.String(), "/32"), o.From.Addr().String(), world.Show(o.From.Addr()), 1)
	}
	return fields
}
