package openstack

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/pick"
)

type pool struct {
	meta
	part
	BalancerID string      `json:"loadbalancer_id"`
	Balancers  []reference `json:"loadbalancers"`
	Protocol   string      `json:"protocol"`
	Algorithm  string      `json:"lb_algorithm"`
	Listeners  []reference `json:"listeners"`
	Members    []reference `json:"members"`
	MonitorID  string      `json:"healthmonitor_id"`
}

type member struct {
	meta
	part
	Address     netip.Addr `json:"address"`
	Port        int        `json:"protocol_port"`
	MonitorPort int        `json:"monitor_port,omitempty"`
	SubnetID    string     `json:"subnet_id,omitempty"`
	Weight      int        `json:"weight"`

	pool *pool
}

type monitor struct {
	meta
	part
	PoolID  string `json:"pool_id"`
	Type    string `json:"type"`
	Delay   int    `json:"delay"`
	Timeout int    `json:"timeout"`
	Rise    int    `json:"max_retries"`
	Fall    int    `json:"max_retries_down"`
	Method  string `json:"http_method,omitempty"`
	Path    string `json:"url_path,omitempty"`
	Codes   string `json:"expected_codes,omitempty"`
}

func (c *cloud) poolRoutes() {
	pools := collection[pool, *pool]{
		path: octavia + "/pools", one: "pool", many: "pools", all: &c.pools, refresh: refreshPools,
		fresh:  func() pool { return pool{part: soundPart()} },
		create: checkPool,
		change: func(c *call, _, next *pool) error { return checkPool(c, next) },
		remove: func(c *call, p *pool) error {
			err := c.lock(p.BalancerID, nil)
			if err == nil {
				c.dropChildren(p)
			}
			return err
		},
	}
	pools.serve(c)
	pools.onOne(c, "GET", "/members", func(c *call, p *pool) error { return page(c, "members", pick.Where(c.members, p.has)) })
	pools.onOne(c, "PUT", "/members", setMembers)
	collection[monitor, *monitor]{
		path: octavia + "/healthmonitors", one: "healthmonitor", many: "healthmonitors", all: &c.monitors,
		fresh:  func() monitor { return monitor{part: soundPart(), Fall: 3} },
		create: checkMonitor,
		change: func(c *call, _, next *monitor) error { return checkMonitor(c, next) },
		remove: func(c *call, m *monitor) error { return c.lock(byID(c.pools, m.PoolID).BalancerID, nil) },
	}.serve(c)
}

func (p *pool) has(m *member) bool { return m.pool == p }

func refreshPools(c *call) error {
	for _, p := range c.pools {
		p.Balancers, p.Members, p.MonitorID = []reference{{p.BalancerID}}, referencesTo(c.members, p.has), ""
		p.Listeners = referencesTo(c.listeners, func(l *listener) bool { return l.PoolID == p.ID })
		for _, m := range referencesTo(c.monitors, func(m *monitor) bool { return m.PoolID == p.ID }) {
			p.MonitorID = m.ID
		}
	}
	return nil
}

func (c *call) dropChildren(p *pool) {
	drop(&c.members, p.has)
	drop(&c.monitors, func(m *monitor) bool { return m.PoolID == p.ID })
	for _, l := range pick.Where(c.listeners, func(l *listener) bool { return l.PoolID == p.ID }) {
		l.PoolID = ""
	}
}

func checkPool(c *call, p *pool) error {
	return c.lock(p.BalancerID, cmp.Or(
		c.lacking(p.BalancerID, !strings.HasPrefix(p.Algorithm, "SOURCE_IP"), p.Algorithm),
		c.lacking(p.BalancerID, p.Protocol != "TCP" && p.Protocol != "UDP", p.Protocol),
	))
}

func checkMonitor(c *call, m *monitor) error {
	p, err := find(c.pools, "Pool", m.PoolID)
	if err != nil {
		return err
	}
	return c.lock(p.BalancerID, cmp.Or(
		c.lacking(p.BalancerID, m.Type != "TCP" && m.Type != "UDP-CONNECT", m.Type),
		refuseIf(m.Timeout > m.Delay, http.StatusBadRequest, "The timeout must not be more than the delay."),
		duplicate(slices.ContainsFunc(c.monitors, func(other *monitor) bool { return other.ID != m.ID && other.PoolID == p.ID }), "health monitor of this pool"),
	))
}

// setMembers locks the balancer even for the same list.
func setMembers(c *call, p *pool) error {
	var batch []*member
	wrong := read(c, "members", &batch)
	for i, m := range batch {
		if m == nil {
			return refuse(http.StatusBadRequest, "A member is null.")
		}
		same := func(other *member) bool { return other.pool == p && other.Address == m.Address && other.Port == m.Port }
		if m.meta, m.Status, m.pool = newMeta(m.Name), active, p; slices.ContainsFunc(c.members, same) {
			m.ID = c.members[slices.IndexFunc(c.members, same)].ID
		}
		wrong = cmp.Or(wrong, c.lacking(p.BalancerID, m.MonitorPort != 0, "monitor_port"), refuseIf(slices.ContainsFunc(batch[:i], same), http.StatusBadRequest, "A member is named twice."))
	}
	if err := c.lock(p.BalancerID, wrong); err != nil {
		return err
	}
	drop(&c.members, p.has)
	c.members, c.status = append(c.members, batch...), http.StatusAccepted
	return nil
}
