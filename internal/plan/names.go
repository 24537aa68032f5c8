package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// WriteName changes a DNS name's records, if they are still as they were read.
type WriteName struct {
	header
	Zone     string
	From, To world.Name
}

// Predict implements Step.
func (s WriteName) Predict(*world.World) []world.Fact {
	return []world.Fact{world.NameWritten{Zone: s.Zone, Name: s.head.Name, Records: s.To}}
}

// AwaitTTL waits until resolvers have forgotten a name's former addresses.
type AwaitTTL struct {
	header
	For       time.Duration
	addresses []netip.Addr
}

// Predict implements Step.
func (s AwaitTTL) Predict(*world.World) []world.Fact {
	return []world.Fact{world.TTLPassed{Name: s.head.Name, Addresses: s.addresses}}
}

// ownNames calls visit for each name that the cluster has in a zone.
func (r *round) ownNames(zone string, visit func(name string, records world.Name)) {
	names := r.w.Zones[zone].Value
	for _, name := range keys(names) {
		if records := names[name]; records.Owner != "" && records.Owner == r.w.Identity.Value.ClusterID {
			visit(name, records)
		}
	}
}

// anyName reports whether one of the cluster's names matches.
func (t *traffic) anyName(match func(name string, records world.Name) bool) (found bool) {
	for _, zone := range t.w.Identity.Value.Zones {
		t.ownNames(zone, func(name string, records world.Name) { found = found || match(name, records) })
	}
	return found
}

// published reports whether some resolver is known to have an address.
func (t *traffic) published(ip netip.Addr) bool {
	return t.anyName(func(_ string, records world.Name) bool {
		return slices.Contains(records.Addresses, ip) || slices.Contains(records.Withdrawn, ip)
	})
}

// zonesUnsure reports whether a zone in use could not be read, or is being written.
func (t *traffic) zonesUnsure() bool {
	return slices.ContainsFunc(t.w.Identity.Value.Zones, func(zone string) bool {
		return t.w.Zones[zone].Is != world.Present || slices.ContainsFunc(keys(t.w.Zones[zone].Value), func(name string) bool {
			return t.w.Busy(world.Subject{Kind: world.OfName, Name: name})
		})
	})
}

// advertised reports whether some resolver may have an address.
func (t *traffic) advertised(ip netip.Addr) bool { return t.zonesUnsure() || t.published(ip) }

// leavingDNS reports whether some name may still lead to an address, and is not to.
func (t *traffic) leavingDNS(ip netip.Addr) bool {
	return t.zonesUnsure() || t.anyName(func(name string, records world.Name) bool {
		return slices.Contains(records.Withdrawn, ip) || (slices.Contains(records.Addresses, ip) && !slices.Contains(t.wantedIPs[name], ip))
	})
}

// entrances sorts a balancer's addresses by what is known of them.
type entrances struct {
	// live ones are known to listen. likely ones did, and nothing says that they have stopped.
	live, likely []netip.Addr
	// complete is set once no more are to come.
	complete bool
}

