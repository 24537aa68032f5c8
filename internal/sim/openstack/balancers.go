package openstack

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/pick"
)

const (
	active = "ACTIVE"
	failed = "ERROR"
	ovn    = "ovn"
)

// part is what all of Octavia's objects have.
type part struct {
	Up     bool   `json:"admin_state_up"`
	Status string `json:"provisioning_status"`
}

func soundPart() part { return part{true, active} }

type reference struct {
	ID string `json:"id"`
}

func referencesTo[T any, P object[T]](all []P, match func(P) bool) []reference {
	references := []reference{}
	for _, o := range pick.Where(all, match) {
		references = append(references, reference{o.base().ID})
	}
	return references
}

type balancer struct {
	meta
	part
	Driver    string      `json:"provider"`
	SubnetID  string      `json:"vip_subnet_id"`
	PortID    string      `json:"vip_port_id"`
	VIP       netip.Addr  `json:"vip_address"`
	CreatedAt time.Time   `json:"created_at"`
	Listeners []reference `json:"listeners"`

	// A pending change ends at busyUntil, in outcome.
	busyUntil time.Time
	outcome   string
	// relay is as the ground has it.
	relay api.Balancer
}

type listener struct {
	meta
	part
	BalancerID string         `json:"loadbalancer_id"`
	Balancers  []reference    `json:"loadbalancers"`
	Protocol   string         `json:"protocol"`
	Port       int            `json:"protocol_port"`
	PoolID     string         `json:"default_pool_id"`
	ClientMS   int            `json:"timeout_client_data"`
	MemberMS   int            `json:"timeout_member_data"`
	ConnectMS  int            `json:"timeout_member_connect"`
	Limit      int            `json:"connection_limit"`
	Allowed    []netip.Prefix `json:"allowed_cidrs"`
}

func (c *cloud) balancerRoutes() {
	collection[balancer, *balancer]{
		path: octavia + "/loadbalancers", one: "loadbalancer", many: "loadbalancers", all: &c.balancers, refresh: refreshBalancers,
		fresh:  func() balancer { return balancer{part: soundPart(), CreatedAt: time.Now().UTC()} },
		create: createBalancer, remove: removeBalancer,
		change: func(c *call, b, _ *balancer) error { return c.lock(b.ID, nil) },
	}.serve(c)
	collection[listener, *listener]{
		path: octavia + "/listeners", one: "listener", many: "listeners", all: &c.listeners,
		fresh: func() listener {
			return listener{part: soundPart(), ClientMS: 50000, MemberMS: 50000, ConnectMS: 5000, Limit: -1}
		},
		create: func(c *call, l *listener) error {
			l.Balancers = []reference{{l.BalancerID}}
			return checkListener(c, l)
		},
		change: func(c *call, _, next *listener) error { return checkListener(c, next) },
		remove: func(c *call, l *listener) error { return c.lock(l.BalancerID, nil) },
	}.serve(c)
}

func refreshBalancers(c *call) error {
	for _, b := range c.balancers {
		if b.isPending() && !time.Now().Before(b.busyUntil) && !c.gate.Faults().StuckBalancers {
			b.Status = b.outcome
		}
		b.Listeners = referencesTo(c.listeners, func(l *listener) bool { return l.BalancerID == b.ID })
	}
	return nil
}

func (b *balancer) isPending() bool { return strings.HasPrefix(b.Status, "PENDING") }

func (b *balancer) begin(c *call, status string) {
	if b.Status, b.busyUntil, b.outcome = status, c.busyUntil(), active; c.gate.Faults().FailingBalancers {
		b.outcome = failed
	}
}

