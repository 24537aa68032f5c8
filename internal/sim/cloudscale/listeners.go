package cloudscale

import (
	"cmp"
	"net/netip"
	"slices"
)

type listener struct {
	meta
	Pool     ref    `json:"pool"`
	Balancer ref    `json:"load_balancer"`
	Protocol string `json:"protocol"`
	Port     int    `json:"protocol_port"`
	listenerSettings
	pool     *pool
	balancer *balancer
}

type listenerSettings struct {
	Allowed   []netip.Prefix `json:"allowed_cidrs"`
	ClientMS  int            `json:"timeout_client_data_ms"`
	ConnectMS int            `json:"timeout_member_connect_ms"`
	MemberMS  int            `json:"timeout_member_data_ms"`
}

func (s *listenerSettings) take(given listenerSettings) {
	s.ClientMS, s.ConnectMS, s.MemberMS = cmp.Or(given.ClientMS, s.ClientMS), cmp.Or(given.ConnectMS, s.ConnectMS), cmp.Or(given.MemberMS, s.MemberMS)
	if given.Allowed != nil {
		s.Allowed = given.Allowed
	}
}

type listenerChange struct {
	labels
	listenerSettings
}

type listenerRequest struct {
	listenerChange
	Pool     string `json:"pool"`
	Protocol string `json:"protocol"`
	Port     int    `json:"protocol_port"`
}

func (c *cloud) listenerRoutes() {
	collection[*listener, listenerRequest, listenerChange]{
		path: "/v1/load-balancers/listeners", all: func(p *project) *[]*listener { return &p.listeners }, create: createListener,
		change: func(_ *call, l *listener, req listenerChange) error { l.take(req.listenerSettings); return nil },
		after:  func(c *call, l *listener) error { return l.balancer.changed(c) },
	}.serve(c)
}

func createListener(c *call, m meta, req listenerRequest) (*listener, error) {
	p, err := referred(c.pools, "pool", req.Pool)
	if err := cmp.Or(required("name", req.Name != ""), err, oneOf("protocol", req.Protocol, "tcp", "udp"), isPort("protocol_port", req.Port)); err != nil {
		return nil, err
	}
	switch {
	case (req.Protocol == "udp") != (p.Protocol == "udp"):
		return nil, bad("A %s listener cannot use a %s pool.", req.Protocol, p.Protocol)
	case slices.ContainsFunc(c.listeners, func(l *listener) bool {
		return l.balancer == p.balancer && l.Protocol == req.Protocol && l.Port == req.Port
	}):
		return nil, bad("Another listener of the load balancer has %s port %d.", req.Protocol, req.Port)
	}
	l := &listener{m, ref{&p.meta}, p.Balancer, req.Protocol, req.Port, listenerSettings{[]netip.Prefix{}, 50000, 5000, 50000}, p, p.balancer}
	l.take(req.listenerSettings)
	return l, nil
}
