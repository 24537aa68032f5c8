package cloudscale

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	// The API keeps ports with the members, and a pool may have none.
	backendPortTag = "atoll-backend-port"
	checkPortTag   = "atoll-check-port"
	// A balancer calls its members from an address of their subnet that the API does not show.
	subnetTag  = "atoll-subnet"
	privateTag = "atoll-private"
	// titledTag is true if a Service has chosen the balancer's name.
	titledTag = "atoll-titled"

	anyGoodStatus = "200-399"
)

// balancerParts holds the children of some balancers. A listener of Atoll's is a listener with a pool and a monitor of its own.
type balancerParts struct {
	pools     []pool
	listeners []listener
	monitors  []monitor
	// members is by pool.
	members map[string][]member
}

// readParts leaves no child out for lack of a tag, since whatever hangs on a balancer is part of it.
func (p *Provider) readParts(ctx context.Context, balancers []balancer) (parts balancerParts, err error) {
	if len(balancers) == 0 {
		return parts, nil
	}
	var reads errgroup.Group
	reads.SetLimit(8)
	reads.Go(func() (err error) { parts.pools, err = cloudhttp.Get[[]pool](ctx, p.api, poolsPath); return err })
	reads.Go(func() (err error) {
		parts.listeners, err = cloudhttp.Get[[]listener](ctx, p.api, listenersPath)
		return err
	})
	reads.Go(func() (err error) {
		parts.monitors, err = cloudhttp.Get[[]monitor](ctx, p.api, monitorsPath)
		return err
	})
	if err := reads.Wait(); err != nil {
		return parts, err
	}
	parts.pools = slices.DeleteFunc(parts.pools, func(pl pool) bool {
		return pick.First(balancers, func(b balancer) bool { return b.UUID == pl.Balancer.UUID }) == nil
	})
	members := make([][]member, len(parts.pools))
	for i, pl := range parts.pools {
		reads.Go(func() (err error) {
			// A pool may go between the two lists, while its balancer is being changed.
			if members[i], err = cloudhttp.Get[[]member](ctx, p.api, membersPath(pl.UUID)); cloudhttp.HasStatus(err, http.StatusNotFound) {
				return nil
			}
			return err
		})
	}
	err = reads.Wait()
	parts.members = map[string][]member{}
	for i, pl := range parts.pools {
		parts.members[pl.UUID] = members[i]
	}
	return parts, err
}

func (parts balancerParts) pool(id string) *pool {
	return pick.First(parts.pools, func(pl pool) bool { return pl.UUID == id })
}

func (parts balancerParts) monitorOf(pool string) *monitor {
	return pick.First(parts.monitors, func(m monitor) bool { return m.Pool.UUID == pool })
}

func (parts balancerParts) listenersOf(balancer string) []listener {
	return slices.DeleteFunc(slices.Clone(parts.listeners), func(l listener) bool {
		pl := parts.pool(l.Pool.UUID)
		return l.Balancer.UUID != balancer && (pl == nil || pl.Balancer.UUID != balancer)
	})
}

func poolSettingsOf(l world.Listener) poolSettings {
	proxied := map[string]string{"v1": "proxy", "v2": "proxyv2"}[l.ProxyProtocol]
	return poolSettings{strings.ReplaceAll(l.Algorithm, "-", "_"), cmp.Or(proxied, l.Protocol)}
}

func usualTuning() world.Tuning {
	return world.Tuning{ConnectMS: 5000, EveryS: 2, TimeoutS: 1, Rise: 2, Fall: 3, Method: http.MethodGet, Host: "localhost", Version: "1.1"}
}

func monitorSettingsOf(l world.Listener) monitorChange {
	t := l.Tuning.Or(usualTuning())
	settings, codes := monitorChange{t.EveryS, t.TimeoutS, t.Rise, t.Fall, nil}, cmp.Or(t.Codes, anyGoodStatus)
	if l.Check.Status != 0 {
		codes = strconv.Itoa(l.Check.Status)
	}
	if t.Version != usualTuning().Version {
		t.Host = ""
	}
	if l.Check.Protocol == spec.HTTP || l.Check.Protocol == spec.HTTPS {
		settings.HTTP = &monitorHTTP{Codes: strings.Split(codes, ","), Path: l.Check.Path, Version: t.Version, Method: t.Method, Host: t.Host}
	}
	return settings
}