func (t *traffic) entrancesOf(name string) (e entrances) {
	b := t.goal.Spec.Balancers[name]
	floating, allocated := floatingOf(t.goal.Spec, t.w, b)
	sort := func(ip netip.Addr, live, likely bool) {
		if live {
			e.live = append(e.live, ip)
		} else if likely {
			e.likely = append(e.likely, ip)
		}
	}
	// A machine that is not in service may go with no successor, so no name starts with it.
	serves := func(m *machine, ip netip.Addr) bool {
		return m.listening() && !m.at(world.Joining) && !m.at(world.Leaving) && slices.ContainsFunc(m.traffic().Fronts, func(f world.Front) bool { return f.Balancer == name && slices.Contains(f.Addresses, ip) })
	}
	expected := len(floating)
	switch have, exists := BalancerOf(t.goal.Spec, t.w, name); {
	case b.Provider != "" && len(b.Addresses) == 0:
		expected = 1
		sort(have.Address, exists && have.Ready(), exists && have.Fault == "")
	case b.Provider != "":
		for _, ip := range floating {
			attached := slices.Contains(have.Floating, ip)
			sort(ip, attached && have.Ready(), attached && have.Fault == "")
		}
	case len(b.Addresses) > 0:
		for _, ip := range floating {
			serving := slices.ContainsFunc(t.sharing(ip), func(m *machine) bool { return serves(m, ip) })
			sort(ip, serving && t.held(ip), serving || t.unsure || t.held(ip))
		}
	default:
		for _, pool := range b.Pools {
			expected += t.goal.Spec.Pools[pool].Count
		}
		for _, m := range t.in(b.Pools) {
			ip := m.Server.Reach()
			sort(ip, serves(m, ip), m.Entry.Fronts && !m.dead() && (!m.answers() || (m.listening() && m.traffic().Binds(ip))))
		}
	}
	e.complete = allocated && len(e.live) >= expected
	return e
}

// sharers lists the balancers that have a name, those with the lowest priority first.
func sharers(cluster *spec.Cluster, name string) []string {
	balancers := slices.DeleteFunc(keys(cluster.Balancers), func(b string) bool {
		settings, has := cluster.Balancers[b].Names[name]
		return !has || settings.External
	})
	slices.SortStableFunc(balancers, func(a, b string) int {
		return cmp.Compare(cluster.Balancers[a].Names[name].Priority, cluster.Balancers[b].Names[name].Priority)
	})
	return balancers
}

func (t *traffic) chooseIPs() map[string][]netip.Addr {
	wanted := map[string][]netip.Addr{}
	for _, zone := range keys(t.goal.Spec.DNS) {
		for _, name := range t.goal.Spec.NamesIn(zone) {
			wanted[name] = t.choose(name, t.w.Zones[zone].Value[name].Addresses)
		}
		t.ownNames(zone, func(name string, records world.Name) {
			if still := t.standing(name, records.Addresses); name == t.pinned.Host && len(still) > 0 {
				// It follows its own balancer, but moves to another only once that is verified.
				if !slices.Contains(sharers(t.goal.Spec, name), t.pinned.Balancer) || len(t.goal.Spec.Balancers[t.pinned.Balancer].Addresses) > 0 {
					wanted[name] = still
				}
			}
		})
	}
	return wanted
}

// choose gives a name to the healthy balancers of the lowest priority. With none it keeps what
// it has: resolvers would remember an empty answer for longer than most outages last.
func (t *traffic) choose(name string, published []netip.Addr) []netip.Addr {
	var chosen []netip.Addr
	balancers, complete, priority := sharers(t.goal.Spec, name), true, 0
	for _, b := range balancers {
		e, own := t.entrancesOf(b), t.goal.Spec.Balancers[b].Names[name].Priority
		if len(chosen) > 0 && own > priority {
			break
		}
		e.likely = slices.DeleteFunc(e.likely, func(ip netip.Addr) bool { return !slices.Contains(published, ip) })
		chosen, complete, priority = slices.Concat(chosen, e.live, e.likely), complete && e.complete, own
	}
	switch {
	case len(published) == 0 && !complete:
		return nil
	case len(chosen) == 0:
		return t.standing(name, published)
	}
	return sortedIPs(chosen)
}

