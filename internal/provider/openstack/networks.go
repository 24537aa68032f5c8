package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// publicMTU bounds the mesh whatever the private network could carry.
const publicMTU = 1500

// site is where a cluster's ports go. Its security group is the cluster's own even if the subnet is borrowed.
type site struct {
	subnet subnets.Subnet
	group  groups.SecGroup
}

func (s site) cidr() netip.Prefix {
	cidr, _ := netip.ParsePrefix(s.subnet.CIDR) // It is invalid while there is no subnet.
	return cidr
}

// networkID stands for the network, subnet, router and security group together, whichever of them exist.
func networkID(owner world.Owner) string { return owner.ClusterID + "/" + owner.Site }

func (o *catalog) siteMark(owner world.Owner) mark {
	return mark{owner, forSite, cmp.Or(o.lent.ID, ownSubnet)}
}

// CreateNetwork also clears away what interrupted work has left.
func (p *Provider) CreateNetwork(ctx context.Context, req provider.NetworkRequest) (world.Network, error) {
	return with(ctx, p, "set up the network "+nameFor(req.Owner, req.Owner.Site), func(c call) (listed world.Network, err error) {
		if req.Owner.ClusterID == "" {
			return listed, provider.ErrNoOwner
		}
		release, err := c.turns.Take(ctx, networkID(req.Owner))
		if err != nil {
			return listed, err
		}
		defer release()
		if err := c.buildSite(ctx, req); err != nil {
			return listed, err
		}
		all, err := c.contents(ctx)
		if err == nil {
			_, err = c.tidy(ctx, req.Owner, all, true)
		}
		if err != nil {
			return listed, err
		}
		return c.toNetwork(ctx, req.Owner, all)
	})
}

func (c call) buildSite(ctx context.Context, req provider.NetworkRequest) error {
	offers, err := c.readCatalog(ctx)
	if err != nil {
		return err
	} else if len(offers.Problems) > 0 {
		return errors.New(offers.Problems[0])
	}
	m, s := offers.siteMark(req.Owner), site{subnet: offers.lent}
	if taken := pick.First(req.Avoid, s.cidr().Overlaps); taken != nil {
		return fmt.Errorf("the subnet %s overlaps %s, one of the cluster's own ranges; choose another range under network", s.cidr(), taken)
	}
	if c.Lent == nil {
		if s.subnet, err = c.buildSubnet(ctx, m, req.Avoid); err != nil {
			return err
		}
		if err := c.buildRouter(ctx, m, s.subnet, offers.external); err != nil {
			return fmt.Errorf("its router: %w", err)
		}
	}
	s.group, err = c.securityGroups().ensure(ctx, m, func() (*groups.SecGroup, error) {
		return groups.Create(ctx, c.Neutron, groups.CreateOpts{Name: nameFor(m.Owner, m.Site), Description: m.String()}).Extract()
	})
	if err == nil {
		err = c.setRules(ctx, s, req.Open)
	}
	if err != nil {
		return fmt.Errorf("its security group: %w", err)
	}
	return nil
}

func (p *Provider) nameservers() []string {
	servers := []string{}
	for _, ip := range p.Spec.Nameservers {
		servers = append(servers, ip.String())
	}
	return servers
}

// hasResolvers leaves a subnet's alone if the spec names none, since a cloud may fill in its own.
func (p *Provider) hasResolvers(s subnets.Subnet) bool {
	return len(p.Spec.Nameservers) == 0 || slices.Equal(s.DNSNameservers, p.nameservers())
}

func (c call) buildSubnet(ctx context.Context, m mark, avoid []netip.Prefix) (s subnets.Subnet, err error) {
	cidr, err := provider.ChooseRange(m.Owner, avoid)
	if err != nil {
		return s, err
	}
	n, err := c.networks().ensure(ctx, m, func() (*network, error) {
		var made network
		return &made, networks.Create(ctx, c.Neutron, networks.CreateOpts{Name: nameFor(m.Owner, m.Site), Description: m.String()}).ExtractInto(&made)
	})
	if err != nil {
		return s, err
	}
	s, err = c.subnets().ensure(ctx, m, func() (*subnets.Subnet, error) {
		return subnets.Create(ctx, c.Neutron, subnets.CreateOpts{
			Name: n.Name, Description: m.String(), NetworkID: n.ID, CIDR: cidr.String(), IPVersion: gophercloud.IPv4, DNSNameservers: c.nameservers(),
		}).Extract()
	})
	if err == nil && !c.hasResolvers(s) {
		err = subnets.Update(ctx, c.Neutron, s.ID, subnets.UpdateOpts{DNSNameservers: new(c.nameservers())}).Err
	}
	return s, err
}