// lock begins a change of a balancer or any of its parts, unless the balancer or the request is wrong for it.
func (c *call) lock(balancerID string, wrong error) error {
	b, err := find(c.balancers, "Load Balancer", balancerID)
	if err = cmp.Or(err, refreshBalancers(c)); err != nil {
		return err
	}
	c.balancerWrites++
	if every := c.gate.Faults().ContestEvery; every > 0 && c.balancerWrites%every == 0 && b.Status == active {
		b.begin(c, "PENDING_UPDATE")
	}
	if err := cmp.Or(refuseIf(b.Status != active, http.StatusConflict, "Load Balancer "+b.ID+" is immutable and cannot be updated."), wrong); err != nil {
		return err
	}
	b.begin(c, "PENDING_UPDATE")
	return nil
}

// lacking refuses what the ovn provider cannot do.
func (c *call) lacking(balancerID string, asked bool, what string) error {
	b := byID(c.balancers, balancerID)
	return refuseIf(asked && b != nil && b.Driver == ovn, http.StatusNotImplemented, "Provider 'ovn' does not support a requested option: "+what)
}

func duplicate(is bool, what string) error {
	return refuseIf(is, http.StatusConflict, "Another "+what+" is already there.")
}

func createBalancer(c *call, b *balancer) error {
	if b.Driver == "" && len(c.Drivers) > 0 {
		b.Driver = c.Drivers[0]
	}
	vip := &port{meta: newMeta("octavia-lb-" + b.ID), FixedIPs: []fixedIP{{SubnetID: b.SubnetID}}, DeviceID: "lb-" + b.ID, DeviceOwner: "Octavia"}
	if err := cmp.Or(refuseIf(!slices.Contains(c.Drivers, b.Driver), http.StatusBadRequest, "The provider is not enabled."), allocate(c, vip)); err != nil {
		return err
	}
	c.ports, b.PortID, b.VIP, b.relay = append(c.ports, vip), vip.ID, vip.FixedIPs[0].IP, api.Balancer{Key: b.ID, Link: vip.link(c)}
	b.begin(c, "PENDING_CREATE")
	return nil
}

// removeBalancer leaves the floating IP.
func removeBalancer(c *call, b *balancer) error {
	isItsPool := func(p *pool) bool { return p.BalancerID == b.ID }
	hasParts := len(b.Listeners) > 0 || slices.ContainsFunc(c.pools, isItsPool)
	if err := cmp.Or(
		refuseIf(b.isPending(), http.StatusConflict, "Invalid state "+b.Status+" of loadbalancer resource "+b.ID),
		refuseIf(hasParts && c.request.URL.Query().Get("cascade") != "true", http.StatusBadRequest, "Cannot delete a load balancer with children."),
	); err != nil {
		return err
	}
	if err := c.Ground.DeleteBalancer(c.ctx, b.relay.ID); err != nil {
		return err
	}
	for _, p := range pick.Where(c.pools, isItsPool) {
		c.dropChildren(p)
	}
	c.unbind(b.PortID)
	drop(&c.pools, isItsPool)
	drop(&c.listeners, func(l *listener) bool { return l.BalancerID == b.ID })
	drop(&c.ports, func(p *port) bool { return p.ID == b.PortID })
	return nil
}

func checkListener(c *call, l *listener) error {
	p := byID(c.pools, l.PoolID)
	return c.lock(l.BalancerID, cmp.Or(
		refuseIf(l.PoolID != "" && (p == nil || p.BalancerID != l.BalancerID), http.StatusNotFound, "Pool "+l.PoolID+" not found."),
		refuseIf(p != nil && (p.Protocol == "UDP") != (l.Protocol == "UDP"), http.StatusBadRequest, "The pool protocol is invalid while the listener protocol is "+l.Protocol),
		c.lacking(l.BalancerID, len(l.Allowed) > 0, "allowed_cidrs"),
		duplicate(slices.ContainsFunc(c.listeners, func(other *listener) bool {
			return other.ID != l.ID && other.BalancerID == l.BalancerID && other.Port == l.Port && other.Protocol == l.Protocol
		}), "listener with this protocol and port"),
	))
}