// standing keeps those of a name's addresses that are still the cluster's. One of a
// machine that is on its way out stays only as the last, while a successor can come without its going.
func (t *traffic) standing(name string, ips []netip.Addr) []netip.Addr {
	ours, last := map[netip.Addr]bool{}, map[netip.Addr]bool{}
	for pool, machines := range t.members {
		makesWay := slices.ContainsFunc(sharers(t.goal.Spec, name), func(b string) bool {
			pools := t.goal.Spec.Balancers[b].Pools
			return slices.Contains(pools, pool) && len(t.in(pools)) == 0
		})
		for _, m := range machines {
			if !m.silent() && (!m.dead() || m.old == "") {
				ours[m.Server.Reach()], last[m.Server.Reach()] = !m.aside(), !makesWay
			}
		}
	}
	for _, m := range t.hosts {
		for _, f := range m.traffic().Floating {
			ours[f.IP] = true
		}
	}
	for _, address := range t.goal.Spec.Addresses {
		ours[address.IP] = true
	}
	for _, site := range t.w.Sites {
		for _, a := range site.Addresses {
			ours[a.IP] = true
		}
		for _, b := range site.Balancers {
			ours[b.Address] = true
		}
	}
	if !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return ours[ip] }) {
		ours = last
	}
	return slices.DeleteFunc(slices.Clone(ips), func(ip netip.Addr) bool { return !ours[ip] })
}

func (t *traffic) names() {
	for _, zone := range t.w.Identity.Value.Zones {
		if !t.zoneRead(zone) {
			continue
		}
		inSpec := t.goal.Spec.NamesIn(zone)
		for _, name := range inSpec {
			if why := t.whyForeign(zone, name); why != "" {
				t.stuck(KindDNS, name, "%s, or choose another name", why)
				continue
			}
			reason := "its balancer listens there"
			if len(t.wantedIPs[name]) == 0 {
				reason = "its balancer has no machine for a while"
			}
			t.name(zone, name, t.wantedIPs[name], reason)
			onPools := slices.ContainsFunc(sharers(t.goal.Spec, name), func(b string) bool { return t.goal.Spec.Balancers[b].Provider == "" })
			if len(t.wantedIPs[name]) == 0 && (!t.goal.InfrastructureOnly || !onPools) {
				t.await(KindDNS, name, "it is published once its balancer listens")
			}
		}
		t.ownNames(zone, func(name string, records world.Name) {
			// A name that has moved to a zone of its own is wanted, but not here.
			if pinned := name == t.pinned.Host && t.goal.Spec.ZoneOf(name) == zone; pinned && !slices.Contains(inSpec, name) {
				t.name(zone, name, t.wantedIPs[name], lingers)
			} else if !slices.Contains(inSpec, name) {
				t.name(zone, name, nil, "no balancer has it any more")
			}
		})
	}
}

func (r *round) zoneRead(zone string) bool {
	read := r.w.Zones[zone]
	if read.Is != world.Present {
		r.hold(Hold{Kind: KindDNS, Name: zone, Reason: read.Why(), Patience: readPatience, Watch: lock(world.OfZone, zone)})
	}
	return read.Is == world.Present
}

