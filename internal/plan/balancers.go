package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// PutBalancer creates a cloud's balancer or, if it has an ID, changes it.
type PutBalancer struct {
	header
	Balancer  world.Balancer
	NetworkID string
}

// Predict implements Step.
func (s PutBalancer) Predict(*world.World) []world.Fact {
	b := s.Balancer
	if b.Fault, b.Outdated = "", ""; b.ID == "" {
		b.ID, b.Address = world.PendingID+b.Name, world.PendingAddress("balancer "+b.Name, false)
		b.Sources = []netip.Prefix{netip.PrefixFrom(b.Address, 32)}
	} else if b.Broken && (b.Private || b.Sole.IsValid()) {
		b.Address = world.PendingAddress("successor of "+b.Name, false)
	}
	b.Broken = false
	return []world.Fact{world.BalancerSeen{Balancer: b}}
}

// DeleteBalancer removes a cloud's balancer. Its floating addresses stay.
type DeleteBalancer struct {
	header
	Balancer world.Balancer
}

// Predict implements Step.
func (s DeleteBalancer) Predict(*world.World) []world.Fact {
	return []world.Fact{world.BalancerGone{Site: s.Balancer.Owner.Site, ID: s.Balancer.ID}}
}

// BalancerOf finds the cloud's balancer that stands for one of the spec.
func BalancerOf(cluster *spec.Cluster, w *world.World, name string) (world.Balancer, bool) {
	wanted := cluster.Balancers[name]
	if site := w.Sites[wanted.Provider]; site != nil && len(site.Balancers) > 0 {
		// What a cloud cannot change in a balancer makes it another one.
		has := cluster.Providers[wanted.Provider].Traits()
		sole, known := soleOf(cluster, w, wanted)
		if i := slices.IndexFunc(site.Balancers, func(b world.Balancer) bool { return b.Name == name && b.ID == wanted.Custom.Adopted }); i >= 0 {
			return site.Balancers[i], true
		}
		for _, called := range []string{name, wanted.RenamedFrom} {
			if i := slices.IndexFunc(site.Balancers, func(b world.Balancer) bool {
				return b.Name == called && known && b.Sole == sole && (b.Private == wanted.Private || (!has.RigidBalancers && !has.Translates))
			}); i >= 0 {
				return site.Balancers[i], true
			}
		}
	}
	return world.Balancer{}, false
}

// soleOf is the address that a balancer is made for, if it can have only one. It reports false until that exists.
func soleOf(cluster *spec.Cluster, w *world.World, b spec.Balancer) (netip.Addr, bool) {
	if len(b.Addresses) == 0 || !cluster.Providers[b.Provider].Traits().Translates {
		return netip.Addr{}, true
	}
	address, exists := AddressOf(cluster, w, b.Addresses[0])
	return address.IP, exists
}

func (r *round) allCloudBalancers() (all []world.Balancer) {
	for _, site := range keys(r.w.Sites) {
		all = append(all, r.w.Sites[site].Balancers...)
	}
	return all
}

// atCloud reports whether a cloud's balancer has a floating address, or may be getting it.
func (t *traffic) atCloud(ip netip.Addr) bool {
	name, _ := t.userOf(ip)
	return t.w.Busy(world.Subject{Kind: world.OfBalancer, Name: name}) ||
		slices.ContainsFunc(t.allCloudBalancers(), func(b world.Balancer) bool { return slices.Contains(b.Floating, ip) })
}

// userOf returns the balancer that the spec gives a floating address to.
func (t *traffic) userOf(ip netip.Addr) (string, bool) {
	for name, b := range t.goal.Spec.Balancers {
		if ips, _ := floatingOf(t.goal.Spec, t.w, b); slices.Contains(ips, ip) {
			return name, true
		}
	}
	return "", false
}

func (t *traffic) cloudBalancers() {
	wanted := map[string]bool{}
	for _, name := range keys(t.goal.Spec.Balancers) {
		if b := t.goal.Spec.Balancers[name]; b.Provider != "" {
			have, exists := BalancerOf(t.goal.Spec, t.w, name)
			wanted[b.Provider+have.ID] = true
			t.cloudBalancer(name, b, have, exists)
		}
	}
	for _, have := range t.allCloudBalancers() {
		if wanted[have.Owner.Site+have.ID] {
			continue
		}
		want := have
		want.Floating = slices.DeleteFunc(slices.Clone(have.Floating), t.cloudMayDrop)
		if len(want.Floating) == 0 && !t.passesOn(have) && !t.advertised(have.Address) && !slices.Contains(t.pinned.Names, have.Address.String()) {
			t.deleteBalancer(have, "it is gone from the spec", append(t.trafficWitnesses(), t.allSites()...))
			continue
		}
		want.Listeners = t.lingering(have.Name, have.Listeners, t.fromCloud(have))
		t.putBalancer(have, want, lingers)
		t.await(KindBalancer, have.Name, "it is to go once no name or kubeconfig leads to it")
	}
}

