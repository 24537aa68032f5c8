package openstack

import (
	"context"
	"errors"
	"net/http"

	volumelimits "github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/limits"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/limits"
	balancerquotas "github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/quotas"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/quotas"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/world"
)

// readQuotas leaves out those that the cloud keeps to itself.
func (c call) readQuotas(ctx context.Context, into *catalog) error {
	into.Quotas, into.groupSize = map[world.Resource]world.Quota{}, -1
	var failure error
	told := func(err error) bool {
		if !keystone.IsGone(err) && !cloudhttp.HasStatus(err, http.StatusForbidden) {
			failure = errors.Join(failure, err)
		}
		return err == nil
	}
	note := func(resource world.Resource, limit, used int) {
		if limit >= 0 {
			into.Quotas[resource] = world.Quota{Limit: limit, Used: used}
		}
	}
	if compute, err := valueOf(limits.Get(ctx, c.Nova, nil).Extract()); told(err) {
		has := compute.Absolute
		note(world.Instances, has.MaxTotalInstances, has.TotalInstancesUsed)
		note(world.Cores, has.MaxTotalCores, has.TotalCoresUsed)
		note(world.MemoryMiB, has.MaxTotalRAMSize, has.TotalRAMUsed)
		into.groupSize = has.MaxServerGroupMembers
	}
	if has, err := valueOf(quotas.GetDetail(ctx, c.Neutron, c.Session.Project).Extract()); told(err) {
		details := map[world.Resource]quotas.QuotaDetail{world.Ports: has.Port, world.FloatingIPs: has.FloatingIP, world.SecurityGroups: has.SecurityGroup}
		if c.Lent == nil {
			details[world.Networks], details[world.Routers] = has.Network, has.Router
		}
		for resource, detail := range details {
			note(resource, detail.Limit, detail.Used+detail.Reserved)
		}
	}
	if c.Cinder == nil {
		note(world.Volumes, 0, 0)
	} else if storage, err := valueOf(volumelimits.Get(ctx, c.Cinder).Extract()); told(err) {
		has := storage.Absolute
		note(world.Volumes, has.MaxTotalVolumes, has.TotalVolumesUsed)
		note(world.VolumeGiB, has.MaxTotalVolumeGigabytes, has.TotalGigabytesUsed)
	}
	if c.Octavia == nil {
		return failure
	}
	// Octavia tells no usage, and has null for a limit that is its default.
	if has, err := valueOf(balancerquotas.Get(ctx, c.Octavia, c.Session.Project).Extract()); told(err) && has.Loadbalancer > 0 {
		if all, err := c.everyBalancer(ctx); told(err) {
			note(world.LoadBalancers, has.Loadbalancer, len(all))
		}
	}
	return failure
}
