package local

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// PutAddress can borrow any address that the host does not use: the local cloud then routes it to the site.
func (p *Provider) PutAddress(ctx context.Context, req provider.AddressRequest) (world.Address, error) {
	tags, token := provider.AddressTags(req.Address), fmt.Sprint(req.Owner.Site, " ", req.Name, " ", req.IPv6)
	if req.Borrowed {
		token = fmt.Sprint(req.Owner.Site, " ", req.IP)
	}
	var address api.Address
	_, err := p.find(ctx, req.Owner, req.NetworkID, req.ID)
	if err == nil {
		address, err = p.cloud.PutAddress(ctx, api.Address{ID: req.ID, Key: key(req.Owner, token), Tags: tags, NetworkID: req.NetworkID, IP: req.IP, IPv6: req.IPv6})
	}
	if err != nil {
		return world.Address{}, fmt.Errorf("set up the local address %s: %w", req.Name, err)
	}
	return toAddress(address)
}

// DeleteAddress succeeds if the address is gone already, and fails while a balancer has it.
func (p *Provider) DeleteAddress(ctx context.Context, owner world.Owner, id string) error {
	return p.delete(ctx, owner, "address", id, p.cloud.DeleteAddress)
}

// ReleaseAddress leaves nothing behind either, since any address can be borrowed here.
func (p *Provider) ReleaseAddress(ctx context.Context, owner world.Owner, id string) error {
	return p.DeleteAddress(ctx, owner, id)
}

func toAddress(a api.Address) (world.Address, error) {
	address, err := a.Tags.Address()
	if err != nil {
		return world.Address{}, fmt.Errorf("local address %s: %w", a.ID, err)
	}
	address.ID, address.IP = a.ID, a.IP
	return address, nil
}

// PutBalancer returns once the balancer listens.
func (p *Provider) PutBalancer(ctx context.Context, req provider.BalancerRequest) (world.Balancer, error) {
	tags := provider.OwnerTags(req.Owner)
	tags[provider.NameTag] = req.Name
	var b api.Balancer
	_, err := p.find(ctx, req.Owner, req.NetworkID, req.ID)
	if err == nil {
		b, err = p.cloud.PutBalancer(ctx, api.Balancer{
			ID: req.ID, Key: key(req.Owner, req.Owner.Site+" "+req.Name), Tags: tags, NetworkID: req.NetworkID,
			Private: req.Private, Floating: req.Floating, Listeners: req.Listeners,
		})
	}
	if err != nil {
		return world.Balancer{}, fmt.Errorf("set up the local balancer %s: %w", req.Name, err)
	}
	return toBalancer(b)
}

// DeleteBalancer returns once the balancer is gone, and succeeds if it was already.
func (p *Provider) DeleteBalancer(ctx context.Context, owner world.Owner, id string) error {
	return p.delete(ctx, owner, "balancer", id, p.cloud.DeleteBalancer)
}

func toBalancer(b api.Balancer) (world.Balancer, error) {
	owner, err := b.Tags.Owner()
	if err != nil {
		return world.Balancer{}, fmt.Errorf("local balancer %s: %w", b.ID, err)
	}
	return world.Balancer{
		ID: b.ID, Owner: owner, Address: b.Address, Sources: []netip.Prefix{netip.PrefixFrom(b.Address, 32)}, Fault: b.Fault,
		BalancerSettings: world.BalancerSettings{Name: b.Tags[provider.NameTag], Private: b.Private, Floating: b.Floating, Listeners: b.Listeners},
	}, nil
}