func (t *traffic) cloudBalancer(name string, b spec.Balancer, have world.Balancer, exists bool) {
	floating, allocated := floatingOf(t.goal.Spec, t.w, b)
	if b.Custom.Adopted != "" && !exists {
		return
	}
	if _, ready := t.network(b.Provider); !ready || !allocated || (!exists && t.founding(b.Provider)) {
		t.await(KindBalancer, name, "it waits for its network, addresses and machines")
		return
	}
	want := have
	want.Owner, want.Name, want.Private, want.Floating = t.owner(b.Provider), name, b.Private, nil
	want.Listeners = t.listeners(b, exists && have.Name == t.pinned.Balancer, have.Listeners, t.fromCloud(have))
	want.Sole, _ = soleOf(t.goal.Spec, t.w, b)
	want.Title, want.Inside = b.Custom.Title, b.Custom.Inside
	want.Packets = packetBalancer(t.goal.Spec, t.w, name)
	for _, ip := range sortedIPs(slices.Concat(floating, have.Floating)) {
		switch had, wants := slices.Contains(have.Floating, ip), slices.Contains(floating, ip); {
		case had && !wants && t.cloudMayDrop(ip):
		case had || (!t.unsure && !t.atCloud(ip) && len(t.sharing(ip)) == 0 && !t.inRoutedUse(ip)):
			want.Floating = append(want.Floating, ip)
		case t.inRoutedUse(ip) && !t.atCloud(ip) && exists && t.complete(b, want.Listeners):
			want.Floating = append(want.Floating, ip)
		default:
			t.await(KindBalancer, name, "it waits for "+ip.String()+" to be given up")
		}
	}
	t.putBalancer(have, want, "its settings or backends have changed")
}

// complete reports whether listeners have every backend that serves, so that traffic can come to them.
func (t *traffic) complete(b spec.Balancer, listeners []world.Listener) bool {
	return !slices.ContainsFunc(listeners, func(l world.Listener) bool {
		settings, inSpec := b.Listeners[l.Name]
		return inSpec && slices.ContainsFunc(t.behind(settings), func(m *machine) bool {
			return m.Entry.Site == b.Provider && m.serving() && (!l.Has(m.Name) || len(m.traffic().Openings) == 0)
		})
	})
}

// founding reports whether a new cluster still lacks servers at a site. A balancer waits for them, to be made once.
func (t *traffic) founding(site string) bool {
	for name, pool := range t.goal.Spec.Pools {
		if pool.Provider == site && len(t.members[name]) < pool.Count && !t.w.Identity.Value.Born {
			return true
		}
	}
	return false
}

// cloudMayDrop reports whether a cloud's balancer can let go of an address that it is not to have.
func (t *traffic) cloudMayDrop(ip netip.Addr) bool {
	name, wanted := t.userOf(ip)
	if !wanted {
		return !t.advertised(ip) && !slices.Contains(t.pinned.Names, ip.String())
	}
	if t.goal.Spec.Balancers[name].Provider != "" {
		successor, exists := BalancerOf(t.goal.Spec, t.w, name)
		return exists && successor.Ready()
	}
	return slices.ContainsFunc(t.hosts, func(m *machine) bool { return m.traffic().Binds(ip) && m.listening() && !m.aside() })
}

// fromCloud takes in a machine once it serves and lets the balancer in. Before
// the cluster's birth there is no traffic to lose, so all that exist will do.
func (t *traffic) fromCloud(have world.Balancer) reach {
	return func(m *machine, l world.Listener) netip.Addr {
		member := slices.ContainsFunc(have.Listeners, func(old world.Listener) bool {
			return old.Has(m.Name) && old.BackendPort == l.BackendPort && old.Protocol == l.Protocol
		})
		open := have.ID != "" && !m.at(world.Joining) && !slices.ContainsFunc(openingsFor(have, l), func(o world.Opening) bool {
			return !slices.Contains(m.traffic().Openings, o)
		})
		// A listener that has no backend yet loses nothing by one that is not ready.
		first := !slices.ContainsFunc(have.Listeners, func(old world.Listener) bool { return clash(old, l) && len(old.Backends) > 0 })
		if m.Entry.Site == cmp.Or(have.Owner.Site, m.Entry.Site) && (member || open || first || !t.w.Identity.Value.Born) {
			return m.Server.PrivateAddress
		}
		return netip.Addr{}
	}
}

func openingsFor(b world.Balancer, l world.Listener) (openings []world.Opening) {
	for _, source := range b.Sources {
		if openings = append(openings, world.Opening{From: source, Protocol: l.Protocol, Port: l.BackendPort}); b.Packets == "" {
			openings = append(openings, world.Opening{From: source, Protocol: spec.TCP, Port: l.Check.Port})
		}
	}
	return openings
}

