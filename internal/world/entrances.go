package world

import (
	"cmp"
	"net/netip"
	"slices"
)

// Address is a floating address in a cloud.
type Address struct {
	ID    string
	Owner Owner
	Name  string
	IP    netip.Addr
	// Keep and Borrowed both mean that the address is given back, and never deleted.
	Keep, Borrowed bool
	Global         bool
	// Target is the ID of the server or balancer that the cloud routes it to, where the cloud does that.
	Target string
	// Inside is the private address that the cloud turns IP into, where it does that. Holders is
	// sorted, and lists the machines that the cloud lets answer for it.
	Inside  netip.Addr
	Holders []string
	// Outdated says what putting it again would mend.
	Outdated string
}

// BalancerSettings is all that Atoll sets on a cloud's balancer.
type BalancerSettings struct {
	Name    string
	Private bool
	// Floating lists the addresses that lead to the balancer, beside its own.
	Floating []netip.Addr
	// Sole is the floating address that it is made for, where it can have only one. It then has no public address of its own.
	Sole      netip.Addr
	Listeners []Listener
	// Title is its name in the cloud, unless that is the usual one. Inside is the address that a private one is made with, if any.
	Title  string
	Inside netip.Addr
}

// Balancer is a cloud's own balancer.
type Balancer struct {
	ID    string
	Owner Owner
	BalancerSettings
	// Address6 is set if it has an IPv6 address of its own too.
	Address, Address6 netip.Addr
	// Sources is where backends see its connections and checks come from.
	Sources []netip.Prefix
	// Packets names its kind if it only forwards packets, as Catalog.PacketBalancer does.
	Packets string
	// Busy is set while the cloud is at work on it.
	Busy bool
	// Fault says why it does not serve. Putting it again may cure that.
	Fault string
	// Broken is set beside Fault if the cure is a new one, which takes over its public address.
	Broken bool
	// Outdated says what putting it again would mend, beyond its settings. It serves all the same.
	Outdated string
}

// Clients is where the connections come from that a balancer of packets passes on.
func Clients(private bool) []netip.Prefix {
	if private {
		return []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.168.0.0/16")}
	}
	return []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
}

// Own lists the addresses that clients reach it at, beside the floating ones.
func (b Balancer) Own() []netip.Addr {
	return slices.DeleteFunc([]netip.Addr{b.Address, b.Address6}, func(ip netip.Addr) bool { return !ip.IsValid() || b.Sole.IsValid() })
}

// Ready reports whether the cloud says that the balancer listens.
func (b Balancer) Ready() bool { return !b.Busy && b.Fault == "" }

// entrance is what addresses and balancers have in common.
type entrance interface {
	key() entranceKey
}

// entranceKey holds all of an entrance that reaches a node document.
type entranceKey struct {
	id, name string
	ip       netip.Addr
}

func (a Address) key() entranceKey  { return entranceKey{a.ID, a.Name, a.IP} }
func (b Balancer) key() entranceKey { return entranceKey{b.ID, b.Name, b.Address} }

func setEntrances[T entrance](w *World, list *[]T, next []T) {
	slices.SortFunc(next, func(a, b T) int { return cmp.Compare(a.key().id, b.key().id) })
	if !slices.EqualFunc(*list, next, func(a, b T) bool { return a.key() == b.key() }) {
		w.changeAll()
	}
	*list = next
}

// listEntrances takes a list's word for all that no step has written since it began.
func listEntrances[T entrance](w *World, kind SubjectKind, list *[]T, listed []T) {
	fresh := func(e T) bool { return w.fresh(kind, e.key().name) }
	next := slices.DeleteFunc(slices.Clone(*list), fresh)
	for _, e := range listed {
		if fresh(e) {
			next = append(next, e)
		}
	}
	setEntrances(w, list, next)
}

func replaceEntrance[T entrance](w *World, list *[]T, id string, with ...T) {
	others := slices.DeleteFunc(slices.Clone(*list), func(e T) bool { return e.key().id == id })
	setEntrances(w, list, append(others, with...))
}

// AddressSeen is an address after a step.
type AddressSeen struct{ Address Address }

func (f AddressSeen) fold(w *World) {
	replaceEntrance(w, &w.site(f.Address.Owner.Site).Addresses, f.Address.ID, f.Address)
}

// AddressGone is an address that was deleted or given back.
type AddressGone struct{ Site, ID string }

func (f AddressGone) fold(w *World) { replaceEntrance(w, &w.site(f.Site).Addresses, f.ID) }

// BalancerSeen is a cloud's balancer after a step.
type BalancerSeen struct{ Balancer Balancer }

func (f BalancerSeen) fold(w *World) {
	site := w.site(f.Balancer.Owner.Site)
	replaceEntrance(w, &site.Balancers, f.Balancer.ID, f.Balancer)
	for _, a := range site.Addresses {
		if a.Target != "" && slices.Contains(f.Balancer.Floating, a.IP) {
			a.Target = f.Balancer.ID
			AddressSeen{a}.fold(w)
		}
	}
}

// BalancerGone is a cloud's balancer that was deleted.
type BalancerGone struct{ Site, ID string }

func (f BalancerGone) fold(w *World) { replaceEntrance(w, &w.site(f.Site).Balancers, f.ID) }
