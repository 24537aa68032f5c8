package plan

import (
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// catalogOf returns an empty one for a site that has none.
func catalogOf(w *world.World, site string) *world.Catalog {
	if s := w.Sites[site]; s != nil && s.Catalog != nil {
		return s.Catalog
	}
	return &world.Catalog{}
}

// refuseUnknownOffers holds the spec against what each cloud says that it has.
func (r *round) refuseUnknownOffers() {
	for _, site := range keys(r.goal.Spec.Providers) {
		for _, problem := range catalogOf(r.w, site).Problems {
			r.refusal(KindProvider, site, "%s", problem)
		}
	}
	for _, name := range keys(r.goal.Spec.Pools) {
		pool := r.goal.Spec.Pools[name]
		if site := r.w.Sites[pool.Provider]; site != nil && site.Catalog != nil {
			r.refusePool(name, pool, site.Catalog)
		}
	}
	for _, name := range keys(r.goal.Declared().Balancers) {
		b := r.goal.Declared().Balancers[name]
		if why := catalogOf(r.w, b.Provider).NoBalancer; why != "" {
			r.refusal(KindBalancer, name, "provider %s %s; in place of provider, give it `pools:` to run HAProxy on the cluster's machines", b.Provider, why)
		} else if kind := packetBalancer(r.goal.Spec, r.w, name); kind != "" {
			r.refuseListeners(name, b, kind)
		}
	}
}

// refusePool lets a pool that needs no new machine keep a size or image that has been withdrawn, or has got a namesake.
func (r *round) refusePool(name string, pool spec.Pool, catalog *world.Catalog) {
	complete := func() bool {
		have, wanted := 0, shape(pool)
		for _, m := range r.machines {
			if m.hasServer() && m.Entry.Shape == wanted && (m.Entry.Pool == name || m.Entry.Pool == pool.RenamedFrom) {
				have++
			}
		}
		return have >= max(pool.Count, 1)
	}
	check := func(noun, value string, offers world.Offers) (world.Offer, bool) {
		offer, err := offers.One(noun, value)
		if err != nil && (noun == "zone" || !complete()) {
			r.refusal(KindPool, name, "provider %s has %v", pool.Provider, err)
		}
		return offer, err == nil
	}
	size, known := check("size", pool.Size, catalog.Sizes)
	image, _ := check("image", pool.Image, catalog.Images)
	for _, zone := range pool.Zones {
		check("zone", zone, catalog.Zones)
	}
	if pool.Disk.Type != "" {
		check("disk type", pool.Disk.Type, catalog.DiskTypes)
	}
	switch disk := pool.Disk.Size.Count; {
	case disk == 0 && known && catalog.SizedDisks && size.DiskGiB == 0 && !complete():
		r.refusal(KindPool, name, "the size %q has no disk of its own; give the pool one, as in `disk: {size: 50Gi}`", pool.Size)
	case disk != 0 && disk < image.DiskGiB && !complete():
		r.refusal(KindPool, name, "the image %q needs a disk of %dGi; raise disk.size", pool.Image, image.DiskGiB)
	}
}

// packetBalancer names the kind of a cloud's balancer if that only forwards packets. One that exists keeps its kind.
func packetBalancer(cluster *spec.Cluster, w *world.World, name string) string {
	if have, exists := BalancerOf(cluster, w, name); exists {
		return have.Packets
	}
	return catalogOf(w, cluster.Balancers[name].Provider).PacketBalancer
}

func (r *round) refuseListeners(name string, b spec.Balancer, kind string) {
	for _, id := range keys(b.Listeners) {
		given := b.Listeners[id]
		l := ListenerOf(r.goal.Spec, id, given)
		for _, limit := range []struct {
			met  bool
			what string
		}{
			{len(given.Allow) > 0, "has no allow list"},
			{len(given.Allow) == 0 && len(l.Allow) > 0, "cannot keep to access.apiFrom"},
			{l.ProxyProtocol != "", "sends no PROXY header"},
			{l.Algorithm == "least-connections", "cannot count connections"},
			{given.IdleTimeout.Duration != 0, "has no idle timeout"},
			{given.Check != nil && (l.Check.Protocol != spec.TCP || l.Check.Port != l.BackendPort || l.Protocol == spec.UDP), "checks only that the backends' own port is open"},
		} {
			if limit.met {
				r.refusal(KindBalancer, name, "listener %s: the %s balancer of provider %s %s; remove that setting, or use `pools:`", id, kind, b.Provider, limit.what)
			}
		}
	}
}

// Fitted leaves out of listeners what a cloud's balancer has no use for: any check but its only one, and IPv6 clients that never reach it.
func Fitted(b world.Balancer, has spec.Traits) []world.Listener {
	listeners := slices.Clone(b.Listeners)
	for i, l := range listeners {
		if b.Packets != "" {
			listeners[i].Check = world.Check{Protocol: l.Protocol, Port: l.BackendPort}
		}
		if has.Translates {
			listeners[i].Allow = slices.DeleteFunc(slices.Clone(l.Allow), func(p netip.Prefix) bool { return !p.Addr().Is4() })
		}
	}
	return listeners
}
