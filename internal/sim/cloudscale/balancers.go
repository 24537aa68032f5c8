package cloudscale

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/world"
)

type balancer struct {
	meta
	Zone   slugRef   `json:"zone"`
	Flavor slugRef   `json:"flavor"`
	Status string    `json:"status"`
	VIPs   []address `json:"vip_addresses"`

	relay api.Balancer
	// vip6 is the route to its IPv6 address, and leg its address in the one subnet that it can have members in.
	vip6      api.Address
	leg       address
	busyUntil time.Time
}

type balancerRequest struct {
	labels
	Flavor string           `json:"flavor"`
	Zone   string           `json:"zone"`
	VIPs   []addressRequest `json:"vip_addresses"`
}

func (c *cloud) balancerRoutes() {
	collection[*balancer, balancerRequest, labels]{
		path: "/v1/load-balancers", all: func(p *project) *[]*balancer { return &p.balancers },
		refresh: refreshBalancers, create: createBalancer, remove: removeBalancer,
	}.serve(c)
}

func createBalancer(c *call, m meta, req balancerRequest) (*balancer, error) {
	zone, err := zoneOf(req.Zone)
	if err := cmp.Or(required("name", req.Name != ""), oneOf("flavor", req.Flavor, "lb-standard"), err); err != nil {
		return nil, err
	}
	b := &balancer{meta: m, Zone: zone, Flavor: slugRef{req.Flavor}, Status: changing, relay: api.Balancer{Key: m.UUID, Private: len(req.VIPs) > 0}}
	if b.relay.Private {
		s, err := referred(c.subnets, "subnet", req.VIPs[0].Subnet)
		if err == nil {
			err = b.join(c, s, req.VIPs[0].Address)
		}
		if err != nil {
			return nil, err
		}
		b.VIPs = []address{b.leg}
		return b, b.changed(c)
	}
	if b.vip6, err = c.newRoute(true); err != nil {
		return nil, err
	}
	b.relay.Floating = []netip.Addr{b.vip6.IP}
	err = b.changed(c)
	b.VIPs = []address{publicAddress(b.relay.Address), publicAddress(b.vip6.IP)}
	return b, err
}

// join gives the balancer an address in a subnet, unless it has one.
func (b *balancer) join(c *call, s *subnet, wanted netip.Addr) error {
	switch {
	case b.leg.subnet == s:
		return nil
	case s.network.Zone != b.Zone:
		return bad("The subnet %s is in zone %s.", s.UUID, s.network.Zone.Slug)
	case b.leg.subnet != nil:
		return bad("This simulator's load balancers reach one subnet each.")
	}
	ip, err := s.choose(wanted, c.legs)
	if err != nil {
		return err
	}
	b.leg, b.relay.Link, s.taken[ip], c.legs[ip.String()] = s.address(ip), s.link(ip), true, true
	return nil
}

func removeBalancer(c *call, b *balancer) error {
	if b.Status == changing {
		return bad("The load balancer is being changed. Try again later.")
	}
	err := cmp.Or(c.unassign(&b.meta), c.ground.DeleteBalancer(c.ctx, b.relay.ID))
	if err == nil && b.vip6.ID != "" {
		err = c.ground.DeleteAddress(c.ctx, b.vip6.ID)
	}
	if err != nil {
		return err
	}
	occupy(false, nic{Addresses: []address{b.leg}})
	delete(c.legs, b.leg.Address.String())
	c.listeners = where(c.listeners, func(l *listener) bool { return l.balancer != b })
	c.members = where(c.members, func(m *member) bool { return m.pool.balancer != b })
	c.monitors = where(c.monitors, func(m *monitor) bool { return m.pool.balancer != b })
	c.pools = where(c.pools, func(p *pool) bool { return p.balancer != b })
	return nil
}

// changed follows a write to the balancer or any of its children.
func (b *balancer) changed(c *call) error {
	b.busyUntil = c.busyUntil()
	return b.configure(c)
}

func (b *balancer) configure(c *call) (err error) {
	next := b.relay
	next.Listeners = nil
	for _, l := range where(c.listeners, func(l *listener) bool { return l.balancer == b && l.pool != nil }) {
		next.Listeners = append(next.Listeners, l.model(c))
	}
	if next, err = c.ground.PutBalancer(c.ctx, next); err == nil {
		b.relay = next
	}
	return err
}

// model is the listener as the ground serves it. That has one port for all backends, so the newest member's counts.
func (l *listener) model(c *call) world.Listener {
	m := world.Listener{
		Name: l.UUID, Port: l.Port, Protocol: l.Protocol, Allow: l.Allowed, Idle: time.Duration(min(l.ClientMS, l.MemberMS)) * time.Millisecond,
		Algorithm: strings.ReplaceAll(l.pool.Algorithm, "_", "-"), ProxyProtocol: map[string]string{"proxy": "v1", "proxyv2": "v2"}[l.pool.Protocol],
	}
	members := where(c.members, func(m *member) bool { return m.pool == l.pool && m.Enabled })
	for _, member := range slices.Backward(members) {
		if m.BackendPort == 0 {
			m.BackendPort, m.Check.Port = member.Port, member.MonitorPort
		}
		if member.Port == m.BackendPort {
			m.Backends = append(m.Backends, world.Backend{Name: member.UUID, Address: member.Address})
		}
	}
	slices.Reverse(m.Backends)
	m.Check.Protocol = "tcp"
	if monitor := l.pool.monitor(c); monitor != nil && monitor.HTTP != nil {
		m.Check.Protocol, m.Check.Path = monitor.Type, monitor.HTTP.Path
		m.Check.Status, _ = strconv.Atoi(strings.Join(monitor.HTTP.Codes, ",")) // Any but a single code reads as all the good ones.
	}
	return m
}

// refreshBalancers gives each a status that includes its members' health.
func refreshBalancers(c *call) error {
	all, err := c.ground.Inventory(c.ctx)
	up, sick := map[string]bool{}, c.gate.Faults().UnhealthyMembers
	for _, relay := range all.Balancers {
		for _, names := range relay.Up {
			for _, name := range names {
				up[name] = !sick
			}
		}
	}
	for _, b := range c.balancers {
		b.Status = "running"
		for _, p := range where(c.pools, func(p *pool) bool { return p.balancer == b }) {
			members, down, monitored := where(c.members, func(m *member) bool { return m.pool == p }), 0, p.monitor(c) != nil
			for _, m := range members {
				if m.Status = "up"; !monitored {
					m.Status = "no_monitor"
				} else if !up[m.UUID] {
					m.Status, down = "down", down+1
				}
			}
			if monitored && down == len(members) {
				b.Status = "error"
			} else if down > 0 && b.Status == "running" {
				b.Status = "degraded"
			}
		}
		if time.Now().Before(b.busyUntil) {
			b.Status = changing
		}
	}
	return err
}
