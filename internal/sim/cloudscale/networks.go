package cloudscale

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/localcloud/api"
)

type network struct {
	meta
	Zone    slugRef      `json:"zone"`
	MTU     int          `json:"mtu"`
	Subnets []subnetStub `json:"subnets"`
}

type subnetStub struct {
	Href string       `json:"href"`
	UUID string       `json:"uuid"`
	CIDR netip.Prefix `json:"cidr"`
}

type subnet struct {
	meta
	CIDR    netip.Prefix `json:"cidr"`
	Network ref          `json:"network"`
	Gateway *netip.Addr  `json:"gateway_address"`
	DNS     []netip.Addr `json:"dns_servers"`
	network *network
	taken   map[netip.Addr]bool
	last    netip.Addr
}

func (s *subnet) stub() subnetStub { return subnetStub{s.Href, s.UUID, s.CIDR} }

func (s *subnet) link(address netip.Addr) api.Link {
	return api.Link{Segment: s.network.UUID, Address: netip.PrefixFrom(address, s.CIDR.Bits()), MTU: s.network.MTU}
}

// choose returns the wanted address or the next of DHCP's, which start at .101, and does not take it yet.
func (s *subnet) choose(wanted netip.Addr, avoid map[string]bool) (netip.Addr, error) {
	if wanted.IsValid() {
		if !s.CIDR.Contains(wanted) || s.taken[wanted] {
			return wanted, bad("The address %s is in use or outside the subnet %s.", wanted, s.CIDR)
		}
		return wanted, nil
	}
	start := s.CIDR.Addr().As4()
	start[3] = 101
	for range 1 << (32 - s.CIDR.Bits()) {
		if s.last = s.last.Next(); !s.CIDR.Contains(s.last.Next()) {
			s.last = netip.AddrFrom4(start)
		}
		if !s.taken[s.last] && !avoid[s.last.String()] {
			return s.last, nil
		}
	}
	return wanted, bad("The subnet %s has no free address.", s.CIDR)
}

type networkRequest struct {
	labels
	Zone       string `json:"zone"`
	MTU        int    `json:"mtu"`
	AutoSubnet *bool  `json:"auto_create_ipv4_subnet"`
}

type networkChange struct {
	labels
	MTU int `json:"mtu"`
}

type subnetChange struct {
	labels
	Gateway *netip.Addr  `json:"gateway_address"`
	DNS     []netip.Addr `json:"dns_servers"`
}

type subnetRequest struct {
	subnetChange
	CIDR    netip.Prefix `json:"cidr"`
	Network string       `json:"network"`
}

func (c *cloud) networkRoutes() {
	collection[*network, networkRequest, networkChange]{
		path: "/v1/networks", all: func(p *project) *[]*network { return &p.networks }, create: createNetwork, remove: removeNetwork,
		change: func(_ *call, n *network, req networkChange) error { n.MTU = cmp.Or(req.MTU, n.MTU); return nil },
	}.serve(c)
	collection[*subnet, subnetRequest, subnetChange]{
		path: "/v1/subnets", all: func(p *project) *[]*subnet { return &p.subnets }, create: createSubnet, change: changeSubnet, remove: removeSubnet,
	}.serve(c)
}

func createNetwork(c *call, m meta, req networkRequest) (*network, error) {
	zone, err := zoneOf(req.Zone)
	n := &network{meta: m, Zone: zone, MTU: cmp.Or(req.MTU, 9000), Subnets: []subnetStub{}}
	if n.MTU < 1280 || n.MTU > 9000 {
		err = badField("mtu", "Ensure this value is between 1280 and 9000.")
	}
	if err := cmp.Or(required("name", req.Name != ""), err); err != nil {
		return nil, err
	}
	if req.AutoSubnet == nil || *req.AutoSubnet {
		cidr := netip.PrefixFrom(netip.AddrFrom4([4]byte{172, 16, byte(rand.N(256)), 0}), 24)
		c.subnets = append(c.subnets, n.addSubnet(c.newMeta("/v1/subnets", labels{}), cidr))
	}
	return n, nil
}

func (n *network) addSubnet(m meta, cidr netip.Prefix) *subnet {
	s := &subnet{meta: m, CIDR: cidr, Network: ref{&n.meta}, network: n, taken: map[netip.Addr]bool{}, DNS: defaultResolvers()}
	n.Subnets = append(n.Subnets, s.stub())
	return s
}

// defaultResolvers stand in for the vendor's two.
func defaultResolvers() []netip.Addr {
	return []netip.Addr{netip.MustParseAddr("192.0.2.101"), netip.MustParseAddr("192.0.2.102")}
}

