package openstack

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/monitors"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"
	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// parts is all that hangs on one balancer.
type parts struct {
	call
	balancer  balancer
	listeners []listeners.Listener
	pools     []pool
}

// pool has its members in full, and its monitor if it has one.
type pool struct {
	pools.Pool
	monitor *monitors.Monitor
}

// portsNote is a pool's description. It keeps the ports while the pool has no member to show them.
const portsNote = "port %d, checked at %d"

func (c call) readParts(ctx context.Context, b balancer) (parts, error) {
	var (
		all       = parts{call: c, balancer: b}
		everyPool []pools.Pool
	)
	reads, reading := errgroup.WithContext(ctx)
	into(reading, reads, &all.listeners, func(ctx context.Context) ([]listeners.Listener, error) {
		return keystone.List(ctx, listeners.List(c.Octavia, listeners.ListOpts{LoadbalancerID: b.ID}), listeners.ExtractListeners)
	})
	into(reading, reads, &everyPool, func(ctx context.Context) ([]pools.Pool, error) {
		return keystone.List(ctx, pools.List(c.Octavia, pools.ListOpts{LoadbalancerID: b.ID}), pools.ExtractPools)
	})
	if err := reads.Wait(); err != nil {
		return all, keystone.UnlessGone(err)
	}
	all.listeners = pick.Where(all.listeners, func(l listeners.Listener) bool {
		return l.ProvisioningStatus != deleted && slices.Contains(l.Loadbalancers, listeners.LoadBalancerID{ID: b.ID})
	})
	for _, p := range everyPool {
		if p.ProvisioningStatus != deleted && slices.Contains(p.Loadbalancers, pools.LoadBalancerID{ID: b.ID}) {
			all.pools = append(all.pools, pool{Pool: p})
		}
	}
	reads, reading = errgroup.WithContext(ctx)
	for i := range all.pools {
		reads.Go(func() error { return keystone.UnlessGone(c.fill(reading, &all.pools[i])) })
	}
	return all, reads.Wait()
}

func (c call) fill(ctx context.Context, p *pool) (err error) {
	if len(p.Members) > 0 {
		p.Members, err = keystone.List(ctx, pools.ListMembers(c.Octavia, p.ID, nil), pools.ExtractMembers)
		p.Members = pick.Where(p.Members, func(m pools.Member) bool { return m.ProvisioningStatus != deleted })
	}
	if err == nil && p.MonitorID != "" {
		p.monitor, err = monitors.Get(ctx, c.Octavia, p.MonitorID).Extract()
	}
	return err
}

func (all parts) packets() bool { return all.balancer.Provider == ovn }

func (all parts) poolOf(l *listeners.Listener) *pool {
	return pick.First(all.pools, func(p pool) bool { return l != nil && p.ID == l.DefaultPoolID })
}

// algorithms has Octavia's name for each. ovn has no round robin, and spreads connections by their source port.
func (all parts) algorithms() map[string]pools.LBMethod {
	if all.packets() {
		return map[string]pools.LBMethod{"round-robin": pools.LBMethodSourceIpPort, "source-ip": pools.LBMethodSourceIp}
	}
	return map[string]pools.LBMethod{"round-robin": pools.LBMethodRoundRobin, "least-connections": pools.LBMethodLeastConnections, "source-ip": pools.LBMethodSourceIp}
}

func poolProtocol(l world.Listener) string {
	return cmp.Or(map[string]string{"v1": "PROXY", "v2": "PROXYV2"}[l.ProxyProtocol], strings.ToUpper(l.Protocol))
}

func monitorType(check world.Check) string {
	if check.Protocol == spec.UDP {
		return "UDP-CONNECT"
	}
	return strings.ToUpper(check.Protocol)
}

const anySuccess = "200-399"

// usualTuning checks every three seconds, which is the least that Octavia allows for UDP.
func usualTuning() world.Tuning {
	return world.Tuning{ConnectMS: 5000, MaxConnections: -1, EveryS: 3, TimeoutS: 2, Rise: 1, Fall: 2}
}

func (all parts) toListeners() (listed []world.Listener) {
	for _, have := range all.listeners {
		l := world.Listener{Name: have.Name, Port: have.ProtocolPort, Protocol: strings.ToLower(have.Protocol), Idle: time.Duration(have.TimeoutClientData) * time.Millisecond}
		for _, text := range have.AllowedCIDRs {
			if allowed, err := netip.ParsePrefix(text); err == nil {
				l.Allow = append(l.Allow, allowed)
			}
		}
		slices.SortFunc(l.Allow, netip.Prefix.Compare)
		if p := all.poolOf(&have); p != nil {
			all.describePool(&l, p)
		}
		if l.Tuning.ConnectMS, l.Tuning.MaxConnections = have.TimeoutMemberConnect, have.ConnLimit; have.TimeoutMemberData != have.TimeoutClientData {
			l.Tuning.BackendIdleMS = have.TimeoutMemberData
		}
		l.Tuning = l.Tuning.Without(usualTuning())
		listed = append(listed, l)
	}
	slices.SortFunc(listed, func(a, b world.Listener) int { return cmp.Compare(a.Name, b.Name) })
	return listed
}

func (all parts) describePool(l *world.Listener, p *pool) {
	l.Algorithm, l.ProxyProtocol = p.LBMethod, map[string]string{"PROXY": "v1", "PROXYV2": "v2"}[p.Protocol]
	for name, method := range all.algorithms() {
		if string(method) == p.LBMethod {
			l.Algorithm = name
		}
	}
	_, _ = fmt.Sscanf(p.Description, portsNote, &l.BackendPort, &l.Check.Port) // Ports that stay 0 show as a change.
	for _, m := range p.Members {
		address, _ := netip.ParseAddr(m.Address)
		l.Backends = append(l.Backends, world.Backend{Name: cmp.Or(m.Name, m.Address), Address: address})
	}
	slices.SortFunc(l.Backends, func(a, b world.Backend) int { return cmp.Compare(a.Name, b.Name) })
	if m := p.monitor; m != nil {
		l.Tuning.EveryS, l.Tuning.TimeoutS, l.Tuning.Rise, l.Tuning.Fall = m.Delay, m.Timeout, m.MaxRetries, m.MaxRetriesDown
		if l.Check.Protocol = strings.ToLower(strings.TrimSuffix(m.Type, "-CONNECT")); strings.HasPrefix(m.Type, "HTTP") {
			l.Check.Path = m.URLPath
			l.Check.Status, _ = strconv.Atoi(m.ExpectedCodes) // A range counts as any success, and next sees if it is another.
		}
	}
}