// isInterface reports whether a port joins a router to a subnet.
func isInterface(port ports.Port, routerID string) bool {
	return port.DeviceID == routerID && (strings.HasPrefix(port.DeviceOwner, "network:router_interface") || port.DeviceOwner == "network:ha_router_replicated_interface")
}

func joins(all []ports.Port, routerID, subnetID string) bool {
	return slices.ContainsFunc(all, func(port ports.Port) bool {
		return isInterface(port, routerID) && slices.ContainsFunc(port.FixedIPs, func(ip ports.IP) bool { return ip.SubnetID == subnetID })
	})
}

func (c call) buildRouter(ctx context.Context, m mark, s subnets.Subnet, external string) error {
	gateway := &routers.GatewayInfo{NetworkID: external}
	r, err := c.routers().ensure(ctx, m, func() (*routers.Router, error) {
		return routers.Create(ctx, c.Neutron, routers.CreateOpts{Name: s.Name, Description: m.String(), GatewayInfo: gateway}).Extract()
	})
	if err == nil && r.GatewayInfo.NetworkID != external {
		err = routers.Update(ctx, c.Neutron, r.ID, routers.UpdateOpts{GatewayInfo: gateway}).Err
	}
	joined := func() bool {
		all, failure := keystone.List(ctx, ports.List(c.Neutron, ports.ListOpts{DeviceID: r.ID}), ports.ExtractPorts)
		return failure == nil && joins(all, r.ID, s.ID)
	}
	if err != nil || joined() {
		return err
	}
	// A repeat of a request that took effect is refused, so the list has the last word.
	if err := routers.AddInterface(ctx, c.Neutron, r.ID, routers.AddInterfaceOpts{SubnetID: s.ID}).Err; err != nil && !joined() {
		return err
	}
	return nil
}

func (c call) toNetworks(ctx context.Context, all contents) (listed []world.Network, err error) {
	seen := map[world.Owner]bool{}
	for _, m := range all.marks() {
		switch {
		case m.use == unreadable && c.Mine(m.ClusterID):
			return nil, errors.New("a description of one of the cluster's resources is in a format that this Atoll does not know; use a newer Atoll")
		case m.use != forSite || seen[m.Owner]:
			continue
		}
		n := world.Network{ID: networkID(m.Owner), Owner: m.Owner}
		if seen[m.Owner] = true; c.inFull(m.Owner) {
			if n, err = c.toNetwork(ctx, m.Owner, all); err == nil && n.Outdated == "" {
				n.Outdated, err = c.tidy(ctx, m.Owner, all, false)
			}
		}
		if err != nil {
			return nil, err
		}
		listed = append(listed, n)
	}
	return listed, nil
}

func (c call) toNetwork(ctx context.Context, owner world.Owner, all contents) (world.Network, error) {
	listed := world.Network{ID: networkID(owner), Owner: owner, MTU: publicMTU}
	offers, err := c.readCatalog(ctx)
	if err != nil {
		return listed, err
	}
	m, s := offers.siteMark(owner), site{subnet: offers.lent}
	if made := pick.First(all.marks(), func(other mark) bool { return other.is(owner, forSite) && other != m }); made != nil && len(offers.Problems) == 0 {
		return listed, fmt.Errorf("the cluster is in the subnet %q, and network.existing cannot change; set it back, and add another provider to move pools to", made.name)
	}
	var lacks []string
	lack := func(is bool, what string) {
		if is {
			lacks = append(lacks, what)
		}
	}
	mtu := offers.lentMTU
	if c.Lent == nil {
		n, subnet, r := c.networks().among(all.networks, m), c.subnets().among(all.subnets, m), c.routers().among(all.routers, m)
		if lack(n == nil || subnet == nil || r == nil, "it lacks its network, subnet or router"); len(lacks) == 0 {
			mtu, s.subnet = n.MTU, *subnet
			lack(!joins(all.ports, r.ID, subnet.ID) || r.GatewayInfo.NetworkID != offers.external, "its router does not join the subnet to the external network")
			lack(!c.hasResolvers(*subnet), "its resolvers have changed")
			lack(!c.networks().tagged(*n) || !c.subnets().tagged(*subnet) || !c.routers().tagged(*r), "it lacks its tags")
		}
	}
	group := c.securityGroups().among(all.groups, m)
	if lack(group == nil, "it lacks its security group"); group != nil {
		s.group = *group
		listed.Open = s.openings()
		missing, surplus := s.compareRules(listed.Open)
		lack(len(missing)+len(surplus) > 0, "the rules of its security group have been changed")
		lack(!c.securityGroups().tagged(*group), "it lacks its tags")
	}
	listed.SubnetID = s.subnet.ID
	listed.Subnet, listed.MTU, listed.Outdated = s.cidr(), min(cmp.Or(mtu, publicMTU), publicMTU), cmp.Or(lacks...)
	return listed, nil
}

