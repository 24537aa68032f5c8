package openstack

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/attributestags"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// thing is what all of Neutron's resources have.
type thing struct {
	id, description string
	tags            []string
}

// collection is one kind of Neutron's resources in the project.
type collection[T any] struct {
	call
	path string
	// pages filters by description, unless that is empty.
	pages   func(description string) pagination.Pager
	extract func(pagination.Page) ([]T, error)
	thing   func(T) thing
}

// network has the fields of extensions that gophercloud's type lacks.
type network struct {
	ID, Name, Description string
	Tags                  []string
	MTU                   int
	External              bool `json:"router:external"`
}

func extractNetworks(page pagination.Page) (all []network, err error) {
	err = networks.ExtractNetworksInto(page, &all)
	return all, err
}

func (c call) networks() collection[network] {
	return collection[network]{c, "networks", func(text string) pagination.Pager {
		return networks.List(c.Neutron, networks.ListOpts{ProjectID: c.Session.Project, Description: text})
	}, extractNetworks, func(o network) thing { return thing{o.ID, o.Description, o.Tags} }}
}

func (c call) subnets() collection[subnets.Subnet] {
	return collection[subnets.Subnet]{c, "subnets", func(text string) pagination.Pager {
		return subnets.List(c.Neutron, subnets.ListOpts{ProjectID: c.Session.Project, Description: text})
	}, subnets.ExtractSubnets, func(o subnets.Subnet) thing { return thing{o.ID, o.Description, o.Tags} }}
}

func (c call) routers() collection[routers.Router] {
	return collection[routers.Router]{c, "routers", func(text string) pagination.Pager {
		return routers.List(c.Neutron, routers.ListOpts{ProjectID: c.Session.Project, Description: text})
	}, routers.ExtractRouters, func(o routers.Router) thing { return thing{o.ID, o.Description, o.Tags} }}
}

func (c call) securityGroups() collection[groups.SecGroup] {
	return collection[groups.SecGroup]{c, "security-groups", func(text string) pagination.Pager {
		return groups.List(c.Neutron, groups.ListOpts{ProjectID: c.Session.Project, Description: text})
	}, groups.ExtractGroups, func(o groups.SecGroup) thing { return thing{o.ID, o.Description, o.Tags} }}
}

func (c call) ports() collection[ports.Port] {
	return collection[ports.Port]{c, "ports", func(text string) pagination.Pager {
		return ports.List(c.Neutron, ports.ListOpts{ProjectID: c.Session.Project, Description: text})
	}, ports.ExtractPorts, func(o ports.Port) thing { return thing{o.ID, o.Description, o.Tags} }}
}

func (c call) floatingIPs() collection[floatingips.FloatingIP] {
	return collection[floatingips.FloatingIP]{c, "floatingips", func(text string) pagination.Pager {
		return floatingips.List(c.Neutron, floatingips.ListOpts{ProjectID: c.Session.Project, Description: text})
	}, floatingips.ExtractFloatingIPs, func(o floatingips.FloatingIP) thing { return thing{o.ID, o.Description, o.Tags} }}
}

// list is sorted, so that all who look take the same one of two twins.
func (k collection[T]) list(ctx context.Context, description string) ([]T, error) {
	all, err := keystone.List(ctx, k.pages(description), k.extract)
	slices.SortFunc(all, func(a, b T) int { return cmp.Compare(k.thing(a).id, k.thing(b).id) })
	return pick.Where(all, func(o T) bool { return description == "" || k.thing(o).description == description }), err
}

func (k collection[T]) all(ctx context.Context) ([]T, error) { return k.list(ctx, "") }

// find returns nil if nothing has the mark.
func (k collection[T]) find(ctx context.Context, m mark) (*T, error) {
	all, err := k.list(ctx, m.String())
	return k.among(all, m), err
}

func (k collection[T]) among(all []T, m mark) *T {
	return pick.First(all, func(o T) bool { return markIn(k.thing(o).description) == m })
}

// ensure creates a thing with its mark for a description, unless it is there, and tags it.
func (k collection[T]) ensure(ctx context.Context, m mark, create func() (*T, error)) (T, error) {
	found, err := once(ctx, k.call, create, func(ctx context.Context) (*T, error) { return k.find(ctx, m) })
	if err == nil && !k.tagged(found) {
		err = k.tag(ctx, found, provider.OwnerTags(m.Owner))
	}
	return found, err
}

