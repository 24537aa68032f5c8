package openstack

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/monitors"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/world"
)

// write is one change of a balancer's parts.
type write struct {
	what string
	do   func(context.Context) error
}

// setListeners reads the parts again after each change, so it goes on from wherever another run has stopped.
func (c call) setListeners(ctx context.Context, b balancer, wanted []world.Listener) error {
	next := func(ctx context.Context) (*write, error) {
		all, err := c.readParts(ctx, b)
		return all.next(wanted), err
	}
	for done, last := false, ""; !done; {
		if err := c.whenActive(ctx, b.ID, func() error {
			w, err := next(ctx)
			if done = w == nil; done || err != nil {
				return err
			} else if w.what == last {
				return fmt.Errorf("the request to %s was taken and had no effect; ask whoever runs the cloud", w.what)
			}
			_, err = cloudhttp.Make(ctx, c.Budget, func() (write, error) { return *w, w.do(ctx) }, func(ctx context.Context) (*write, error) {
				if now, err := next(ctx); err != nil || (now != nil && now.what == w.what) {
					return nil, err
				}
				return w, nil
			})
			if err != nil {
				return fmt.Errorf("%s: %w", w.what, err)
			}
			last = w.what
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// next returns the first change that the parts need, or nil. A listener gets a pool only
// once that is complete, and nothing goes before all that is wanted is there.
func (all parts) next(wanted []world.Listener) *write {
	used := map[string]bool{}
	for _, l := range wanted {
		have := pick.First(all.listeners, func(have listeners.Listener) bool {
			return have.ProtocolPort == l.Port && have.Protocol == strings.ToUpper(l.Protocol)
		})
		// A pool's protocol cannot change, so another takes over.
		p := all.poolOf(have)
		if p == nil || p.Protocol != poolProtocol(l) {
			p = pick.First(all.pools, func(p pool) bool {
				return p.Name == l.Name && p.Protocol == poolProtocol(l) && len(p.Listeners) == 0 && !used[p.ID]
			})
		}
		if w := all.poolWrite(l, p); w != nil {
			return w
		}
		if w := cmp.Or(all.monitorWrite(l, p), all.membersWrite(l, p), all.listenerWrite(l, have, p)); w != nil {
			return w
		}
		used[p.ID], used[have.ID] = true, true
	}
	for _, l := range all.listeners {
		if !used[l.ID] {
			return &write{"delete the listener " + l.ID, func(ctx context.Context) error {
				return keystone.UnlessGone(listeners.Delete(ctx, all.Octavia, l.ID).Err)
			}}
		}
	}
	for _, p := range all.pools {
		if !used[p.ID] {
			return &write{"delete the pool " + p.ID, func(ctx context.Context) error { return keystone.UnlessGone(pools.Delete(ctx, all.Octavia, p.ID).Err) }}
		}
	}
	return nil
}

// isSound is false for a part that is disabled or has failed. An update makes Octavia try it again.
func isSound(up bool, status string) bool { return up && status != inError }

func (all parts) poolWrite(l world.Listener, p *pool) *write {
	method, note := all.algorithms()[l.Algorithm], fmt.Sprintf(portsNote, l.BackendPort, l.Check.Port)
	switch {
	case p == nil:
		return &write{"create the pool of " + l.Name, func(ctx context.Context) error {
			return pools.Create(ctx, all.Octavia, pools.CreateOpts{
				LoadbalancerID: all.balancer.ID, Name: l.Name, Description: note, Protocol: pools.Protocol(poolProtocol(l)), LBMethod: method,
			}).Err
		}}
	case p.Name != l.Name || p.Description != note || p.LBMethod != string(method) || !isSound(p.AdminStateUp, p.ProvisioningStatus):
		return &write{"correct the pool of " + l.Name, func(ctx context.Context) error {
			return pools.Update(ctx, all.Octavia, p.ID, pools.UpdateOpts{Name: &l.Name, Description: &note, LBMethod: method, AdminStateUp: new(true)}).Err
		}}
	}
	return nil
}

func (all parts) monitorWrite(l world.Listener, p *pool) *write {
	t := l.Tuning.Or(usualTuning())
	want := monitors.CreateOpts{PoolID: p.ID, Name: l.Name, Type: monitorType(l.Check), Delay: t.EveryS, Timeout: t.TimeoutS, MaxRetries: t.Rise, MaxRetriesDown: t.Fall}
	if strings.HasPrefix(want.Type, "HTTP") {
		if want.HTTPMethod, want.URLPath, want.ExpectedCodes = "GET", l.Check.Path, anySuccess; l.Check.Status != 0 {
			want.ExpectedCodes = strconv.Itoa(l.Check.Status)
		}
	}
	switch m := p.monitor; {
	case m == nil:
		return &write{"create the monitor of " + l.Name, func(ctx context.Context) error { return monitors.Create(ctx, all.Octavia, want).Err }}
	case m.Type != want.Type:
		return &write{"delete the monitor " + m.ID, func(ctx context.Context) error {
			return keystone.UnlessGone(monitors.Delete(ctx, all.Octavia, m.ID).Err)
		}}
	case m.Delay != want.Delay || m.Timeout != want.Timeout || m.MaxRetries != want.MaxRetries || m.MaxRetriesDown != want.MaxRetriesDown,
		want.HTTPMethod != "" && (m.HTTPMethod != want.HTTPMethod || m.URLPath != want.URLPath || m.ExpectedCodes != want.ExpectedCodes),
		!isSound(m.AdminStateUp, m.ProvisioningStatus):
		return &write{"correct the monitor of " + l.Name, func(ctx context.Context) error {
			return monitors.Update(ctx, all.Octavia, m.ID, monitors.UpdateOpts{
				Delay: want.Delay, Timeout: want.Timeout, MaxRetries: want.MaxRetries, MaxRetriesDown: want.MaxRetriesDown,
				HTTPMethod: want.HTTPMethod, URLPath: want.URLPath, ExpectedCodes: want.ExpectedCodes, AdminStateUp: new(true),
			}).Err
		}}
	}
	return nil
}

// membersWrite sends all members in one request, and only if one differs: even the same list locks the balancer.
func (all parts) membersWrite(l world.Listener, p *pool) *write {
	batch, same := []pools.BatchUpdateMemberOpts{}, len(p.Members) == len(l.Backends)
	for _, b := range l.Backends {
		want := pools.BatchUpdateMemberOpts{Name: &b.Name, Address: b.Address.String(), ProtocolPort: l.BackendPort, Weight: new(1), AdminStateUp: new(true)}
		if all.packets() {
			want.SubnetID = &all.balancer.VipSubnetID
		} else {
			want.MonitorPort = &l.Check.Port
		}
		batch = append(batch, want)
		same = same && slices.ContainsFunc(p.Members, func(m pools.Member) bool {
			return m.Name == b.Name && m.Address == want.Address && m.ProtocolPort == l.BackendPort && m.Weight == 1 &&
				(all.packets() || m.MonitorPort == l.Check.Port) && isSound(m.AdminStateUp, m.ProvisioningStatus)
		})
	}
	if same {
		return nil
	}
	return &write{"set the members of " + l.Name, func(ctx context.Context) error { return pools.BatchUpdateMembers(ctx, all.Octavia, p.ID, batch).Err }}
}

func (all parts) listenerWrite(l world.Listener, have *listeners.Listener, p *pool) *write {
	idle, allow := int(l.Idle.Milliseconds()), []string{}
	t := l.Tuning.Or(usualTuning()).Or(world.Tuning{BackendIdleMS: idle})
	for _, allowed := range slices.Compact(slices.SortedFunc(slices.Values(l.Allow), netip.Prefix.Compare)) {
		allow = append(allow, allowed.String())
	}
	if have == nil {
		return &write{"create the listener " + l.Name, func(ctx context.Context) error {
			return listeners.Create(ctx, all.Octavia, listeners.CreateOpts{
				LoadbalancerID: all.balancer.ID, Name: l.Name, Protocol: listeners.Protocol(strings.ToUpper(l.Protocol)), ProtocolPort: l.Port,
				DefaultPoolID: p.ID, TimeoutClientData: &idle, TimeoutMemberData: &t.BackendIdleMS, TimeoutMemberConnect: &t.ConnectMS, ConnLimit: &t.MaxConnections, AllowedCIDRs: allow,
			}).Err
		}}
	}
	update := listeners.UpdateOpts{Name: &l.Name, DefaultPoolID: &p.ID, TimeoutClientData: &idle, TimeoutMemberData: &t.BackendIdleMS, TimeoutMemberConnect: &t.ConnectMS, ConnLimit: &t.MaxConnections, AdminStateUp: new(true)}
	if !slices.Equal(slices.Sorted(slices.Values(have.AllowedCIDRs)), slices.Sorted(slices.Values(allow))) {
		update.AllowedCIDRs = &allow
	} else if have.Name == l.Name && have.DefaultPoolID == p.ID && have.TimeoutClientData == idle && have.TimeoutMemberData == t.BackendIdleMS &&
		have.TimeoutMemberConnect == t.ConnectMS && have.ConnLimit == t.MaxConnections && isSound(have.AdminStateUp, have.ProvisioningStatus) {
		return nil
	}
	return &write{"correct the listener " + l.Name, func(ctx context.Context) error { return listeners.Update(ctx, all.Octavia, have.ID, update).Err }}
}
