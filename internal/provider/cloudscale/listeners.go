package cloudscale

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// portTag says which listener a pool is for, so that one is found again whose listener was never made.
const portTag = "atoll-port"

// change brings one balancer's children in line, adding before it removes. It can be cut short anywhere and repeated.
type change struct {
	*Provider
	owner            world.Owner
	balancer, subnet string
	parts            balancerParts
}

func (c *change) named(name string) object {
	return object{Name: name, Tags: provider.OwnerTags(c.owner)}
}

// remove returns once the cloud has finished, so that a successor can take the child's place. A balancer that is at work may refuse.
func (c *change) remove(ctx context.Context, path, id string) error {
	err := c.delete(ctx, path, id)
	if cloudhttp.HasStatus(err, http.StatusBadRequest) {
		if _, err = c.awaitBalancer(ctx, c.owner, c.balancer); err == nil {
			err = c.delete(ctx, path, id)
		}
	}
	if err == nil {
		_, err = c.awaitBalancer(ctx, c.owner, c.balancer)
	}
	return err
}

func (c *change) setListeners(ctx context.Context, wanted []world.Listener) error {
	old, kept := c.parts.listenersOf(c.balancer), map[string]bool{}
	for _, want := range wanted {
		have := pick.First(old, func(l listener) bool { return l.listenerPort == listenerPort{want.Protocol, want.Port} })
		poolID, err := c.setPool(ctx, want)
		if err == nil {
			err = c.setListener(ctx, want, have, poolID)
		}
		if err != nil {
			return fmt.Errorf("listener %s: %w", want.Name, err)
		}
		if kept[poolID] = true; have != nil {
			kept[have.UUID] = true
		}
	}
	for _, l := range old {
		if !kept[l.UUID] {
			if err := c.remove(ctx, listenersPath, l.UUID); err != nil {
				return err
			}
		}
	}
	for _, pl := range c.parts.pools {
		if !kept[pl.UUID] {
			if err := c.remove(ctx, poolsPath, pl.UUID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *change) setListener(ctx context.Context, want world.Listener, have *listener, poolID string) error {
	tuning := want.Tuning.Or(usualTuning())
	settings := listenerSettings{[]string{}, want.Idle.Milliseconds(), int64(tuning.ConnectMS), cmp.Or(int64(tuning.BackendIdleMS), want.Idle.Milliseconds())}
	for _, allowed := range want.Allow {
		settings.Allowed = append(settings.Allowed, allowed.String())
	}
	switch {
	case have == nil:
	case have.Pool.UUID != poolID:
		// A listener cannot change its pool, and two cannot share a port.
		if err := c.remove(ctx, listenersPath, have.UUID); err != nil {
			return err
		}
	case have.Name != want.Name || !reflect.DeepEqual(have.listenerSettings, settings):
		return patch(ctx, c.Provider, listenersPath, have.UUID, listenerChange{object{Name: want.Name}, settings})
	default:
		return nil
	}
	request := listenerRequest{listenerChange{c.named(want.Name), settings}, listenerPort{want.Protocol, want.Port}, poolID}
	_, err := cloudhttp.Create(ctx, c.api, listenersPath, request, among(c.Provider, listenersPath, func(l listener) bool { return l.Pool.UUID == poolID }))
	return err
}

// setPool returns a pool that has the listener's settings, check and backends.
func (c *change) setPool(ctx context.Context, want world.Listener) (string, error) {
	port, settings := fmt.Sprint(want.Protocol, "/", want.Port), poolSettingsOf(want)
	tags := provider.OwnerTags(c.owner).With(provider.Tags{portTag: port, backendPortTag: strconv.Itoa(want.BackendPort), checkPortTag: strconv.Itoa(want.Check.Port)})
	fits := func(pl pool) bool {
		// That of an adopted balancer has no tag yet.
		inUse := slices.ContainsFunc(c.parts.listeners, func(l listener) bool {
			return l.Pool.UUID == pl.UUID && l.listenerPort == listenerPort{want.Protocol, want.Port}
		})
		return pl.Balancer.UUID == c.balancer && (pl.Tags[portTag] == port || inUse) && pl.poolSettings == settings
	}
	pl := pick.First(c.parts.pools, fits)
	if pl == nil {
		made, err := cloudhttp.Create(ctx, c.api, poolsPath, poolRequest{object{Name: port, Tags: tags}, settings, c.balancer}, among(c.Provider, poolsPath, fits))
		if err != nil {
			return "", err
		}
		pl = &made
	}
	if err := c.setMembers(ctx, pl.UUID, want); err != nil {
		return "", err
	}
	if err := c.setMonitor(ctx, pl.UUID, want); err != nil {
		return "", err
	}
	if tags = pl.Tags.With(tags); !maps.Equal(tags, pl.Tags) {
		return pl.UUID, patch(ctx, c.Provider, poolsPath, pl.UUID, retag{tags})
	}
	return pl.UUID, nil
}

func (c *change) setMonitor(ctx context.Context, poolID string, want world.Listener) error {
	have, settings := c.parts.monitorOf(poolID), monitorSettingsOf(want)
	switch {
	case have == nil:
	case have.Type != want.Check.Protocol || (settings.HTTP != nil && (have.HTTP == nil || have.HTTP.Version != settings.HTTP.Version)):
		// With no monitor every member counts as up, so no traffic is lost between the two.
		if err := c.remove(ctx, monitorsPath, have.UUID); err != nil {
			return err
		}
	case !reflect.DeepEqual(have.monitorChange, settings):
		if settings.HTTP != nil {
			settings.HTTP.Version = ""
		}
		return patch(ctx, c.Provider, monitorsPath, have.UUID, settings)
	default:
		return nil
	}
	request := monitorRequest{c.named(""), settings, want.Check.Protocol, poolID}
	_, err := cloudhttp.Create(ctx, c.api, monitorsPath, request, among(c.Provider, monitorsPath, func(m monitor) bool { return m.Pool.UUID == poolID }))
	return err
}

func (c *change) setMembers(ctx context.Context, poolID string, want world.Listener) error {
	path, surplus := membersPath(poolID), slices.Clone(c.parts.members[poolID])
	for _, backend := range want.Backends {
		settings := memberSettings{backend.Address, want.BackendPort, want.Check.Port}
		samePlace := func(m member) bool { return m.Address == settings.Address && m.Port == settings.Port }
		if i := slices.IndexFunc(surplus, samePlace); i >= 0 {
			have := surplus[i]
			if surplus = slices.Delete(surplus, i, i+1); have.Enabled && have.Name == backend.Name && cmp.Or(have.MonitorPort, have.Port) == settings.MonitorPort {
				continue
			}
			// A pool has each address and port once, so members make way one at a time.
			if err := c.remove(ctx, path, have.UUID); err != nil {
				return err
			}
		}
		if _, err := cloudhttp.Create(ctx, c.api, path, memberRequest{member{c.named(backend.Name), settings, true}, c.subnet}, among(c.Provider, path, samePlace)); err != nil {
			return fmt.Errorf("member %s: %w", backend.Name, err)
		}
	}
	for _, m := range surplus {
		if err := c.remove(ctx, path, m.UUID); err != nil {
			return err
		}
	}
	return nil
}
