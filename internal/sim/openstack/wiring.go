package openstack

import (
	"cmp"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/world"
)

// wire brings the ground in line with the objects, after each write.
func (c *call) wire() error {
	for _, s := range c.subnets {
		if routed := s.leadsOut(c); routed != s.routed {
			if err := c.Ground.PutGateway(c.ctx, api.Gateway{Link: s.link(c, s.Gateway), Open: routed}); err != nil {
				return err
			}
			s.routed = routed
		}
	}
	for _, f := range c.floating {
		if next := f.model(c); !reflect.DeepEqual(next, f.route) {
			put, err := c.Ground.PutAddress(c.ctx, next)
			if err != nil {
				return err
			}
			f.route, f.route.ID = next, put.ID
		}
	}
	// One gives a floating IP up before another takes it.
	for _, private := range []bool{true, false} {
		for _, b := range c.balancers {
			if next := b.model(c); next.Private == private && !reflect.DeepEqual(next, b.relay) {
				put, err := c.Ground.PutBalancer(c.ctx, next)
				if err != nil {
					return err
				}
				b.relay, b.relay.ID = next, put.ID
			}
		}
	}
	return nil
}

// model leads to a port's address only if some server may answer for that, and by that server's rules.
func (f *floatingIP) model(c *call) api.Address {
	route := api.Address{ID: f.route.ID, Key: f.ID, IP: f.IP, Routed: true}
	if to := f.port(c); to != nil {
		for _, p := range c.ports {
			if ip := to.FixedIPs[0].IP; strings.HasPrefix(p.DeviceOwner, "compute:") && (p == to || slices.Contains(p.Pairs, pair{ip})) {
				route.Inside, route.Admit = ip, p.admitted(c)
			}
		}
	}
	return route
}

// model is a proxy even for ovn, whose backends would see the clients' own addresses.
func (b *balancer) model(c *call) api.Balancer {
	relay := api.Balancer{ID: b.relay.ID, Key: b.ID, Link: b.relay.Link, Private: true}
	for _, f := range pick.Where(c.floating, func(f *floatingIP) bool { return f.leadsTo(b.PortID) }) {
		relay.Floating, relay.Private = []netip.Addr{f.IP}, false
	}
	for _, l := range pick.Where(c.listeners, func(l *listener) bool { return l.BalancerID == b.ID && l.PoolID != "" && l.Up && b.Up }) {
		relay.Listeners = append(relay.Listeners, l.model(c, byID(c.pools, l.PoolID)))
	}
	return relay
}

func (l *listener) model(c *call, p *pool) world.Listener {
	m := world.Listener{
		Name: l.ID, Port: l.Port, Protocol: strings.ToLower(l.Protocol), Allow: slices.Clone(l.Allowed), Idle: time.Duration(min(l.ClientMS, l.MemberMS)) * time.Millisecond,
		Algorithm:     cmp.Or(map[string]string{"SOURCE_IP": "source-ip", "LEAST_CONNECTIONS": "least-connections"}[p.Algorithm], "round-robin"),
		ProxyProtocol: map[string]string{"PROXY": "v1", "PROXYV2": "v2"}[p.Protocol],
	}
	for _, member := range pick.Where(c.members, p.has) {
		m.BackendPort, m.Check.Port = member.Port, cmp.Or(member.MonitorPort, member.Port)
		m.Backends = append(m.Backends, world.Backend{Name: member.ID, Address: member.Address})
	}
	m.Check.Protocol = m.Protocol
	for _, check := range pick.Where(c.monitors, func(m *monitor) bool { return m.PoolID == p.ID }) {
		m.Check.Protocol, m.Check.Path = strings.ToLower(strings.TrimSuffix(check.Type, "-CONNECT")), check.Path
		m.Check.Status, _ = strconv.Atoi(check.Codes) // Any but a single code reads as all the good ones.
	}
	return m
}
