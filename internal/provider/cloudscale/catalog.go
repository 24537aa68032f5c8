package cloudscale

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/world"
)

func (p *Provider) readCatalog(ctx context.Context) (*world.Catalog, error) {
	p.mu.Lock()
	catalog := p.catalog
	p.mu.Unlock()
	if catalog != nil {
		return catalog, nil
	}
	regions, err := cloudhttp.Get[[]region](ctx, p.api, "/regions")
	if err != nil {
		return nil, err
	}
	zone := slug{p.Spec.Zone()}
	if pick.First(regions, func(r region) bool { return r.Slug == p.Spec.Region && slices.Contains(r.Zones, zone) }) == nil {
		var known []string
		for _, r := range regions {
			known = append(known, r.Slug)
		}
		return nil, fmt.Errorf("there is no region %q; use one of %s", p.Spec.Region, strings.Join(known, ", "))
	}
	catalog = &world.Catalog{Zones: world.Offers{{Name: zone.Slug}}, Tuning: usualTuning()}
	for _, list := range []struct {
		path, prefix string
		into         *world.Offers
	}{{"/flavors", "", &catalog.Sizes}, {"/images", "", &catalog.Images}, {"/custom-images", "custom:", &catalog.Images}} {
		offers, err := cloudhttp.Get[[]offer](ctx, p.api, list.path)
		if err != nil {
			return nil, err
		}
		for _, o := range offers {
			if len(o.Zones) > 0 && !slices.Contains(o.Zones, zone) {
				continue
			}
			// The API itself takes the newest of the custom images that share a slug.
			name := list.prefix + o.Slug
			if o.Slug == "" || len(list.into.Called(name)) > 0 {
				name = ""
			}
			*list.into = append(*list.into, world.Offer{Name: name, ID: o.UUID, Cores: o.Cores, MemoryMiB: o.MemoryGB << 10})
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catalog = catalog
	return catalog, nil
}
