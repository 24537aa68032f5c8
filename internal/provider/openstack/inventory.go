package openstack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// contents is what a project holds, whoever's it is.
type contents struct {
	servers   []server
	volumes   []volumes.Volume
	balancers []loadbalancers.LoadBalancer
	networks  []network
	subnets   []subnets.Subnet
	routers   []routers.Router
	groups    []groups.SecGroup
	ports     []ports.Port
	floating  []floatingips.FloatingIP
}

func into[T any](ctx context.Context, reads *errgroup.Group, to *T, read func(context.Context) (T, error)) {
	reads.Go(func() (err error) { *to, err = read(ctx); return err })
}

// contents reads the servers and balancers first. Their ports and floating IPs are older, and so cannot be missed.
func (c call) contents(ctx context.Context) (all contents, err error) {
	reads, reading := errgroup.WithContext(ctx)
	into(reading, reads, &all.servers, func(ctx context.Context) ([]server, error) { return c.listServers(ctx, "") })
	into(reading, reads, &all.balancers, c.listBalancers)
	into(reading, reads, &all.networks, c.networks().all)
	into(reading, reads, &all.subnets, c.subnets().all)
	into(reading, reads, &all.routers, c.routers().all)
	into(reading, reads, &all.groups, c.securityGroups().all)
	if err := reads.Wait(); err != nil {
		return all, err
	}
	reads, reading = errgroup.WithContext(ctx)
	into(reading, reads, &all.volumes, func(ctx context.Context) ([]volumes.Volume, error) { return c.listVolumes(ctx, "") })
	into(reading, reads, &all.ports, c.ports().all)
	into(reading, reads, &all.floating, c.floatingIPs().all)
	if err := reads.Wait(); err != nil {
		return all, err
	}
	return all, c.addUnlisted(ctx, &all)
}

// addUnlisted asks for each server that has a port and is in no list. Nova leaves out those of a cell that is down, with no error.
func (c call) addUnlisted(ctx context.Context, all *contents) error {
	listed := map[string]bool{"": true}
	for _, s := range all.servers {
		listed[s.ID] = true
	}
	for _, port := range all.ports {
		if m := markIn(port.Description); m.use == forMachine && c.inFull(m.Owner) && !listed[port.DeviceID] {
			s, err := c.getServer(ctx, port.DeviceID)
			if err != nil {
				return fmt.Errorf("the server of machine %s is in no list, and cannot be asked for: %w", m.name, err)
			} else if s != nil {
				all.servers = append(all.servers, *s)
			}
		}
	}
	return nil
}

func (p *Provider) inFull(owner world.Owner) bool {
	return owner.ClusterID != "" && owner.Site == p.Site && p.Mine(owner.ClusterID)
}

// Inventory takes the same number of requests for any number of servers, up to the size of a page.
func (p *Provider) Inventory(ctx context.Context) (world.Inventory, error) {
	return with(ctx, p, "list the project", func(c call) (inventory world.Inventory, err error) {
		offers, err := c.readCatalog(ctx)
		if err != nil {
			return inventory, err
		}
		all, err := c.contents(ctx)
		if err != nil {
			return inventory, err
		}
		var errs [4]error
		inventory.Catalog = &offers.Catalog
		inventory.Networks, errs[0] = c.toNetworks(ctx, all)
		inventory.Servers, errs[1] = c.toServers(all)
		inventory.Addresses, errs[2] = c.toAddresses(all)
		inventory.Balancers, errs[3] = c.toBalancers(ctx, all)
		return inventory, errors.Join(errs[:]...)
	})
}

// ifMine drops the failure to read another cluster's thing, so that no neighbour can stop Atoll.
func (p *Provider) ifMine(tags provider.Tags, what string, err error) error {
	if err == nil || !tags.IsAtolls() || !p.Mine(tags[provider.ClusterIDTag]) {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

// marks lists those of all of Neutron's things.
func (all contents) marks() (marks []mark) {
	add := func(description string) {
		if m := markIn(description); m.ClusterID != "" {
			marks = append(marks, m)
		}
	}
	for _, o := range all.groups {
		add(o.Description)
	}
	for _, o := range all.networks {
		add(o.Description)
	}
	for _, o := range all.routers {
		add(o.Description)
	}
	for _, o := range all.ports {
		add(o.Description)
	}
	for _, o := range all.floating {
		add(o.Description)
	}
	for _, v := range all.volumes {
		add(v.Description)
	}
	return slices.Clip(marks)
}
