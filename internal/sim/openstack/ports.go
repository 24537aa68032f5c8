package openstack

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/localcloud/api"
)

const mostPairs = 10

type port struct {
	meta
	NetworkID   string    `json:"network_id"`
	FixedIPs    []fixedIP `json:"fixed_ips"`
	Groups      []string  `json:"security_groups"`
	Pairs       []pair    `json:"allowed_address_pairs"`
	DeviceID    string    `json:"device_id"`
	DeviceOwner string    `json:"device_owner"`
}

type fixedIP struct {
	SubnetID string     `json:"subnet_id"`
	IP       netip.Addr `json:"ip_address"`
}

type pair struct {
	IP netip.Addr `json:"ip_address"`
}

type floatingIP struct {
	meta
	NetworkID string     `json:"floating_network_id"`
	IP        netip.Addr `json:"floating_ip_address"`
	PortID    *string    `json:"port_id"`

	// route is as the ground has it.
	route api.Address
}

func (c *cloud) portRoutes() {
	collection[port, *port]{
		path: neutron + "/ports", one: "port", many: "ports", all: &c.ports, create: allocate,
		change: func(_ *call, _, next *port) error {
			return refuseIf(len(next.Pairs) > mostPairs, http.StatusBadRequest, "The number of allowed address pair exceeds the maximum 10.")
		},
		remove: func(c *call, p *port) error {
			if p.DeviceOwner == routerInterface {
				return refuse(http.StatusConflict, "Port %s cannot be deleted directly via the port API.", p.ID)
			}
			c.unbind(p.ID)
			return nil
		},
	}.serve(c)
	collection[floatingIP, *floatingIP]{
		path: neutron + "/floatingips", one: "floatingip", many: "floatingips", all: &c.floating,
		create: func(c *call, f *floatingIP) error {
			f.IP = c.addresses.Next(false)
			return cmp.Or(refuseIf(f.NetworkID != externalID, http.StatusBadRequest, "The network is not a valid external network."), checkBinding(c, f))
		},
		change: func(c *call, _, next *floatingIP) error { return checkBinding(c, next) },
		remove: func(c *call, f *floatingIP) error {
			f.PortID = nil
			return cmp.Or(c.wire(), c.Ground.DeleteAddress(c.ctx, f.route.ID))
		},
	}.serve(c)
}

// allocate goes round the subnet, so that an address is not soon used again.
func allocate(c *call, p *port) error {
	if len(p.FixedIPs) != 1 || p.FixedIPs[0].IP.IsValid() {
		return refuse(http.StatusBadRequest, "This simulator's ports name one subnet each, and no address.")
	}
	s, err := find(c.subnets, "Subnet", p.FixedIPs[0].SubnetID)
	for _, id := range p.Groups {
		_, missing := find(c.groups, "Security group", id)
		err = cmp.Or(err, missing)
	}
	if err != nil {
		return err
	}
	for range 1 << (32 - s.CIDR.Bits()) {
		if s.last = s.last.Next(); !s.CIDR.Contains(s.last.Next()) {
			s.last = s.Gateway.Next()
		}
		if !slices.ContainsFunc(c.ports, func(other *port) bool { return other.FixedIPs[0] == fixedIP{s.ID, s.last} }) {
			p.NetworkID, p.FixedIPs[0].IP = s.NetworkID, s.last
			return nil
		}
	}
	return refuse(http.StatusConflict, "No more IP addresses available on network %s.", s.NetworkID)
}

func (p *port) link(c *call) api.Link {
	return byID(c.subnets, p.FixedIPs[0].SubnetID).link(c, p.FixedIPs[0].IP)
}

func (f *floatingIP) leadsTo(portID string) bool { return f.PortID != nil && *f.PortID == portID }

// port returns nil if it leads to none.
func (f *floatingIP) port(c *call) *port { return byID(c.ports, *cmp.Or(f.PortID, new(string))) }

func (c *call) unbind(portID string) {
	for _, f := range c.floating {
		if f.leadsTo(portID) {
			f.PortID = nil
		}
	}
}

func checkBinding(c *call, f *floatingIP) error {
	if f.PortID == nil {
		return nil
	}
	p, err := find(c.ports, "Port", *f.PortID)
	if err != nil {
		return err
	}
	return cmp.Or(
		refuseIf(!byID(c.subnets, p.FixedIPs[0].SubnetID).leadsOut(c), http.StatusNotFound, "External network is not reachable from the port's subnet."),
		refuseIf(slices.ContainsFunc(c.floating, func(other *floatingIP) bool { return other.ID != f.ID && other.leadsTo(p.ID) }),
			http.StatusConflict, "That fixed IP already has a floating IP on the external network."),
	)
}
