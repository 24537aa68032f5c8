package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	volumezones "github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/availabilityzones"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumetypes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/availabilityzones"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/providers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	catalogLife = 10 * time.Minute
	ovn         = "ovn"
)

// catalog is what changes seldom.
type catalog struct {
	world.Catalog
	readAt time.Time
	// external is the ID of the network of floating IPs, or else noExternal says why there is none.
	external   string
	noExternal error
	// lent is the borrowed subnet, if the spec names one that exists.
	lent        subnets.Subnet
	lentMTU     int
	volumeZones []string
	// driver is Octavia's provider for new balancers, and barred is set if the user may not even list them.
	driver string
	barred bool
	// groupSize is the most members that a server group may have, or negative.
	groupSize int
}

func (c call) readCatalog(ctx context.Context) (*catalog, error) {
	release, err := c.turns.Take(ctx, "catalog")
	if err != nil {
		return nil, err
	}
	defer release()
	if c.catalog != nil && time.Since(c.catalog.readAt) < catalogLife {
		return c.catalog, nil
	}
	fresh := &catalog{readAt: time.Now(), Catalog: world.Catalog{SizedDisks: true, Tuning: usualTuning()}}
	reads, reading := errgroup.WithContext(ctx)
	for _, read := range []func(context.Context, *catalog) error{c.readCompute, c.readImages, c.readNetworks, c.readVolumeOffers, c.readDrivers, c.readQuotas} {
		reads.Go(func() error { return read(reading, fresh) })
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	c.catalog = fresh
	return fresh, nil
}

func (c call) external(ctx context.Context) (string, error) {
	offers, err := c.readCatalog(ctx)
	if err != nil {
		return "", err
	}
	return offers.external, offers.noExternal
}

func (c call) readCompute(ctx context.Context, into *catalog) error {
	sizes, err := keystone.List(ctx, flavors.ListDetail(c.Nova, nil), flavors.ExtractFlavors)
	if err != nil {
		return err
	}
	for _, f := range sizes {
		into.Sizes = append(into.Sizes, world.Offer{
			Name: f.Name, ID: f.ID, Cores: f.VCPUs, MemoryMiB: f.RAM, DiskGiB: f.Disk, Note: fmt.Sprintf("%s, %d MiB", spec.Counted(f.VCPUs, "core"), f.RAM),
		})
	}
	zones, err := keystone.ListOnce(ctx, availabilityzones.List(c.Nova), availabilityzones.ExtractAvailabilityZones)
	for _, z := range zones {
		if z.ZoneName != spec.AnyZone {
			into.Zones = append(into.Zones, world.Offer{Name: z.ZoneName})
		}
	}
	into.Zones = append(into.Zones, world.Offer{Name: spec.AnyZone})
	return err
}

func (c call) readImages(ctx context.Context, into *catalog) error {
	// Glance's pages have 25 images unless asked, and it leaves out the community's and the hidden ones.
	all, err := keystone.List(ctx, images.List(c.Glance, images.ListOpts{Limit: 1000, Status: images.ImageStatusActive}), images.ExtractImages)
	for _, i := range all {
		if i.Status == images.ImageStatusActive {
			into.Images = append(into.Images, world.Offer{Name: i.Name, ID: i.ID, DiskGiB: i.MinDiskGigabytes, Note: "from " + i.CreatedAt.Format(time.DateTime)})
		}
	}
	return err
}

func (c call) readVolumeOffers(ctx context.Context, into *catalog) error {
	if c.Cinder == nil {
		return nil
	}
	types, err := keystone.List(ctx, volumetypes.List(c.Cinder, nil), volumetypes.ExtractVolumeTypes)
	if err != nil {
		return err
	}
	for _, t := range types {
		into.DiskTypes = append(into.DiskTypes, world.Offer{Name: t.Name, ID: t.ID})
	}
	zones, err := keystone.ListOnce(ctx, volumezones.List(c.Cinder), volumezones.ExtractAvailabilityZones)
	for _, z := range zones {
		into.volumeZones = append(into.volumeZones, z.ZoneName)
	}
	return err
}

// soleOr lets the spec leave out a thing of which there is only one.
func soleOr(all world.Offers, noun, value, field string) (world.Offer, error) {
	if value == "" && len(all) == 1 {
		return all[0], nil
	}
	offer, err := all.One(noun, value)
	if err != nil && value == "" && len(all) > 1 {
		_, choices, _ := strings.Cut(err.Error(), "; use ")
		return offer, fmt.Errorf("the cloud has several %ss; set %s to %s", noun, field, choices)
	} else if err != nil {
		return offer, fmt.Errorf("%s: the cloud has %w", field, err)
	}
	return offer, nil
}

func (c call) readNetworks(ctx context.Context, into *catalog) error {
	visible, err := keystone.List(ctx, networks.List(c.Neutron, nil), extractNetworks)
	if err != nil {
		return err
	}
	var all, external world.Offers
	for _, n := range visible {
		if all = append(all, world.Offer{Name: n.Name, ID: n.ID}); n.External {
			external = append(external, all[len(all)-1])
		}
	}
	chosen, err := soleOr(external, "external network", c.Spec.ExternalNetwork, "externalNetwork")
	// Private machines in a borrowed network need none.
	if into.external, into.noExternal = chosen.ID, err; err != nil && (c.Lent == nil || c.Spec.ExternalNetwork != "") {
		into.Problems = append(into.Problems, err.Error())
	}
	if c.Lent == nil {
		return nil
	}
	if chosen, err = soleOr(all, "network", c.Lent.ID, "network.existing.id"); err == nil {
		into.lentMTU = pick.First(visible, func(n network) bool { return n.ID == chosen.ID }).MTU
		return c.readLentSubnet(ctx, chosen.ID, into)
	}
	into.Problems = append(into.Problems, err.Error())
	return nil
}

func (c call) readLentSubnet(ctx context.Context, networkID string, into *catalog) error {
	listed, err := keystone.List(ctx, subnets.List(c.Neutron, subnets.ListOpts{NetworkID: networkID}), subnets.ExtractSubnets)
	var all world.Offers
	for _, s := range listed {
		if s.NetworkID == networkID && s.IPVersion == 4 {
			all = append(all, world.Offer{Name: s.Name, ID: s.ID, Note: s.CIDR})
		}
	}
	if chosen, problem := soleOr(all, "IPv4 subnet", c.Lent.Subnet, "network.existing.subnet"); problem != nil {
		into.Problems = append(into.Problems, problem.Error())
	} else {
		into.lent = *pick.First(listed, func(s subnets.Subnet) bool { return s.ID == chosen.ID })
	}
	return err
}

func (c call) readDrivers(ctx context.Context, into *catalog) error {
	if c.Octavia == nil {
		into.NoBalancer = "has no Octavia"
		return nil
	}
	listed, err := keystone.List(ctx, providers.List(c.Octavia, nil), providers.ExtractProviders)
	if into.barred = cloudhttp.HasStatus(err, http.StatusForbidden); into.barred {
		into.NoBalancer = "does not let this user use Octavia, which often takes the role load-balancer_member"
		return nil
	} else if err != nil {
		return err
	}
	var names []string
	for _, p := range listed {
		names = append(names, p.Name)
	}
	preferred := pick.First(append([]string{"amphora", "amphorav2", "octavia", ovn}, names...), func(name string) bool { return slices.Contains(names, name) })
	switch into.driver = cmp.Or(c.Spec.BalancerProvider, *cmp.Or(preferred, new(string))); {
	case !slices.Contains(names, into.driver):
		into.NoBalancer = fmt.Sprintf("has no balancerProvider %q, only: %s", into.driver, strings.Join(names, ", "))
	case into.driver == ovn:
		into.PacketBalancer = ovn
	}
	return nil
}

var errNoCinder = errors.New("the cloud has no Cinder; leave out the pool's disk, and use a flavor that has one")
