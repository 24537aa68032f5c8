package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// AllServers goes by each server's first port that has an IPv4 address.
func (p *Provider) AllServers(ctx context.Context) ([]world.Server, error) {
	return with(ctx, p, "list the servers", func(c call) (all []world.Server, err error) {
		listed, serversErr := c.listServers(ctx, "")
		nics, portsErr := c.ports().all(ctx)
		floating, err := c.floatingIPs().all(ctx)
		for _, s := range listed {
			port := pick.First(nics, func(port ports.Port) bool { return port.DeviceID == s.ID && addressOf(&port).IsValid() })
			one := c.toServer(s, world.ServerTags{Machine: s.Name}, port, pick.First(floating, func(f floatingips.FloatingIP) bool { return port != nil && f.PortID == port.ID }))
			if port != nil {
				one.SubnetID = pick.First(port.FixedIPs, func(ip ports.IP) bool { return ip.IPAddress == one.PrivateAddress.String() }).SubnetID
			}
			all = append(all, one)
		}
		return all, cmp.Or(serversErr, portsErr, err)
	})
}

// IsGone implements provider.Neighbourly.
func (p *Provider) IsGone(ctx context.Context, id string) (bool, error) {
	return with(ctx, p, "ask for the server "+id, func(c call) (bool, error) {
		s, err := c.getServer(ctx, id)
		return s == nil && err == nil, err
	})
}

// placeOf is siteOf, or a subnet that others have made, where the owner has no security group.
func (c call) placeOf(ctx context.Context, owner world.Owner, networkID, subnetID string) (s site, err error) {
	if subnetID == "" {
		return c.siteOf(ctx, owner, networkID)
	}
	s.subnet, err = valueOf(subnets.Get(ctx, c.Neutron, subnetID).Extract())
	return s, err
}

// AdoptBalancer takes Octavia's ID for the balancer's key.
func (p *Provider) AdoptBalancer(ctx context.Context, req provider.Adoption) error {
	return p.do(ctx, "adopt the load balancer "+req.ID, func(c call) error {
		if c.Octavia == nil {
			return errors.New("the cloud has no Octavia; check the credentials' region")
		}
		b, balancerErr := valueOf(loadbalancers.Get(ctx, c.Octavia, req.ID).Extract())
		at, placeErr := c.placeOf(ctx, req.Owner, req.NetworkID, req.SubnetID)
		floating, err := c.floatingIPs().all(ctx)
		public, had := pick.First(floating, func(f floatingips.FloatingIP) bool { return f.PortID == b.VipPortID }), tagsIn(b.Tags)
		switch {
		case cmp.Or(balancerErr, placeErr, err) != nil:
			return cmp.Or(balancerErr, placeErr, err)
		case had.IsAtolls() && (had.CheckOwner(req.Owner) != nil || had[provider.NameTag] != req.Name):
			return fmt.Errorf("it serves %s of cluster %s; take that off it first", had[provider.NameTag], had[provider.ClusterIDTag])
		case b.VipSubnetID != at.subnet.ID:
			return fmt.Errorf("it is in subnet %s, and the machines are in %s; build the cluster in that with network.existing, or give the Service its floating IP as loadBalancerIP", b.VipSubnetID, at.subnet.ID)
		case (public == nil) != req.Private:
			return errors.New("only one of it and the Service is private; correct the Service's annotation openstack-internal-load-balancer, or its class")
		case public != nil:
			if req.Sole, err = c.adoptPublic(ctx, req, *public); err != nil {
				return err
			}
		}
		update := loadbalancers.UpdateOpts{Tags: new(flatten(balancerTags(req.BalancerRequest, at), b.Tags))}
		return c.whenActive(ctx, b.ID, func() error { return loadbalancers.Update(ctx, c.Octavia, b.ID, update).Err })
	})
}

// adoptPublic returns the floating IP if it is to be an address with a life of its own.
func (c call) adoptPublic(ctx context.Context, req provider.Adoption, f floatingips.FloatingIP) (netip.Addr, error) {
	if len(req.Addresses) == 0 {
		description := mark{req.Owner, forBalancer, req.ID}.String()
		return netip.Addr{}, cmp.Or(floatingips.Update(ctx, c.Neutron, f.ID, floatingips.UpdateOpts{Description: &description}).Err, c.floatingIPs().tag(ctx, f, provider.OwnerTags(req.Owner)))
	}
	ip, err := netip.ParseAddr(f.FloatingIP)
	if wanted := req.Addresses[0].IP; err != nil || cmp.Or(wanted, ip) != ip {
		return ip, fmt.Errorf("its floating IP is %s, and the Service asks for %s; correct loadBalancerIP", f.FloatingIP, wanted)
	}
	return ip, c.floatingIPs().tag(ctx, f, provider.AddressTags(req.Addresses[0]))
}
