package cloudscale

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

type pool struct {
	meta
	Balancer  ref    `json:"load_balancer"`
	Algorithm string `json:"algorithm"`
	Protocol  string `json:"protocol"`
	balancer  *balancer
}

type poolRequest struct {
	labels
	Balancer  string `json:"load_balancer"`
	Algorithm string `json:"algorithm"`
	Protocol  string `json:"protocol"`
}

type member struct {
	meta
	Enabled     bool       `json:"enabled"`
	Pool        ref        `json:"pool"`
	Balancer    ref        `json:"load_balancer"`
	Port        int        `json:"protocol_port"`
	MonitorPort int        `json:"monitor_port"`
	Address     netip.Addr `json:"address"`
	Subnet      subnetStub `json:"subnet"`
	Status      string     `json:"monitor_status"`
	pool        *pool
}

type memberChange struct {
	labels
	Enabled *bool `json:"enabled"`
}

type memberRequest struct {
	memberChange
	Port        int        `json:"protocol_port"`
	MonitorPort int        `json:"monitor_port"`
	Address     netip.Addr `json:"address"`
	Subnet      string     `json:"subnet"`
}

func isPort(field string, port int) error {
	if port >= 1 && port <= 65535 {
		return nil
	}
	return cmp.Or(required(field, port != 0), badField(field, "Ensure this value is between 1 and 65535."))
}

func (c *cloud) poolRoutes() {
	collection[*pool, poolRequest, labels]{
		path: "/v1/load-balancers/pools", all: func(p *project) *[]*pool { return &p.pools }, create: createPool, remove: removePool,
		after: func(c *call, p *pool) error { return p.balancer.changed(c) },
	}.serve(c)
	collection[*member, memberRequest, memberChange]{
		path: "/v1/load-balancers/pools/{pool}/members", all: func(p *project) *[]*member { return &p.members }, refresh: refreshBalancers, create: createMember,
		within: func(c *call) (func(*member) bool, error) {
			p, exists := lookUp(c.pools, c.request.PathValue("pool"))
			if !exists {
				return nil, errNotFound()
			}
			return func(m *member) bool { return m.pool == p }, nil
		},
		change: func(_ *call, m *member, req memberChange) error {
			m.Enabled = *cmp.Or(req.Enabled, &m.Enabled)
			return nil
		},
		after: func(c *call, m *member) error { return m.pool.balancer.changed(c) },
	}.serve(c)
}

func createPool(c *call, m meta, req poolRequest) (*pool, error) {
	b, err := referred(c.balancers, "load_balancer", req.Balancer)
	if err := cmp.Or(
		required("name", req.Name != ""), err,
		oneOf("algorithm", req.Algorithm, "round_robin", "least_connections", "source_ip"), oneOf("protocol", req.Protocol, "tcp", "proxy", "proxyv2", "udp"),
	); err != nil {
		return nil, err
	}
	return &pool{m, ref{&b.meta}, req.Algorithm, req.Protocol, b}, nil
}

func removePool(c *call, p *pool) error {
	if time.Now().Before(p.balancer.busyUntil) {
		return bad("The load balancer is being changed. Try again later.")
	}
	c.members = where(c.members, func(m *member) bool { return m.pool != p })
	c.monitors = where(c.monitors, func(m *monitor) bool { return m.pool != p })
	for _, l := range where(c.listeners, func(l *listener) bool { return l.pool == p }) {
		l.pool, l.Pool = nil, ref{}
	}
	return nil
}

func createMember(c *call, m meta, req memberRequest) (*member, error) {
	p, _ := lookUp(c.pools, c.request.PathValue("pool"))
	s, err := referred(c.subnets, "subnet", req.Subnet)
	if err := cmp.Or(required("name", req.Name != ""), isPort("protocol_port", req.Port), required("address", req.Address.IsValid()), err); err != nil {
		return nil, err
	}
	switch {
	case !s.CIDR.Contains(req.Address):
		return nil, badField("address", "The address must be in the private subnet "+s.CIDR.String()+".")
	case slices.ContainsFunc(c.members, func(m *member) bool { return m.pool == p && m.Address == req.Address && m.Port == req.Port }):
		return nil, bad("The pool has a member with this address and port.")
	}
	return &member{
		meta: m, Enabled: req.Enabled == nil || *req.Enabled, Pool: ref{&p.meta}, Balancer: p.Balancer, Port: req.Port, MonitorPort: cmp.Or(req.MonitorPort, req.Port),
		Address: req.Address, Subnet: s.stub(), Status: changing, pool: p,
	}, p.balancer.join(c, s, netip.Addr{})
}