func createSubnet(c *call, m meta, req subnetRequest) (*subnet, error) {
	n, err := referred(c.networks, "network", req.Network)
	switch {
	case err != nil || !req.CIDR.IsValid():
		return nil, cmp.Or(err, required("cidr", false))
	case !req.CIDR.Addr().Is4() || req.CIDR.Bits() > 24 || req.CIDR.Bits() < 8 || req.CIDR != req.CIDR.Masked():
		return nil, badField("cidr", "Give an IPv4 network of at least /24.")
	case slices.ContainsFunc(n.Subnets, func(s subnetStub) bool { return s.CIDR.Overlaps(req.CIDR) }):
		return nil, bad("The network has a subnet that overlaps %s.", req.CIDR)
	}
	s := n.addSubnet(m, req.CIDR)
	return s, changeSubnet(c, s, req.subnetChange)
}

func changeSubnet(c *call, s *subnet, req subnetChange) error {
	if _, given := c.fields()["gateway_address"]; given {
		s.Gateway = req.Gateway
	}
	if _, given := c.fields()["dns_servers"]; given {
		if s.DNS = req.DNS; req.DNS == nil {
			s.DNS = defaultResolvers()
		}
	}
	return nil
}

func removeSubnet(_ *call, s *subnet) error {
	if len(s.taken) > 0 {
		return bad("There are still one or more ports in use on subnet %s.", s.UUID)
	}
	s.network.Subnets = where(s.network.Subnets, func(other subnetStub) bool { return other.UUID != s.UUID })
	return nil
}

func removeNetwork(c *call, n *network) error {
	if slices.ContainsFunc(c.subnets, func(s *subnet) bool { return s.network == n && len(s.taken) > 0 }) {
		return bad("There are still one or more ports in use on network %s.", n.UUID)
	}
	c.subnets = where(c.subnets, func(s *subnet) bool { return s.network != n })
	return nil
}

// nic is an interface of a server or a router.
type nic struct {
	UUID      string    `json:"uuid,omitempty"`
	Type      string    `json:"type"`
	Network   ref       `json:"network"`
	Addresses []address `json:"addresses"`
}

type address struct {
	Version      int         `json:"version"`
	Address      netip.Addr  `json:"address"`
	PrefixLength int         `json:"prefix_length"`
	Gateway      *netip.Addr `json:"gateway"`
	ReversePTR   *string     `json:"reverse_ptr"`
	Subnet       subnetStub  `json:"subnet"`
	// subnet is nil for a public one.
	subnet *subnet
}

func publicAddress(ip netip.Addr) address {
	a := address{Version: 4, Address: ip, PrefixLength: 24}
	if ip.Is6() {
		a.Version, a.PrefixLength = 6, 64
	}
	a.Subnet = subnetStub{UUID: fmt.Sprint("00000000-0000-4000-8000-00000000000", a.Version), CIDR: netip.PrefixFrom(ip, a.PrefixLength).Masked()}
	a.Gateway = new(a.Subnet.CIDR.Addr().Next())
	return a
}

func (s *subnet) address(ip netip.Addr) address {
	return address{Version: 4, Address: ip, PrefixLength: s.CIDR.Bits(), Gateway: s.Gateway, Subnet: s.stub(), subnet: s}
}

type addressRequest struct {
	Subnet  string     `json:"subnet"`
	Address netip.Addr `json:"address"`
}

type nicRequest struct {
	Network   string           `json:"network"`
	Addresses []addressRequest `json:"addresses"`
}

// privateNIC chooses the addresses of an interface. occupy takes them.
func (c *call) privateNIC(req nicRequest, zone slugRef) (nic, error) {
	n, err := referred(c.networks, "network", req.Network)
	if req.Network == "" && len(req.Addresses) > 0 {
		if s, exists := lookUp(c.subnets, req.Addresses[0].Subnet); exists {
			n, err = s.network, nil
		}
	}
	if err != nil {
		return nic{}, err
	}
	if n.Zone != zone {
		return nic{}, bad("The network %s is in zone %s.", n.UUID, n.Zone.Slug)
	}
	if req.Addresses == nil && len(n.Subnets) > 0 {
		req.Addresses = []addressRequest{{Subnet: n.Subnets[0].UUID}}
	}
	made := nic{Type: "private", Network: ref{&n.meta}, Addresses: []address{}}
	for _, wanted := range req.Addresses {
		s, err := referred(where(c.subnets, func(s *subnet) bool { return s.network == n }), "subnet", wanted.Subnet)
		if err != nil {
			return nic{}, err
		}
		ip, err := s.choose(wanted.Address, nil)
		if err != nil {
			return nic{}, err
		}
		made.Addresses = append(made.Addresses, s.address(ip))
	}
	return made, nil
}

func occupy(taken bool, nics ...nic) {
	for _, n := range nics {
		for _, a := range n.Addresses {
			if a.subnet != nil && taken {
				a.subnet.taken[a.Address] = true
			} else if a.subnet != nil {
				delete(a.subnet.taken, a.Address)
			}
		}
	}
}