// siteOf also proves that the network is the owner's.
func (c call) siteOf(ctx context.Context, owner world.Owner, id string) (s site, err error) {
	if owner.ClusterID == "" || id != networkID(owner) {
		return s, fmt.Errorf("network %s: %w", id, provider.ErrNotOwned)
	}
	release, err := c.turns.Take(ctx, id)
	if err != nil {
		return s, err
	}
	defer release()
	c.mu.Lock()
	s, known := c.sites[id]
	c.mu.Unlock()
	offers, err := c.readCatalog(ctx)
	if known || err != nil {
		return s, err
	}
	subnet := &offers.lent
	group, err := c.securityGroups().find(ctx, offers.siteMark(owner))
	if err == nil && c.Lent == nil {
		subnet, err = c.subnets().find(ctx, offers.siteMark(owner))
	}
	if err != nil || group == nil || subnet == nil {
		return s, cmp.Or(err, errors.New("the cluster's subnet or security group does not exist any more; run the command again"))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sites[id] = site{*subnet, *group}
	return c.sites[id], nil
}

// DeleteNetwork takes with it all that nothing else lists. It leaves a borrowed network as it was.
func (p *Provider) DeleteNetwork(ctx context.Context, owner world.Owner, id string) error {
	return p.do(ctx, "delete the network "+nameFor(owner, owner.Site), func(c call) error {
		if owner.ClusterID == "" || id != networkID(owner) {
			return provider.ErrNotOwned
		}
		all, err := c.contents(ctx)
		if err != nil {
			return err
		}
		if user := all.userOf(owner); user != "" {
			return fmt.Errorf("it still has the %s; delete that first", user)
		}
		c.mu.Lock()
		delete(c.sites, id)
		c.mu.Unlock()
		for _, step := range []func(context.Context, world.Owner) error{
			c.floatingIPs().deleteOwned, c.ports().deleteOwned, c.deleteVolumes, c.deleteEmptyGroups, c.detachRouters,
			c.routers().deleteOwned, c.networks().deleteOwned, c.securityGroups().deleteOwned,
		} {
			if err := step(ctx, owner); err != nil {
				return fmt.Errorf("%w; take out whatever others have put in it, and run the command again", err)
			}
		}
		return nil
	})
}

func (all contents) userOf(owner world.Owner) string {
	for _, s := range all.servers {
		if s.Metadata.AtSite(owner) {
			return "server " + s.Name
		}
	}
	for _, b := range all.balancers {
		if tagsIn(b.Tags).AtSite(owner) {
			return "load balancer " + b.Name
		}
	}
	for _, f := range all.floating {
		if addressTags(f).AtSite(owner) {
			return "floating IP " + f.FloatingIP
		}
	}
	return ""
}

// detachRouters takes only the cluster's own subnet off, so that a router that others use stays.
func (c call) detachRouters(ctx context.Context, owner world.Owner) error {
	owned, routersErr := c.routers().owned(ctx, owner)
	joined, err := c.subnets().owned(ctx, owner)
	err = errors.Join(routersErr, err)
	for _, r := range owned {
		for _, s := range joined {
			if err == nil {
				err = keystone.UnlessGone(routers.RemoveInterface(ctx, c.Neutron, r.ID, routers.RemoveInterfaceOpts{SubnetID: s.ID}).Err)
			}
		}
	}
	return err
}
