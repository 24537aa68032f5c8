package cloudscale

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// PutBalancer gives the balancer its floating IPs last, once it listens.
func (p *Provider) PutBalancer(ctx context.Context, req provider.BalancerRequest) (world.Balancer, error) {
	b, err := p.putBalancer(ctx, req)
	return b, failed(err, "set up the load balancer", req.Name)
}

func (p *Provider) putBalancer(ctx context.Context, req provider.BalancerRequest) (listed world.Balancer, err error) {
	s, err := p.placeOf(ctx, req)
	if err != nil {
		return listed, err
	}
	b, err := p.ensureBalancer(ctx, req, s)
	if err == nil {
		b, err = p.awaitBalancer(ctx, req.Owner, b.UUID)
	}
	if err != nil {
		return listed, err
	}
	parts, err := p.readParts(ctx, []balancer{b})
	if err != nil {
		return listed, err
	}
	if err := (&change{p, req.Owner, b.UUID, s.UUID, parts}).setListeners(ctx, req.Listeners); err != nil {
		return listed, err
	}
	if b, err = p.awaitBalancer(ctx, req.Owner, b.UUID); err != nil {
		return listed, err
	}
	if err := p.setFloating(ctx, req, b.UUID); err != nil {
		return listed, err
	}
	// Read back, it shows a setting that the API has taken and not kept.
	floating, err := owned[floatingIP](ctx, p, floatingPath, req.Owner)
	if err == nil {
		parts, err = p.readParts(ctx, []balancer{b})
	}
	if err != nil {
		return listed, err
	}
	return toBalancer(b, parts, floating)
}

func (p *Provider) ensureBalancer(ctx context.Context, req provider.BalancerRequest, s subnet) (balancer, error) {
	want := object{Name: cmp.Or(req.Title, nameFor(req.Owner, req.Name)), Tags: balancerTags(req, s)}
	if req.ID == "" {
		request := balancerRequest{object: want, Zone: p.Spec.Zone(), Flavor: "lb-standard"}
		if req.Private {
			request.VIPs = []addressRequest{{s.UUID, req.Inside}}
		}
		return ensure(ctx, p, balancersPath, request, amongOwn(p, balancersPath, req.Owner, func(b balancer) bool {
			return b.Tags[provider.NameTag] == req.Name && b.Tags[privateTag] == want.Tags[privateTag]
		}))
	}
	b, err := existing[balancer](ctx, p, balancersPath, req.Owner, req.ID)
	if err != nil || (b.Tags[provider.NameTag] == req.Name && b.Tags[titledTag] == want.Tags[titledTag] && cmp.Or(req.Title, b.Name) == b.Name) {
		return b, err
	}
	if err := patch(ctx, p, balancersPath, b.UUID, object{Name: want.Name}); err != nil {
		return b, err
	}
	return b, patch(ctx, p, balancersPath, b.UUID, retag{b.Tags.With(provider.Tags{provider.NameTag: req.Name, titledTag: want.Tags[titledTag]})})
}

// awaitBalancer must not wait for "running", which a balancer reaches only with healthy members.
func (p *Provider) awaitBalancer(ctx context.Context, owner world.Owner, id string) (b balancer, err error) {
	err = cloudhttp.Poll(ctx, "the cloud to finish its work on it", changeLimit, func(ctx context.Context) (done bool, err error) {
		b, err = existing[balancer](ctx, p, balancersPath, owner, id)
		return b.Status != changing, err
	})
	return b, err
}

func (p *Provider) setFloating(ctx context.Context, req provider.BalancerRequest, id string) error {
	all, err := owned[floatingIP](ctx, p, floatingPath, req.Owner)
	if err != nil {
		return err
	}
	for _, ip := range req.Floating {
		f := pick.First(all, func(f floatingIP) bool { return f.Network.Addr() == ip })
		if f == nil {
			return fmt.Errorf("floating IP %s: %w", ip, provider.ErrNotOwned)
		}
		if err := p.point(ctx, req.Owner, *f, retarget{Balancer: id}); err != nil {
			return err
		}
	}
	for _, f := range all {
		if f.holder() == id && !slices.Contains(req.Floating, f.Network.Addr()) {
			if err := patch(ctx, p, floatingPath, f.id(), retag{f.Tags.With(provider.Tags{leftTag: id})}); err != nil {
				return err
			}
		}
	}
	return nil
}

// DeleteBalancer leaves its children to the cloud, which deletes them with it.
func (p *Provider) DeleteBalancer(ctx context.Context, owner world.Owner, id string) error {
	return failed(p.deleteSlow(ctx, balancersPath, owner, id), "delete the load balancer", id)
}
