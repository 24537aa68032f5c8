package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// An address is a floating IP and a port of no server, which reserves the private address that
// machines hold in turn. The floating IP leads to that port whenever no balancer has it.

// addressTurn is held for every change of an address, since two of them may change one machine's port.
const addressTurn = "addresses"

// addressTags goes by the tags, since a borrowed IP keeps its description. That stands in until a new one is tagged.
func addressTags(f floatingips.FloatingIP) provider.Tags {
	if tags := tagsIn(f.Tags); tags[provider.NameTag] != "" {
		return tags
	}
	if m := markIn(f.Description); m.use == forAddress {
		return provider.AddressTags(world.Address{Owner: m.Owner, Name: m.name})
	}
	return nil
}

// holderOf returns the owner's balancer that has a floating IP, or nil.
func holderOf(f floatingips.FloatingIP, owner world.Owner, all []loadbalancers.LoadBalancer) *loadbalancers.LoadBalancer {
	return pick.First(all, func(b loadbalancers.LoadBalancer) bool {
		return f.PortID != "" && b.VipPortID == f.PortID && tagsIn(b.Tags).AtSite(owner)
	})
}

func allows(port ports.Port, ip netip.Addr) bool {
	return slices.ContainsFunc(port.AllowedAddressPairs, func(pair ports.AddressPair) bool { return pair.IPAddress == ip.String() })
}

func (c call) toAddresses(all contents) (listed []world.Address, err error) {
	for _, f := range all.floating {
		a, failure := c.toAddress(f, all)
		if failure == nil {
			listed = append(listed, a)
		}
		err = errors.Join(err, c.ifMine(addressTags(f), "floating IP "+f.FloatingIP, failure))
	}
	return listed, err
}

func (c call) toAddress(f floatingips.FloatingIP, all contents) (world.Address, error) {
	a, err := addressTags(f).Address()
	if err != nil {
		return a, err
	}
	inside := c.ports().among(all.ports, mark{a.Owner, forInside, f.ID})
	a.ID, a.Inside = f.ID, addressOf(inside)
	for _, port := range all.ports {
		if m := markIn(port.Description); m.is(a.Owner, forMachine) && allows(port, a.Inside) {
			a.Holders = append(a.Holders, m.name)
		}
	}
	switch slices.Sort(a.Holders); {
	case inside == nil || !c.floatingIPs().tagged(f) || !c.ports().tagged(*inside):
		a.Outdated = "it lacks its port or its tags"
	case f.PortID != inside.ID && holderOf(f, a.Owner, all.balancers) == nil:
		a.Outdated = "it leads neither to its port nor to a balancer of the cluster"
	}
	a.IP, err = netip.ParseAddr(f.FloatingIP)
	return a, err
}

// PutAddress keeps the tags that others have put on a floating IP.
func (p *Provider) PutAddress(ctx context.Context, req provider.AddressRequest) (world.Address, error) {
	return with(ctx, p, "set up the floating IP "+req.Name, func(c call) (listed world.Address, err error) {
		at, err := c.placeOf(ctx, req.Owner, req.NetworkID, req.SubnetID)
		if err != nil {
			return listed, err
		}
		release, err := c.turns.Take(ctx, addressTurn)
		if err != nil {
			return listed, err
		}
		defer release()
		f, err := c.claim(ctx, req)
		if err != nil {
			return listed, err
		}
		inside, err := c.ensurePort(ctx, at, mark{req.Owner, forInside, f.ID}, nameFor(req.Owner, req.Name))
		if err != nil {
			return listed, fmt.Errorf("its port: %w", err)
		}
		var all contents
		if all.balancers, err = c.listBalancers(ctx); err == nil && holderOf(f, req.Owner, all.balancers) == nil {
			err = c.bind(ctx, f, inside.ID)
		}
		if err == nil {
			all.ports, err = c.setHolders(ctx, req.Owner, addressOf(&inside), req.Holders)
		}
		if err == nil {
			f, err = valueOf(floatingips.Get(ctx, c.Neutron, f.ID).Extract())
		}
		if err != nil {
			return listed, err
		}
		return c.toAddress(f, all)
	})
}

// claim finds or allocates the floating IP, and tags it.
func (c call) claim(ctx context.Context, req provider.AddressRequest) (f floatingips.FloatingIP, err error) {
	find := func(ctx context.Context) (*floatingips.FloatingIP, error) {
		all, err := c.floatingIPs().all(ctx)
		return pick.First(all, func(f floatingips.FloatingIP) bool {
			if req.ID != "" || req.IP.IsValid() {
				return f.ID == req.ID || (req.ID == "" && f.FloatingIP == req.IP.String())
			}
			a, _ := addressTags(f).Address()
			return addressTags(f).AtSite(req.Owner) && a.Name == req.Name && !a.Borrowed
		}), err
	}
	f, err = once(ctx, c, func() (*floatingips.FloatingIP, error) {
		if req.ID != "" || req.IP.IsValid() {
			return nil, fmt.Errorf("the project has no floating IP %s; correct ip, or leave it out to allocate one", req.IP)
		} else if req.IPv6 {
			return nil, errors.New("a floating IP is IPv4; leave family out")
		}
		return c.allocate(ctx, mark{req.Owner, forAddress, req.Name})
	}, find)
	switch ours := addressTags(f).AtSite(req.Owner); {
	case err != nil:
		return f, err
	case !ours && (req.ID != "" || c.floatingIPs().tagged(f) || markIn(f.Description).ClusterID != ""):
		return f, fmt.Errorf("%s: %w; take it out of the cluster that has it first", f.FloatingIP, provider.ErrNotOwned)
	case !ours && f.PortID != "":
		return f, fmt.Errorf("%s leads to the port %s, and that traffic would stop; disassociate it first", f.FloatingIP, f.PortID)
	}
	if tags := provider.AddressTags(req.Address); !slices.Equal(flatten(tags, nil), flatten(tagsIn(f.Tags), nil)) {
		err = c.floatingIPs().tag(ctx, f, tags)
	}
	return f, err
}

