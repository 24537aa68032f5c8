package plan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// PutAddress allocates or borrows a floating address or, if it has an ID, changes its tags.
type PutAddress struct {
	header
	Address    world.Address
	NetworkID  string
	IPv6       bool
	translated bool
}

// Predict implements Step.
func (s PutAddress) Predict(*world.World) []world.Fact {
	s.Address.ID = cmp.Or(s.Address.ID, world.PendingID+s.Address.Name)
	s.Address.IP = cmp.Or(s.Address.IP, world.PendingAddress("address "+s.Address.Name, s.IPv6))
	if s.translated {
		s.Address.Inside = cmp.Or(s.Address.Inside, world.PendingAddress("inside "+s.Address.Name, false))
	}
	return []world.Fact{world.AddressSeen{Address: s.Address}}
}

// RemoveAddress deletes an address, or gives it back if it is kept or borrowed.
type RemoveAddress struct {
	header
	Address world.Address
}

// Predict implements Step.
func (s RemoveAddress) Predict(*world.World) []world.Fact {
	return []world.Fact{world.AddressGone{Site: s.Address.Owner.Site, ID: s.Address.ID}}
}

func keys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// AddressOf finds what stands for an address of the spec.
func AddressOf(cluster *spec.Cluster, w *world.World, name string) (world.Address, bool) {
	wanted := cluster.Addresses[name]
	if cluster.Providers[wanted.Provider].Static != nil {
		return world.Address{Name: name, IP: wanted.IP, Borrowed: true}, true
	}
	site := w.Sites[wanted.Provider]
	if site == nil {
		return world.Address{}, false
	}
	for _, called := range []string{name, wanted.RenamedFrom} {
		for _, a := range site.Addresses {
			allocated := !wanted.IP.IsValid() && a.Name == called && !a.Borrowed && a.IP.Is6() == wanted.IPv6() && a.Global == wanted.Global && !cluster.Borrows(a.IP)
			if allocated || a.IP == wanted.IP {
				return a, true
			}
		}
	}
	return world.Address{}, false
}

// floatingOf lists the IPs of a balancer's addresses, and reports whether all exist.
func floatingOf(cluster *spec.Cluster, w *world.World, b spec.Balancer) (ips []netip.Addr, all bool) {
	for _, name := range b.Addresses {
		if address, exists := AddressOf(cluster, w, name); exists {
			ips = append(ips, address.IP)
		}
	}
	return sortedIPs(ips), len(ips) == len(b.Addresses)
}

func sortedIPs(ips []netip.Addr) []netip.Addr {
	return slices.Compact(slices.SortedFunc(slices.Values(ips), netip.Addr.Compare))
}

func (t *traffic) addresses() {
	wanted := map[string]bool{}
	for _, name := range keys(t.goal.Spec.Addresses) {
		settings := t.goal.Spec.Addresses[name]
		have, exists := AddressOf(t.goal.Spec, t.w, name)
		wanted[settings.Provider+have.ID] = true
		if !t.static(settings.Provider) && !t.awaitsAdoption(name) {
			t.putAddress(name, settings, have, exists)
		}
	}
	for _, site := range keys(t.goal.Spec.Providers) {
		for _, a := range t.w.Sites[site].Addresses {
			switch {
			// One that is kept stays the cluster's, so that its name gets it back.
			case wanted[site+a.ID] || (a.Keep && !a.Borrowed && t.used[site]):
			case t.inUse(a.IP):
				t.await(KindAddress, a.Name, "it is to go once no name or balancer has it")
			default:
				t.removeAddress(a, "it is gone from the spec", append(t.trafficWitnesses(), lock(world.OfSite, site)...))
			}
		}
	}
}

func (t *traffic) putAddress(name string, settings spec.Address, have world.Address, exists bool) {
	network, ready := t.network(settings.Provider)
	want := world.Address{
		ID: have.ID, Owner: t.owner(settings.Provider), Name: name, IP: cmp.Or(have.IP, settings.IP), Keep: settings.Keep, Borrowed: settings.IP.IsValid(),
		Global: have.Global || settings.Global, Target: have.Target, Inside: have.Inside, Holders: have.Holders,
	}
	translated := t.goal.Spec.Providers[settings.Provider].Traits().Translates
	if translated {
		have.Holders, want.Holders = t.holders(name, want)
	}
	h := Header{Action: Update, Kind: KindAddress, Name: name, Changes: diffMaps("", addressFields(have), addressFields(want)), Locks: lock(world.OfAddress, name), Limit: cloudLimit}
	switch {
	case !ready:
		return
	case !exists && want.Borrowed:
		h.Action, h.Reason, h.Changes = Create, settings.IP.String()+" is borrowed, and never deleted", nil
	case !exists:
		h.Action, h.Reason, h.Changes = Create, "it is allocated at "+settings.Provider, nil
	case len(h.Changes) > 0:
		h.Reason, h.Locks = "its settings have changed, and its IP stays", slices.Compact(append(h.Locks, lock(world.OfAddress, have.Name)...))
	case have.Outdated != "":
		h.Reason = have.Outdated
	case !slices.Equal(have.Holders, want.Holders):
		h.Reason, h.Variant = "the cloud is told which machines may answer for it", nodedoc.Digest(want.Holders...)
	default:
		return
	}
	t.run(PutAddress{header: describe(h), Address: want, NetworkID: network.ID, IPv6: settings.IPv6(), translated: translated})
}

// awaitsAdoption reports whether an address is to come with a balancer that others have made.
func (t *traffic) awaitsAdoption(address string) bool {
	for name, b := range t.goal.Spec.Balancers {
		if b.Custom.Adopted != "" && slices.Contains(b.Addresses, address) {
			have, _ := BalancerOf(t.goal.Spec, t.w, name)
			return have.ID != b.Custom.Adopted
		}
	}
	return false
}

func addressFields(a world.Address) map[string]string {
	return map[string]string{"name": a.Name, "keep": strconv.FormatBool(a.Keep), "borrowed": strconv.FormatBool(a.Borrowed)}
}

func (t *traffic) inUse(ip netip.Addr) bool {
	return t.unsure || t.advertised(ip) || slices.Contains(t.pinned.Names, ip.String()) || t.atCloud(ip) ||
		slices.ContainsFunc(t.hosts, func(m *machine) bool { return m.traffic().Binds(ip) })
}

func (r *round) removeAddress(a world.Address, reason string, witnesses []world.Subject) {
	h := Header{
		Action: Delete, Kind: KindAddress, Name: a.Name, Reason: reason, Destructive: true, Variant: a.ID,
		Locks: lock(world.OfAddress, a.Name), Recheck: witnesses, Limit: cloudLimit,
	}
	if a.Keep || a.Borrowed {
		h.Action, h.Destructive, h.Reason = Update, false, a.IP.String()+" is given back and not deleted, since "+reason
	}
	r.run(RemoveAddress{header: describe(h), Address: a})
}
