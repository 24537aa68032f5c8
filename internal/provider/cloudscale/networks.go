package cloudscale

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/cloudhttp"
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
	cidr, free := chooseRange(req.Owner, req.Avoid)
	if !free {
		return network{}, errors.New("the cluster's own ranges leave no private /20; narrow those under network")
	}
	tags := provider.OwnerTags(req.Owner)
	n, err := ensure(ctx, p, networksPath, networkRequest{object: object{Name: nameFor(req.Owner, req.Owner.Site), Tags: tags}, Zone: p.Spec.Zone(), MTU: publicMTU},
		amongOwn(p, networksPath, req.Owner, func(network) bool { return true }))
	if err != nil || len(n.Subnets) > 0 {
		return n, err
	}
	made, err := cloudhttp.Create(ctx, p.api, subnetsPath, subnetRequest{object{Tags: tags}, n.UUID, cidr}, func(ctx context.Context) (*subnet, error) {
		now, err := existing[network](ctx, p, networksPath, req.Owner, n.UUID)
		return first(now.Subnets, func(subnet) bool { return true }), err
	})
	n.Subnets = []subnet{made}
	return n, err
}

// chooseRange starts from a place that follows from the owner, so that two sites or clusters seldom share a range.
func chooseRange(owner world.Owner, avoid []netip.Prefix) (netip.Prefix, bool) {
	start := crc32.ChecksumIEEE([]byte(owner.ClusterID + owner.Site))
	// Docker takes 172.17.0.0/16.
	for _, space := range []struct {
		a, b  byte
		count uint32
	}{{172, 18, 14 * 16}, {192, 168, 16}, {10, 0, 256 * 16}} {
		for i := range space.count {
			n := (start%space.count + i) % space.count
			if cidr := netip.PrefixFrom(netip.AddrFrom4([4]byte{space.a, space.b + byte(n/16), byte(n%16) << 4, 0}), 20); !slices.ContainsFunc(avoid, cidr.Overlaps) {
				return cidr, true
			}
		}
	}
	return netip.Prefix{}, false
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
		listed.Subnet, listed.Outdated = n.Subnets[0].CIDR, ""
	}
	return listed, nil
}

// subnetOf also proves that the network is the owner's.
func (p *Provider) subnetOf(ctx context.Context, owner world.Owner, id string) (subnet, error) {
	release, err := p.turns.take(ctx, id)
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
