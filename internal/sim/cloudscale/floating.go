package cloudscale

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/sim"
)

const floatingPerServer = 15

type floatingIP struct {
	meta
	Network    netip.Prefix `json:"network"`
	Version    int          `json:"ip_version"`
	Type       string       `json:"type"`
	Region     *slugRef     `json:"region"`
	Server     ref          `json:"server"`
	Balancer   ref          `json:"load_balancer"`
	NextHop    *netip.Addr  `json:"next_hop"`
	ReversePTR *string      `json:"reverse_ptr"`
	route      api.Address
}

type floatingChange struct {
	labels
	Server     string  `json:"server"`
	Balancer   string  `json:"load_balancer"`
	ReversePTR *string `json:"reverse_ptr"`
}

type floatingRequest struct {
	floatingChange
	Version int    `json:"ip_version"`
	Type    string `json:"type"`
	Region  string `json:"region"`
}

func (c *cloud) floatingRoutes() {
	collection[*floatingIP, floatingRequest, floatingChange]{
		path: "/v1/floating-ips", all: func(p *project) *[]*floatingIP { return &p.floating }, create: createFloating, change: changeFloating,
		remove: func(c *call, f *floatingIP) error {
			return cmp.Or(c.assign(f, target{}), c.ground.DeleteAddress(c.ctx, f.route.ID))
		},
	}.serve(c)
}

// newRoute makes an address that leads nowhere yet.
func (c *call) newRoute(ipv6 bool) (api.Address, error) {
	return c.ground.PutAddress(c.ctx, api.Address{Key: sim.NewUUID(), IP: c.addresses.Next(ipv6), IPv6: ipv6, Routed: true})
}

func createFloating(c *call, m meta, req floatingRequest) (*floatingIP, error) {
	f := &floatingIP{meta: m, Version: req.Version, Type: cmp.Or(req.Type, "regional"), ReversePTR: req.ReversePTR}
	err := cmp.Or(required("ip_version", req.Version == 4 || req.Version == 6), oneOf("type", f.Type, "regional", "global"))
	if f.Type == "regional" {
		f.Region = &slugRef{cmp.Or(req.Region, "rma")}
		err = cmp.Or(err, oneOf("region", f.Region.Slug, "rma", "lpg"))
	} else if req.Region != "" {
		err = badField("region", "A global Floating IP has no region.")
	}
	to, targetErr := c.targetOf(f, req.floatingChange)
	if err := cmp.Or(err, targetErr); err != nil {
		return nil, err
	}
	if f.route, err = c.newRoute(req.Version == 6); err != nil {
		return nil, err
	}
	ip := f.route.IP
	f.Network, f.Href, f.id, f.UUID, f.Name = netip.PrefixFrom(ip, ip.BitLen()), strings.TrimSuffix(f.Href, f.UUID)+ip.String(), ip.String(), "", ""
	return f, c.assign(f, to)
}

func changeFloating(c *call, f *floatingIP, req floatingChange) error {
	for _, field := range []string{"server", "load_balancer"} {
		if value := string(c.fields()[field]); value == "null" || value == `""` {
			return badField(field, "A Floating IP cannot be unassigned.")
		}
	}
	to, err := c.targetOf(f, req)
	if err != nil {
		return err
	}
	if f.ReversePTR = cmp.Or(req.ReversePTR, f.ReversePTR); to == (target{}) {
		return nil
	}
	return c.assign(f, to)
}

// target has at most one of its fields set.
type target struct {
	server   *server
	balancer *balancer
}

func (c *call) targetOf(f *floatingIP, req floatingChange) (to target, err error) {
	var zone slugRef
	switch {
	case req.Server != "" && req.Balancer != "":
		return to, bad("Give either a server or a load balancer.")
	case req.Server != "":
		if to.server, err = referred(c.servers, "server", req.Server); err != nil {
			return to, err
		}
		if zone = to.server.Zone; !to.server.public(f.Version).IsValid() {
			return to, bad("The server does not have a public interface with an IPv%d address.", f.Version)
		}
		if len(where(c.floating, func(other *floatingIP) bool { return other != f && other.Server.to == &to.server.meta })) >= floatingPerServer {
			return to, bad("A server takes at most %d Floating IPs.", floatingPerServer)
		}
	case req.Balancer != "":
		if to.balancer, err = referred(c.balancers, "load_balancer", req.Balancer); err != nil {
			return to, err
		}
		if zone = to.balancer.Zone; to.balancer.relay.Private {
			return to, bad("The load balancer does not have a public VIP.")
		}
	default:
		return to, nil
	}
	if f.Region != nil && f.Region.Slug != zone.region() {
		return to, bad("The Floating IP is of region %s, and its target of %s.", f.Region.Slug, zone.region())
	}
	return to, nil
}

// assign routes the address. No ARP moves it.
func (c *call) assign(f *floatingIP, to target) error {
	ip := f.route.IP
	f.route.Via, f.NextHop, f.Server = netip.Addr{}, nil, ref{}
	if to.server != nil {
		f.route.Via, f.NextHop, f.Server = to.server.machine.Address, new(to.server.public(f.Version)), ref{&to.server.meta}
		if _, err := c.ground.PutAddress(c.ctx, f.route); err != nil {
			return err
		}
	}
	for _, b := range where(c.balancers, func(b *balancer) bool { return &b.meta == f.Balancer.to }) {
		b.relay.Floating, f.Balancer = where(b.relay.Floating, func(other netip.Addr) bool { return other != ip }), ref{}
		if err := b.configure(c); err != nil {
			return err
		}
	}
	if b := to.balancer; b != nil {
		b.relay.Floating, f.Balancer = append(b.relay.Floating, ip), ref{&b.meta}
		f.NextHop = new(where(b.VIPs, func(a address) bool { return a.Version == f.Version })[0].Address)
		if err := b.configure(c); err != nil {
			return err
		}
	}
	_, err := c.ground.PutAddress(c.ctx, f.route)
	return err
}

// unassign leaves the addresses of a target that goes allocated.
func (c *call) unassign(gone *meta) error {
	for _, f := range where(c.floating, func(f *floatingIP) bool { return f.Server.to == gone || f.Balancer.to == gone }) {
		if err := c.assign(f, target{}); err != nil {
			return err
		}
	}
	return nil
}
