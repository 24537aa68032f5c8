package plan

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// Exposed is how far the clouds and machines have got with one Service.
type Exposed struct {
	// Addresses is set once every listener is there, and serves.
	Addresses []netip.Addr
	// Lingers is set while something of it exists, or may.
	Lingers bool
}

// Exposed describes the Services with some keys, as of the last round.
func (p *Planner) Exposed(w *world.World, services []string) map[string]Exposed {
	all, r := map[string]Exposed{}, &round{Planner: p, w: w}
	known := w.Record.Is == world.Present && r.sitesRead()
	var t *traffic
	if known {
		t = r.viewTraffic()
	}
	overlay := OverlayOf(w.Record.Value)
	for _, key := range services {
		exposure, wanted := overlay.Services[key]
		e := Exposed{Lingers: wanted || !known || w.Unsaved() || (t != nil && t.lingers(key))}
		if wanted && t != nil {
			e.Addresses = t.exposed(cmp.Or(exposure.Balancer, key), exposure)
		}
		all[key] = e
	}
	return all
}

func (t *traffic) lingers(key string) bool {
	its := func(l world.Listener) bool { return strings.HasPrefix(l.Name, key) }
	found := t.unsure || t.w.Busy(world.Subject{Kind: world.OfBalancer, Name: key})
	for _, site := range t.w.Sites {
		found = found || slices.ContainsFunc(site.Balancers, func(b world.Balancer) bool { return b.Name == key || slices.ContainsFunc(b.Listeners, its) }) ||
			slices.ContainsFunc(site.Addresses, func(a world.Address) bool { return strings.HasPrefix(a.Name, key) && !a.Keep })
	}
	return found || slices.ContainsFunc(t.hosts, func(m *machine) bool {
		return slices.ContainsFunc(m.traffic().Fronts, func(f world.Front) bool { return slices.ContainsFunc(f.Listeners, its) })
	})
}

func (t *traffic) exposed(balancer string, e spec.Exposure) []netip.Addr {
	complete := func(listeners []world.Listener) bool {
		return !slices.ContainsFunc(keys(e.Listeners), func(name string) bool {
			return !slices.ContainsFunc(listeners, func(l world.Listener) bool { return l.Name == name })
		})
	}
	live := t.entrancesOf(balancer).live
	have, atCloud := BalancerOf(t.goal.Spec, t.w, balancer)
	if atCloud && have.Ready() && complete(have.Listeners) {
		// The vendors' controllers show a balancer's own addresses, so clients may have those.
		if e.Balancer == "" {
			live = append(live, have.Own()...)
		}
		return sortedIPs(live)
	}
	if !atCloud && first(t.hosts, func(m *machine) bool {
		return slices.ContainsFunc(m.traffic().Fronts, func(f world.Front) bool { return f.Balancer == balancer && !complete(f.Listeners) })
	}) == nil {
		return sortedIPs(live)
	}
	return nil
}
