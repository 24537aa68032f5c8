package cloudscale

import (
	"context"
	"errors"
	"fmt"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// publicMTU bounds the mesh whatever the private network could carry.
const publicMTU = 1500

func nameFor(owner world.Owner, name string) string { return owner.ClusterName + "-" + name }

// CreateNetwork makes the network of the region's zone, and its subnet.
func (p *Provider) CreateNetwork(ctx context.Context, req provider.NetworkRequest) (world.Network, error) {
	n, err := p.createNetwork(ctx, req)
	if err != nil {
		return world.Network{}, failed(err, "set up the network", nameFor(req.Owner, req.Owner.Site))
	}
	return p.toNetwork(n)
}

func (p *Provider) createNetwork(ctx context.Context, req provider.NetworkRequest) (network, error) {
	cidr, err := provider.ChooseRange(req.Owner, req.Avoid)
	if err != nil {
		return network{}, err
	}
	tags := provider.OwnerTags(req.Owner)
	n, err := ensure(ctx, p, networksPath, networkRequest{object: object{Name: nameFor(req.Owner, req.Owner.Site), Tags: tags}, Zone: p.Spec.Zone(), MTU: publicMTU},
		amongOwn(p, networksPath, req.Owner, func(network) bool { return true }))
	if err != nil || len(n.Subnets) > 0 {
		return n, err
	}
	made, err := cloudhttp.Create(ctx, p.api, subnetsPath, subnetRequest{object{Tags: tags}, n.UUID, cidr}, func(ctx context.Context) (*subnet, error) {
		now, err := existing[network](ctx, p, networksPath, req.Owner, n.UUID)
		return pick.First(now.Subnets, func(subnet) bool { return true }), err
	})
	n.Subnets = []subnet{made}
	return n, err
}

func (p *Provider) toNetwork(n network) (world.Network, error) {
	owner, err := n.Tags.Owner()
	if err == nil && p.inFull(n.Tags) && n.Zone.Slug != p.Spec.Zone() {
		err = fmt.Errorf("it is in zone %s, and the spec says region %s; set that back, and add another provider to move pools to", n.Zone.Slug, p.Spec.Region)
	}
	if err != nil {
		return world.Network{}, fmt.Errorf("network %s: %w", n.UUID, err)
	}
	listed := world.Network{ID: n.UUID, Owner: owner, MTU: min(n.MTU, publicMTU), Outdated: "it has no subnet"}
	if len(n.Subnets) > 0 {
		listed.Subnet, listed.SubnetID, listed.Outdated = n.Subnets[0].CIDR, n.Subnets[0].UUID, ""
	}
	return listed, nil
}

// subnetOf also proves that the network is the owner's.
func (p *Provider) subnetOf(ctx context.Context, owner world.Owner, id string) (subnet, error) {
	release, err := p.turns.Take(ctx, id)
	if err != nil {
		return subnet{}, err
	}
	defer release()
	p.mu.Lock()
	n, known := p.networks[id]
	p.mu.Unlock()
	if !known {
		if n, err = existing[network](ctx, p, networksPath, owner, id); err != nil {
			return subnet{}, fmt.Errorf("network %s: %w", id, err)
		}
		if len(n.Subnets) == 0 {
			return subnet{}, fmt.Errorf("network %s has no subnet; run the command again", id)
		}
		p.mu.Lock()
		p.networks[id] = n
		p.mu.Unlock()
	}
	return n.Subnets[0], n.Tags.CheckOwner(owner)
}

// DeleteNetwork takes the router and the server groups with it, which nothing else lists.
func (p *Provider) DeleteNetwork(ctx context.Context, owner world.Owner, id string) error {
	return failed(p.deleteNetwork(ctx, owner, id), "delete the network", id)
}

func (p *Provider) deleteNetwork(ctx context.Context, owner world.Owner, id string) error {
	if n, err := fetch[network](ctx, p, networksPath, owner, id); n == nil {
		return err
	}
	if servers, err := owned[server](ctx, p, serversPath, owner); err != nil {
		return err
	} else if len(servers) > 0 {
		return fmt.Errorf("it still has the server %s; delete that first", servers[0].Name)
	}
	if err := errors.Join(p.deleteRouters(ctx, owner), p.deleteGroups(ctx, owner)); err != nil {
		return err
	}
	p.mu.Lock()
	delete(p.networks, id)
	p.mu.Unlock()
	return p.delete(ctx, networksPath, id)
}