// openings lets in the clouds' balancers that have a machine as a backend, or are to.
func (t *traffic) openings(m *machine) (openings []world.Opening) {
	for _, b := range t.allCloudBalancers() {
		for _, l := range b.Listeners {
			if l.Has(m.Name) {
				openings = append(openings, openingsFor(b, l)...)
			}
		}
	}
	for name, b := range t.goal.Spec.Balancers {
		have, exists := BalancerOf(t.goal.Spec, t.w, name)
		for id, l := range b.Listeners {
			if exists && m.Entry.Site == b.Provider && m.isBackend(l) {
				openings = append(openings, openingsFor(have, ListenerOf(t.goal.Spec, id, l))...)
			}
		}
	}
	return sortedOpenings(openings)
}

// BalancerChanges leads from one balancer's settings to another's.
func BalancerChanges(have, want world.Balancer) []Change {
	return diffMaps("", balancerFields(have), balancerFields(want))
}

func balancerFields(b world.Balancer) map[string]string {
	fields := map[string]string{"name": b.Name, "private": strconv.FormatBool(b.Private)}
	if describeIPs(fields, "addresses", b.Floating); b.Title != "" {
		fields["title"] = b.Title
	}
	describeListeners(fields, "", b.Listeners)
	return fields
}

func (t *traffic) putBalancer(have, want world.Balancer, reason string) {
	site := want.Owner.Site
	want.Listeners = Fitted(want, t.goal.Spec.Providers[site].Traits())
	h := Header{
		Action: Update, Kind: KindBalancer, Name: want.Name, Reason: reason, Changes: BalancerChanges(have, want),
		Locks: lock(world.OfBalancer, want.Name), Limit: cloudLimit, Variant: nodedoc.Digest(fmt.Sprint(have.ID, want.BalancerSettings)),
		Interim: reason == lingers,
	}
	switch {
	case have.ID == "":
		h.Action, h.Reason, h.Changes = Create, "it is the provider "+site+"'s own", nil
	case have.Busy:
		have.Busy = false
		t.hold(Hold{
			Kind: KindBalancer, Name: want.Name, Reason: "its cloud is at work on it", Patience: cloudLimit, Watch: lock(world.OfSite, site),
			Expect: []world.Fact{world.BalancerSeen{Balancer: have}},
		})
		return
	case have.Broken:
		h.Reason, h.Destructive, h.Disruption, h.Interim = "a new one takes its place, since "+have.Fault, true, Replace, false
	case have.Fault != "":
		h.Reason = "it does not serve: " + have.Fault
	case len(h.Changes) == 0 && have.Outdated != "":
		h.Reason = have.Outdated
	case len(h.Changes) == 0:
		return
	case have.Name != want.Name:
		h.Locks = append(h.Locks, lock(world.OfBalancer, have.Name)...)
	}
	if outages := outages(have, want); len(outages) > 0 && t.goal.Spec.Providers[site].Traits().RigidBalancers {
		h.Disruption, h.Reason = Restart, h.Reason+"; the cloud cannot do that in place, so for some seconds it refuses connections on "+strings.Join(outages, " and ")
	}
	for _, l := range want.Listeners {
		h.Limit += time.Duration(len(l.Backends)) * backendLimit
	}
	if !slices.Equal(have.Floating, want.Floating) {
		h.Recheck = append(t.trafficWitnesses(), lock(world.OfSite, site)...)
	}
	if network, ready := t.network(site); ready {
		t.run(PutBalancer{header: describe(h), Balancer: want, NetworkID: network.ID})
	}
}

// outages lists the ports that a rigid balancer has to close on its way to new settings.
func outages(have, want world.Balancer) (ports []string) {
	for _, l := range want.Listeners {
		for _, old := range have.Listeners {
			soleIsRemade := len(old.Backends) == 1 && old.BackendPort == l.BackendPort && old.Check.Port != l.Check.Port
			if clash(old, l) && (old.Algorithm != l.Algorithm || old.ProxyProtocol != l.ProxyProtocol || soleIsRemade) {
				ports = append(ports, fmt.Sprint(l.Protocol, " port ", l.Port))
			}
		}
	}
	return ports
}

func (r *round) deleteBalancer(b world.Balancer, reason string, witnesses []world.Subject) {
	r.run(DeleteBalancer{Balancer: b, header: describe(Header{
		Action: Delete, Kind: KindBalancer, Name: b.Name, Reason: reason, Destructive: true, Variant: b.ID,
		Locks: lock(world.OfBalancer, b.Name), Recheck: witnesses, Limit: cloudLimit,
	})})
}