// name takes the next step in giving a name its addresses, or with none in removing it.
func (r *round) name(zone, name string, ips []netip.Addr, reason string) {
	have := r.w.Zones[zone].Value[name]
	want := world.Name{Owner: r.w.Identity.Value.ClusterID, Addresses: ips, TTL: r.goal.Spec.DNS[zone].TTL.Duration}
	stale := slices.DeleteFunc(slices.Clone(have.Withdrawn), func(ip netip.Addr) bool { return slices.Contains(r.w.Expired[name], ip) })
	want.Withdrawn = slices.DeleteFunc(sortedIPs(slices.Concat(stale, have.Addresses)), func(ip netip.Addr) bool { return slices.Contains(ips, ip) })
	if len(want.Withdrawn) > 0 {
		want.Linger = max(have.Linger, have.TTL)
	}
	h := Header{Action: Update, Kind: KindDNS, Name: name, Reason: reason, Locks: lock(world.OfName, name), Recheck: append(r.trafficWitnesses(), r.allSites()...)}
	before, after := map[string]string{}, map[string]string{}
	describeIPs(before, "addresses", have.Addresses)
	if describeIPs(after, "addresses", ips); len(ips) > 0 && len(have.Addresses) > 0 {
		before["ttl"], after["ttl"] = spec.Duration{Duration: have.TTL}.String(), spec.Duration{Duration: want.TTL}.String()
	}
	h.Changes, h.Variant = diffMaps("", before, after), fmt.Sprint(zone, ips, want.Withdrawn)
	if h.Interim = reason == lingers && len(ips) > 0; len(ips) == 0 {
		h.Action, want.TTL = Delete, 0
	}
	switch {
	case len(h.Changes) > 0:
		if h.Destructive = len(ips) == 0; have.Owner == "" {
			h.Action = Create
		}
		// An address that comes back must not count as forgotten by a wait that is under way.
		if slices.ContainsFunc(ips, func(ip netip.Addr) bool { return slices.Contains(have.Withdrawn, ip) }) {
			h.Locks = append(h.Locks, lock(world.OfTTL, name)...)
		}
	case len(stale) < len(have.Withdrawn) || (have.Owner != "" && len(ips)+len(stale) == 0):
		h.Reason = "resolvers have forgotten its former addresses"
	case len(stale) > 0 && !r.locked(h.Locks[0]):
		h.Reason = fmt.Sprintf("resolvers get %s to forget %s", spec.Duration{Duration: have.Linger}, showIPs(stale))
		h.Variant, h.Locks, h.Recheck, h.Limit = "wait "+h.Variant, lock(world.OfTTL, name), nil, have.Linger+time.Minute
		r.run(AwaitTTL{header: describe(h), For: have.Linger, addresses: stale})
		return
	default:
		return
	}
	if len(ips)+len(want.Withdrawn) == 0 {
		want = world.Name{}
	}
	r.run(WriteName{header: describe(h), Zone: zone, From: have, To: want})
}

// whyForeign says why the cluster cannot have a name, or returns "".
func (r *round) whyForeign(zone, name string) string {
	switch records := r.w.Zones[zone].Value[name]; {
	case records.Obstacle != "":
		return "it " + records.Obstacle + "; remove that"
	case records.Owner != "" && records.Owner != r.w.Identity.Value.ClusterID:
		return "it belongs to another cluster (ID " + records.Owner + "); remove it there"
	case records.Owner == "" && len(records.Addresses) > 0:
		return "it leads to " + showIPs(records.Addresses) + " by a record that is not this cluster's; remove that record"
	}
	return ""
}

// refuseForeignNames keeps Atoll from building a balancer for a name that it cannot have.
func (r *round) refuseForeignNames() {
	for _, zone := range keys(r.goal.Spec.DNS) {
		for _, name := range r.goal.Declared().NamesIn(zone) {
			if why := r.whyForeign(zone, name); why != "" {
				r.refusal(KindDNS, name, "%s, choose another name, or set `external: true`", why)
			}
		}
	}
}

// zonesInUse lists the zones that have a name of the cluster's, may have one, or are to.
func (r *round) zonesInUse() (zones []string) {
	for _, zone := range keys(r.goal.Spec.DNS) {
		bound := slices.Contains(r.w.Identity.Value.Zones, zone)
		used := len(r.goal.Spec.NamesIn(zone)) > 0 || (bound && r.w.Zones[zone].Is != world.Present)
		if r.ownNames(zone, func(string, world.Name) { used = true }); used {
			zones = append(zones, zone)
		}
	}
	return zones
}

// Zones lists those that may hold a name of the cluster, or are to.
func Zones(goal *Goal, w *world.World) []string {
	cluster, id := goal.Effective(w).Spec, w.Identity.Value
	return slices.DeleteFunc(keys(cluster.DNS), func(zone string) bool {
		if goal.Destroy {
			// The controller publishes Services' names, and cannot write the identity's file.
			return !slices.Contains(id.Zones, zone) && (!id.Born || !cluster.Controller.Enabled)
		}
		return !slices.Contains(id.Zones, zone) && len(cluster.NamesIn(zone)) == 0
	})
}