// setHolders lets exactly these machines answer for an address, and returns the project's ports.
func (c call) setHolders(ctx context.Context, owner world.Owner, inside netip.Addr, holders []string) ([]ports.Port, error) {
	all, err := c.ports().all(ctx)
	for i, port := range all {
		m := markIn(port.Description)
		wanted := slices.Contains(holders, m.name)
		if err != nil || !m.is(owner, forMachine) || allows(port, inside) == wanted {
			continue
		}
		pairs := slices.DeleteFunc(append([]ports.AddressPair{}, port.AllowedAddressPairs...), func(pair ports.AddressPair) bool { return pair.IPAddress == inside.String() })
		if wanted {
			pairs = append(pairs, ports.AddressPair{IPAddress: inside.String()})
		}
		all[i].AllowedAddressPairs = pairs
		err = keystone.UnlessGone(ports.Update(ctx, c.Neutron, port.ID, ports.UpdateOpts{AllowedAddressPairs: &pairs}).Err)
	}
	return all, err
}

// DeleteAddress succeeds if the address is gone already, and fails while a balancer has it.
func (p *Provider) DeleteAddress(ctx context.Context, owner world.Owner, id string) error {
	return p.do(ctx, "delete the floating IP "+id, func(c call) error {
		return c.giveUp(ctx, owner, id, false, func(f floatingips.FloatingIP) error { return c.floatingIPs().delete(ctx, f) })
	})
}

// ReleaseAddress succeeds on an address that is no cluster's any more.
func (p *Provider) ReleaseAddress(ctx context.Context, owner world.Owner, id string) error {
	return p.do(ctx, "give back the floating IP "+id, func(c call) error {
		return c.giveUp(ctx, owner, id, true, func(f floatingips.FloatingIP) error {
			if markIn(f.Description).ClusterID != "" {
				if err := floatingips.Update(ctx, c.Neutron, f.ID, floatingips.UpdateOpts{Description: new(string)}).Err; err != nil {
					return err
				}
			}
			return c.floatingIPs().tag(ctx, f, nil)
		})
	})
}

// giveUp removes the port first, since only the floating IP shows in a list.
func (c call) giveUp(ctx context.Context, owner world.Owner, id string, mayBeFree bool, last func(floatingips.FloatingIP) error) error {
	release, err := c.turns.Take(ctx, addressTurn)
	if err != nil {
		return err
	}
	defer release()
	f, err := valueOf(floatingips.Get(ctx, c.Neutron, id).Extract())
	if err != nil || (mayBeFree && !addressTags(f).IsAtolls()) {
		return keystone.UnlessGone(err)
	}
	balancers, err := c.listBalancers(ctx)
	if err = cmp.Or(err, addressTags(f).CheckOwner(owner)); err != nil {
		return err
	} else if b := holderOf(f, owner, balancers); b != nil {
		return fmt.Errorf("the balancer %s still has it; take it off that first", b.Name)
	}
	inside, err := c.ports().find(ctx, mark{owner, forInside, id})
	if inside != nil {
		if _, err = c.setHolders(ctx, owner, addressOf(inside), nil); err == nil {
			err = c.ports().deleteMarked(ctx, mark{owner, forInside, id})
		}
	}
	if err != nil {
		return err
	}
	return last(f)
}

// lead gives a balancer's port exactly these addresses. Others that one of former has go back to their own ports.
func (c call) lead(ctx context.Context, owner world.Owner, ips []netip.Addr, portID string, former []loadbalancers.LoadBalancer) error {
	release, err := c.turns.Take(ctx, addressTurn)
	if err != nil {
		return err
	}
	defer release()
	all, err := c.floatingIPs().all(ctx)
	if err != nil {
		return err
	}
	all = pick.Where(all, func(f floatingips.FloatingIP) bool { return addressTags(f).AtSite(owner) })
	for _, f := range all {
		if ip, _ := netip.ParseAddr(f.FloatingIP); slices.Contains(ips, ip) || holderOf(f, owner, former) == nil {
			continue
		}
		inside, err := c.ports().find(ctx, mark{owner, forInside, f.ID})
		if err = cmp.Or(err, c.bind(ctx, f, cmp.Or(inside, &ports.Port{}).ID)); err != nil {
			return err
		}
	}
	for _, ip := range ips {
		f := pick.First(all, func(f floatingips.FloatingIP) bool { return f.FloatingIP == ip.String() })
		if f == nil {
			return fmt.Errorf("floating IP %s: %w", ip, provider.ErrNotOwned)
		} else if err := c.bind(ctx, *f, portID); err != nil {
			return err
		}
	}
	return nil
}
