package openstack

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/pick"
)

const (
	// tunnelMTU is what VXLAN leaves of 1500.
	tunnelMTU       = 1450
	externalID      = "00000000-0000-4000-8000-000000000001"
	routerInterface = "network:router_interface"
)

type network struct {
	meta
	MTU      int  `json:"mtu"`
	External bool `json:"router:external"`
}

type subnet struct {
	meta
	NetworkID string       `json:"network_id"`
	CIDR      netip.Prefix `json:"cidr"`
	Version   int          `json:"ip_version"`
	Gateway   netip.Addr   `json:"gateway_ip"`
	Resolvers []netip.Addr `json:"dns_nameservers"`

	last netip.Addr
	// routed is whether the ground has its gateway.
	routed bool
}

type router struct {
	meta
	Gateway struct {
		NetworkID string `json:"network_id"`
	} `json:"external_gateway_info"`
}

func (c *cloud) networkRoutes() {
	c.networks = []*network{{meta{ID: externalID, Name: "public", ProjectID: "admin"}, 1500, true}}
	collection[network, *network]{
		path: neutron + "/networks", one: "network", many: "networks", all: &c.networks, fresh: func() network { return network{MTU: tunnelMTU} },
		remove: func(c *call, n *network) error {
			if n.External || slices.ContainsFunc(c.ports, func(p *port) bool { return p.NetworkID == n.ID }) {
				return refuse(http.StatusConflict, "There are one or more ports still in use on the network %s.", n.ID)
			}
			drop(&c.subnets, func(s *subnet) bool { return s.NetworkID == n.ID })
			return nil
		},
	}.serve(c)
	collection[subnet, *subnet]{
		path: neutron + "/subnets", one: "subnet", many: "subnets", all: &c.subnets,
		create: func(c *call, s *subnet) error {
			_, err := find(c.networks, "Network", s.NetworkID)
			s.Gateway, s.last = s.CIDR.Addr().Next(), s.CIDR.Addr().Next()
			return cmp.Or(err, refuseIf(!s.CIDR.Addr().Is4() || s.Version != 4 || s.CIDR != s.CIDR.Masked(), http.StatusBadRequest, "Invalid input for cidr."))
		},
		remove: func(c *call, s *subnet) error {
			return refuseIf(slices.ContainsFunc(c.ports, s.has), http.StatusConflict, "One or more ports have an IP allocation from this subnet.")
		},
	}.serve(c)
	routers := collection[router, *router]{
		path: neutron + "/routers", one: "router", many: "routers", all: &c.routers,
		remove: func(c *call, r *router) error {
			return refuseIf(slices.ContainsFunc(c.ports, func(p *port) bool { return p.DeviceID == r.ID }), http.StatusConflict, "Router "+r.ID+" still has ports")
		},
	}
	routers.serve(c)
	routers.onOne(c, "PUT", "/add_router_interface", func(c *call, r *router) error { return setInterface(c, r, true) })
	routers.onOne(c, "PUT", "/remove_router_interface", func(c *call, r *router) error { return setInterface(c, r, false) })
}

func (s *subnet) has(p *port) bool { return p.FixedIPs[0].SubnetID == s.ID }

func (s *subnet) link(c *call, ip netip.Addr) api.Link {
	return api.Link{Segment: s.NetworkID, Address: netip.PrefixFrom(ip, s.CIDR.Bits()), MTU: byID(c.networks, s.NetworkID).MTU}
}

// leadsOut reports whether a router joins the subnet to the external network.
func (s *subnet) leadsOut(c *call) bool {
	return slices.ContainsFunc(c.ports, func(p *port) bool {
		return s.has(p) && p.DeviceOwner == routerInterface && byID(c.routers, p.DeviceID).Gateway.NetworkID == externalID
	})
}

func setInterface(c *call, r *router, joined bool) error {
	var req struct {
		SubnetID string `json:"subnet_id"`
	}
	if err := decode(c.body, &req); err != nil {
		return err
	}
	s, err := find(c.subnets, "Subnet", req.SubnetID)
	if err != nil {
		return err
	}
	isIt := func(p *port) bool { return p.DeviceID == r.ID && s.has(p) }
	switch has := pick.First(c.ports, isIt) != nil; {
	case joined && has:
		return refuse(http.StatusBadRequest, "Router already has a port on subnet %s.", s.ID)
	case joined:
		c.ports = append(c.ports, &port{meta: newMeta(""), NetworkID: s.NetworkID, FixedIPs: []fixedIP{{s.ID, s.Gateway}}, DeviceID: r.ID, DeviceOwner: routerInterface})
	case !has:
		return refuse(http.StatusNotFound, "Router %s has no interface on subnet %s", r.ID, s.ID)
	case slices.ContainsFunc(c.floating, func(f *floatingIP) bool { return f.port(c) != nil && s.has(f.port(c)) }):
		return refuse(http.StatusConflict, "The router interface is required by one or more floating IPs.")
	default:
		drop(&c.ports, isIt)
	}
	c.status = http.StatusOK
	c.answer, err = json.Marshal(req)
	return err
}