// describe adds a monitor to its listener.
func (m monitor) describe(l *world.Listener) {
	l.Check.Protocol, l.Tuning.EveryS, l.Tuning.TimeoutS, l.Tuning.Rise, l.Tuning.Fall = m.Type, m.DelayS, m.TimeoutS, m.Up, m.Down
	if m.HTTP == nil || (m.Type != spec.HTTP && m.Type != spec.HTTPS) {
		return
	}
	l.Check.Path, l.Tuning.Method, l.Tuning.Host, l.Tuning.Version = m.HTTP.Path, m.HTTP.Method, m.HTTP.Host, m.HTTP.Version
	codes := strings.Join(m.HTTP.Codes, ",")
	if l.Check.Status, _ = strconv.Atoi(codes); l.Check.Status == 0 && codes != anyGoodStatus {
		l.Tuning.Codes = codes
	}
}

func toBalancer(b balancer, parts balancerParts, floating []floatingIP) (world.Balancer, error) {
	owner, err := b.Tags.Owner()
	if err != nil {
		return world.Balancer{}, fmt.Errorf("load balancer %s: %w", b.UUID, err)
	}
	// Its other statuses speak of its members' health, which is no fault of its own.
	listed := world.Balancer{ID: b.UUID, Owner: owner, Busy: b.Status == changing}
	listed.Name, listed.Private = b.Tags[provider.NameTag], b.Tags[privateTag] == "true"
	if vip := pick.First(b.VIPs, func(a address) bool { return a.Address.Is4() }); vip != nil {
		listed.Address = vip.Address
	}
	if vip := pick.First(b.VIPs, func(a address) bool { return a.Address.Is6() }); vip != nil {
		listed.Address6 = vip.Address
	}
	if b.Tags[titledTag] == "true" {
		listed.Title = b.Name
	}
	if source, err := netip.ParsePrefix(b.Tags[subnetTag]); err == nil {
		listed.Sources = []netip.Prefix{source}
	}
	for _, f := range floating {
		if f.holder() == b.UUID && f.Tags.AtSite(owner) {
			listed.Floating = append(listed.Floating, f.Network.Addr())
		}
	}
	slices.SortFunc(listed.Floating, netip.Addr.Compare)
	used := map[string]bool{}
	for _, l := range parts.listenersOf(b.UUID) {
		translated, outdated := parts.toListener(l)
		used[l.Pool.UUID], listed.Listeners, listed.Outdated = true, append(listed.Listeners, translated), cmp.Or(listed.Outdated, outdated)
	}
	slices.SortFunc(listed.Listeners, func(a, b world.Listener) int { return cmp.Compare(a.Name, b.Name) })
	if spare := pick.First(parts.pools, func(pl pool) bool { return pl.Balancer.UUID == b.UUID && !used[pl.UUID] }); spare != nil {
		listed.Outdated = "no listener uses its pool " + spare.Name
	}
	return listed, nil
}

// toListener also says what differs from how Atoll would have made it, where the listener cannot.
func (parts balancerParts) toListener(l listener) (listed world.Listener, outdated string) {
	listed = world.Listener{Name: l.Name, Port: l.Port, Protocol: l.Protocol, Idle: time.Duration(l.ClientIdleMS) * time.Millisecond}
	for _, text := range l.Allowed {
		allowed, _ := netip.ParsePrefix(text) // One that is invalid differs from any in the spec.
		listed.Allow = append(listed.Allow, allowed)
	}
	if listed.Tuning.ConnectMS = int(l.ConnectMS); l.MemberIdleMS != l.ClientIdleMS {
		listed.Tuning.BackendIdleMS = int(l.MemberIdleMS)
	}
	pl := parts.pool(l.Pool.UUID)
	if pl == nil {
		return listed, outdated
	}
	listed.Algorithm, listed.ProxyProtocol = strings.ReplaceAll(pl.Algorithm, "_", "-"), map[string]string{"proxy": "v1", "proxyv2": "v2"}[pl.Protocol]
	// A tag that is no number reads as 0, which is no port of any spec.
	listed.BackendPort, _ = strconv.Atoi(pl.Tags[backendPortTag])
	listed.Check.Port, _ = strconv.Atoi(pl.Tags[checkPortTag])
	if m := parts.monitorOf(pl.UUID); m != nil {
		m.describe(&listed)
	}
	listed.Tuning = listed.Tuning.Without(usualTuning())
	for _, m := range parts.members[pl.UUID] {
		if !listed.Has(m.Name) {
			listed.Backends = append(listed.Backends, world.Backend{Name: m.Name, Address: m.Address})
		}
		if !m.Enabled || m.Port != listed.BackendPort || cmp.Or(m.MonitorPort, m.Port) != listed.Check.Port {
			outdated = "its member " + m.Name + " is disabled or has other ports"
		}
	}
	slices.SortFunc(listed.Backends, func(a, b world.Backend) int { return world.CompareNames(a.Name, b.Name) })
	return listed, outdated
}