func (k collection[T]) tagged(o T) bool { return tagsIn(k.thing(o).tags).IsAtolls() }

// tag replaces Atoll's tags in one request.
func (k collection[T]) tag(ctx context.Context, o T, tags provider.Tags) error {
	t := k.thing(o)
	if list := flatten(tags, t.tags); len(list) > 0 {
		return attributestags.ReplaceAll(ctx, k.Neutron, k.path, t.id, attributestags.ReplaceAllOpts{Tags: list}).Err
	}
	return attributestags.DeleteAll(ctx, k.Neutron, k.path, t.id).Err
}

func (k collection[T]) delete(ctx context.Context, o T) error {
	_, err := k.Neutron.Delete(ctx, k.Neutron.ServiceURL(k.path, k.thing(o).id), nil) //nolint:bodyclose // gophercloud has closed it.
	return keystone.UnlessGone(err)
}

func (k collection[T]) deleteEach(ctx context.Context, all []T, err error) error {
	for _, o := range all {
		if err == nil {
			err = k.delete(ctx, o)
		}
	}
	return err
}

// deleteMarked deletes all that has one mark.
func (k collection[T]) deleteMarked(ctx context.Context, m mark) error {
	all, err := k.list(ctx, m.String())
	return k.deleteEach(ctx, all, err)
}

func (k collection[T]) owned(ctx context.Context, owner world.Owner) ([]T, error) {
	all, err := k.all(ctx)
	return pick.Where(all, func(o T) bool { return markIn(k.thing(o).description).isOf(owner) }), err
}

// deleteOwned deletes all that an owner has at its site.
func (k collection[T]) deleteOwned(ctx context.Context, owner world.Owner) error {
	all, err := k.owned(ctx, owner)
	if err = k.deleteEach(ctx, all, err); err != nil {
		return fmt.Errorf("its %s: %w", k.path, err)
	}
	return nil
}

// once creates a thing unless find has it. No service has an idempotency key.
func once[T any](ctx context.Context, c call, create func() (*T, error), find func(context.Context) (*T, error)) (made T, err error) {
	switch found, err := find(ctx); {
	case err != nil:
		return made, err
	case found != nil:
		return *found, nil
	}
	return cloudhttp.Make(ctx, c.Budget, func() (T, error) { return valueOf(create()) }, find)
}

func valueOf[T any](answer *T, err error) (value T, _ error) {
	if err == nil && answer == nil {
		err = fmt.Errorf("the answer has no %T; check the cloud's endpoints and any proxy", value)
	}
	if err != nil {
		return value, err
	}
	return *answer, nil
}

// bind leads a floating IP to a port. One request takes it off its former port too.
func (c call) bind(ctx context.Context, f floatingips.FloatingIP, portID string) error {
	if f.PortID == portID {
		return nil
	}
	err := floatingips.Update(ctx, c.Neutron, f.ID, floatingips.UpdateOpts{PortID: &portID}).Err
	if keystone.IsGone(err) {
		return fmt.Errorf("%w; a router must join the machines' subnet to the network of %s", err, f.FloatingIP)
	}
	return err
}

// ensurePort makes a port in the site's subnet and security group.
func (c call) ensurePort(ctx context.Context, s site, m mark, name string) (ports.Port, error) {
	return c.ports().ensure(ctx, m, func() (*ports.Port, error) {
		return ports.Create(ctx, c.Neutron, ports.CreateOpts{
			Name: name, Description: m.String(), NetworkID: s.subnet.NetworkID, FixedIPs: []ports.IP{{SubnetID: s.subnet.ID}}, SecurityGroups: new(strings.Fields(s.group.ID)),
		}).Extract()
	})
}

// ensurePublic gives a port a floating IP that goes with it.
func (c call) ensurePublic(ctx context.Context, m mark, portID string) error {
	f, err := c.floatingIPs().ensure(ctx, m, func() (*floatingips.FloatingIP, error) { return c.allocate(ctx, m) })
	if err == nil {
		err = c.bind(ctx, f, portID)
	}
	if err != nil {
		return fmt.Errorf("its floating IP: %w", err)
	}
	return nil
}

func (c call) allocate(ctx context.Context, m mark) (*floatingips.FloatingIP, error) {
	external, err := c.external(ctx)
	if err != nil {
		return nil, err
	}
	return floatingips.Create(ctx, c.Neutron, floatingips.CreateOpts{FloatingNetworkID: external, Description: m.String()}).Extract()
}
