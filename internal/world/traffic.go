package world

import (
	"cmp"
	"hash/fnv"
	"net/netip"
	"slices"
	"time"
)

// Listener is one port of a balancer, with every default filled in. A cloud's
// balancer and a machine's are both made from it.
type Listener struct {
	Name     string `json:"name"`
	Port     int    `json:"port"`
	Protocol string `json:"protocol"`
	// Algorithm is round-robin, least-connections or source-ip.
	Algorithm string `json:"algorithm"`
	// ProxyProtocol is v1, v2 or empty.
	ProxyProtocol string `json:"proxyProtocol,omitempty"`
	// Allow is empty if all may connect.
	Allow       []netip.Prefix `json:"allow,omitempty"`
	Idle        time.Duration  `json:"idle"`
	Check       Check          `json:"check"`
	BackendPort int            `json:"backendPort"`
	Backends    []Backend      `json:"backends,omitempty"`
	Tuning      Tuning         `json:"tuning,omitzero"`
}

// Check says how a backend's health is found.
type Check struct {
	// Protocol is tcp, http or https, for a balancer of packets udp, or one that a Service asks of its cloud.
	Protocol string `json:"protocol"`
	Port     int    `json:"port"`
	Path     string `json:"path,omitempty"`
	// Status is 0 for any from 200 to 399.
	Status int `json:"status,omitempty"`
}

// Backend is a machine behind a listener.
type Backend struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
}

// Has reports whether a machine is among the backends.
func (l Listener) Has(machine string) bool {
	return slices.ContainsFunc(l.Backends, func(b Backend) bool { return b.Name == machine })
}

// Front is one balancer as it runs in one place.
type Front struct {
	Balancer  string       `json:"balancer"`
	Addresses []netip.Addr `json:"addresses"`
	Listeners []Listener   `json:"listeners"`
}

// ID names one of the front's listeners among all on a machine.
func (f Front) ID(l Listener) string { return f.Balancer + "." + l.Name }

// Floating is an address that a machine holds in turn with its peers.
type Floating struct {
	IP    netip.Addr   `json:"ip"`
	Peers []netip.Addr `json:"peers,omitempty"`
	// Routed is set if the cloud says who gets its traffic. The machine then has it all the time, and no peers.
	Routed bool `json:"routed,omitempty"`
}

// Translation is a floating address whose traffic arrives at a private one.
type Translation struct {
	IP     netip.Addr `json:"ip"`
	Inside netip.Addr `json:"inside"`
}

// Opening lets a range of addresses in to a port.
type Opening struct {
	From     netip.Prefix `json:"from"`
	Protocol string       `json:"protocol"`
	Port     int          `json:"port"`
}

// Compare orders openings.
func (o Opening) Compare(other Opening) int {
	return cmp.Or(o.From.Compare(other.From), cmp.Compare(o.Protocol, other.Protocol), cmp.Compare(o.Port, other.Port))
}

// Traffic is a machine's part in the balancers. It is apart from the node
// document, since it changes with other machines and must restart nothing.
type Traffic struct {
	Fronts   []Front    `json:"fronts,omitempty"`
	Floating []Floating `json:"floating,omitempty"`
	Openings []Opening  `json:"openings,omitempty"`
	// Translations leaves out the addresses that arrive as they are.
	Translations []Translation `json:"translations,omitempty"`
}

// Arriving is the address at which the machine gets the traffic of another.
func (t Traffic) Arriving(ip netip.Addr) netip.Addr {
	if i := slices.IndexFunc(t.Translations, func(tr Translation) bool { return tr.IP == ip }); i >= 0 {
		return t.Translations[i].Inside
	}
	return ip
}

// Empty reports whether the machine has no part.
func (t Traffic) Empty() bool { return len(t.Fronts)+len(t.Floating)+len(t.Openings) == 0 }

// Share returns the machine's share in a floating address, if it has one.
func (t Traffic) Share(ip netip.Addr) (Floating, bool) {
	if i := slices.IndexFunc(t.Floating, func(f Floating) bool { return f.IP == ip }); i >= 0 {
		return t.Floating[i], true
	}
	return Floating{}, false
}

// Binds reports whether some front is on an address.
func (t Traffic) Binds(ip netip.Addr) bool {
	return slices.ContainsFunc(t.Fronts, func(f Front) bool { return slices.Contains(f.Addresses, ip) })
}

// TrafficReport is what an agent says of its machine's part.
type TrafficReport struct {
	Traffic
	// Digest is that of what the agent was sent, and empty if the machine has no part.
	Digest string `json:"digest,omitempty"`
	// Problem says why the machine does not serve as it was told to.
	Problem string `json:"problem,omitempty"`
	// Held lists the floating addresses that are on the machine now.
	Held []netip.Addr `json:"held,omitempty"`
	// Up lists, by listener ID, the backends that have passed their last check.
	Up map[string][]string `json:"up,omitempty"`
}

// PendingAddress stands, in a prediction, for an address that does not exist
// yet. It is from a range that is never routed.
func PendingAddress(of string, ipv6 bool) netip.Addr {
	hash := fnv.New128()
	hash.Write([]byte(of))
	sum := [16]byte(hash.Sum(nil))
	if ipv6 {
		copy(sum[:], []byte{1, 0, 0, 0, 0, 0, 0, 0})
		return netip.AddrFrom16(sum)
	}
	return netip.AddrFrom4([4]byte{240 | sum[4]&7, sum[13], sum[14], sum[15]})
}

// Show is an address as a plan prints it.
func Show(ip netip.Addr) string {
	if first := ip.AsSlice(); len(first) > 0 && (ip.Is4() && first[0] >= 240 || ip.Is6() && first[0] == 1) {
		return PendingID
	}
	return ip.String()
}
