package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"strconv"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const volumeTag = "atoll-volume"

// server is typed where gophercloud's is not.
type server struct {
	ID, Name, Status string
	Metadata         provider.Tags
	Task             string `json:"OS-EXT-STS:task_state"`
	Zone             string `json:"OS-EXT-AZ:availability_zone"`
	Fault            struct{ Message string }
	Flavor           struct {
		Name string `json:"original_name"`
	}
}

func (s server) deleted() bool { return s.Status == "DELETED" || s.Status == "SOFT_DELETED" }

// listServers lists all, or those with a name. Nova takes the name for a regular expression.
func (c call) listServers(ctx context.Context, name string) ([]server, error) {
	if name != "" {
		name = "^" + regexp.QuoteMeta(name) + "$"
	}
	all, err := keystone.List(ctx, servers.List(c.Nova, servers.ListOpts{Name: name}), func(page pagination.Page) (all []server, err error) {
		err = servers.ExtractServersInto(page, &all)
		return all, err
	})
	return pick.Where(all, func(s server) bool { return !s.deleted() }), err
}

// findServer returns nil if the machine has none.
func (c call) findServer(ctx context.Context, m mark) (*server, error) {
	all, err := c.listServers(ctx, m.name)
	return pick.First(all, func(s server) bool { return s.Metadata.AtSite(m.Owner) && s.Metadata[provider.MachineTag] == m.name }), err
}

// getServer returns nil for one that is gone.
func (c call) getServer(ctx context.Context, id string) (*server, error) {
	var s server
	if err := servers.Get(ctx, c.Nova, id).ExtractInto(&s); err != nil || s.deleted() {
		return nil, keystone.UnlessGone(err)
	}
	return &s, nil
}

// awaitServer fails for one that is gone or another's.
func (c call) awaitServer(ctx context.Context, owner world.Owner, id, what string, reached func(server) bool) (s server, err error) {
	err = cloudhttp.Poll(ctx, what, changeLimit, func(ctx context.Context) (bool, error) {
		now, err := c.getServer(ctx, id)
		if now == nil {
			return false, cmp.Or(err, errors.New("it does not exist any more; run the command again"))
		}
		s = *now
		return reached(s), s.Metadata.CheckOwner(owner)
	})
	return s, err
}

// CreateServer waits for the server to run. If it cannot, all that was made for it is removed again.
func (p *Provider) CreateServer(ctx context.Context, req provider.ServerRequest) (world.Server, error) {
	return with(ctx, p, "create the server "+req.Tags.Machine, func(c call) (listed world.Server, err error) {
		at, err := c.siteOf(ctx, req.Tags.Owner, req.NetworkID)
		if err != nil {
			return listed, err
		}
		// No machine's name is used twice, so it serves as the nonce.
		m := mark{req.Tags.Owner, forMachine, req.Tags.Machine}
		release, err := c.turns.Take(ctx, m.String())
		if err != nil {
			return listed, err
		}
		defer release()
		s, err := c.launch(ctx, at, m, req)
		if err == nil {
			s, err = c.awaitServer(ctx, m.Owner, s.ID, "it to be built", func(s server) bool { return s.Status != "BUILD" })
		}
		if err == nil && s.Status == "ERROR" {
			return listed, errors.Join(fmt.Errorf("%s; it is removed again, so run the command again once that is mended", faultOf(s)), c.remove(ctx, s))
		}
		if _, refused := errors.AsType[*cloudhttp.Error](err); refused || errors.Is(err, errVolumeFailed) {
			return listed, errors.Join(err, c.dropParts(ctx, m))
		} else if err != nil {
			return listed, err
		}
		return c.describe(ctx, s)
	})
}

func (c call) launch(ctx context.Context, at site, m mark, req provider.ServerRequest) (s server, err error) {
	find := func(ctx context.Context) (*server, error) { return c.findServer(ctx, m) }
	if found, err := find(ctx); err != nil || found != nil {
		return *cmp.Or(found, &s), err
	}
	offers, err := c.readCatalog(ctx)
	if err != nil {
		return s, err
	}
	size, sizeErr := offers.Sizes.One("flavor", req.Size)
	image, imageErr := offers.Images.One("image", req.Image)
	if err := cmp.Or(sizeErr, imageErr); err != nil {
		return s, fmt.Errorf("the cloud has %w", err)
	}
	request := servers.CreateOpts{
		Name: m.name, FlavorRef: size.ID, ImageRef: image.ID, UserData: req.UserData,
		Metadata: provider.ServerTags(req.Tags).With(provider.Tags{volumeTag: strconv.Itoa(req.DiskGiB)}), Tags: []string{provider.ClusterIDTag + "=" + m.ClusterID},
	}
	if req.Zone != spec.AnyZone {
		request.AvailabilityZone = req.Zone
	}
	port, err := c.ensurePort(ctx, at, m, m.name)
	if err != nil {
		return s, fmt.Errorf("its port: %w", err)
	}
	if request.Networks = []servers.Network{{Port: port.ID}}; !req.Private {
		if err := c.ensurePublic(ctx, m, port.ID); err != nil {
			return s, err
		}
	}
	if req.DiskGiB > 0 {
		volume, err := c.ensureVolume(ctx, m, req, image.ID)
		if err != nil {
			return s, fmt.Errorf("its volume: %w", err)
		}
		request.ImageRef, request.BlockDevice = "", []servers.BlockDevice{{SourceType: servers.SourceVolume, DestinationType: servers.DestinationVolume, UUID: volume, DeleteOnTermination: true}}
	}
	group, done, err := c.takePlace(ctx, req.Tags, offers.groupSize)
	if err != nil {
		return s, fmt.Errorf("its server group: %w", err)
	}
	defer done()
	return cloudhttp.Make(ctx, c.Budget, func() (s server, err error) {
		err = servers.Create(ctx, c.Nova, request, servers.SchedulerHintOpts{Group: group}).ExtractInto(&s)
		return s, err
	}, find)
}

// StartServer returns once the server runs.
func (p *Provider) StartServer(ctx context.Context, owner world.Owner, id string) (world.Server, error) {
	return with(ctx, p, "start the server "+id, func(c call) (listed world.Server, err error) {
		s, err := c.awaitServer(ctx, owner, id, "Nova to finish its work on it", func(s server) bool { return s.Status != "SHUTOFF" || s.Task == "" })
		if err == nil && s.Status == "SHUTOFF" {
			// A start that has taken effect makes the next one a conflict, and its answer may have been lost.
			err = servers.Start(ctx, c.Nova, id).Err
			if now, _ := c.getServer(ctx, id); now != nil && (now.Status != "SHUTOFF" || now.Task != "") {
				err = nil
			}
		}
		if err == nil {
			s, err = c.awaitServer(ctx, owner, id, "it to start", func(s server) bool { return s.Status != "SHUTOFF" })
		}
		if err != nil {
			return listed, err
		}
		return c.describe(ctx, s)
	})
}

// RestartServer implements provider.Restarter.
func (p *Provider) RestartServer(ctx context.Context, owner world.Owner, id string) error {
	return p.do(ctx, "reboot the server "+id, func(c call) error {
		if _, err := c.awaitServer(ctx, owner, id, "it to be found", func(server) bool { return true }); err != nil {
			return err
		}
		return cloudhttp.Once(ctx, c.Budget, func() error { return servers.Reboot(ctx, c.Nova, id, servers.RebootOpts{Type: servers.HardReboot}).Err })
	})
}

// DeleteServer returns once the server is gone with its port, floating IP and volume.
func (p *Provider) DeleteServer(ctx context.Context, owner world.Owner, id string) error {
	return p.do(ctx, "delete the server "+id, func(c call) error {
		s, err := c.getServer(ctx, id)
		if s == nil {
			return err
		} else if err := s.Metadata.CheckOwner(owner); err != nil {
			return err
		}
		release, err := c.turns.Take(ctx, mark{owner, forMachine, s.Metadata[provider.MachineTag]}.String())
		if err != nil {
			return err
		}
		defer release()
		return c.remove(ctx, *s)
	})
}

// remove needs the machine's turn.
func (c call) remove(ctx context.Context, s server) error {
	tags, err := s.Metadata.Server()
	if err == nil {
		err = keystone.UnlessGone(servers.Delete(ctx, c.Nova, s.ID).Err)
	}
	if cloudhttp.HasStatus(err, http.StatusConflict) {
		return fmt.Errorf("%w; if somebody has locked it, unlock it", err)
	} else if err != nil {
		return err
	}
	if err := cloudhttp.Poll(ctx, "it to be gone", changeLimit, func(ctx context.Context) (bool, error) {
		now, err := c.getServer(ctx, s.ID)
		return now == nil, err
	}); err != nil {
		return err
	}
	return errors.Join(c.dropParts(ctx, mark{tags.Owner, forMachine, tags.Machine}), c.deleteEmptyGroups(ctx, tags.Owner))
}

func faultOf(s server) string {
	return "Nova reports the status " + s.Status + ": " + cloudhttp.Words(cmp.Or(s.Fault.Message, "it gives no reason"))
}

func (c call) describe(ctx context.Context, s server) (world.Server, error) {
	tags, err := s.Metadata.Server()
	if err != nil {
		return world.Server{}, err
	}
	m := mark{tags.Owner, forMachine, tags.Machine}
	port, portErr := c.ports().find(ctx, m)
	public, err := c.floatingIPs().find(ctx, m)
	return c.toServer(s, tags, port, public), errors.Join(portErr, err)
}

func (c call) toServers(all contents) (listed []world.Server, err error) {
	portOf, publicOf := map[mark]*ports.Port{}, map[mark]*floatingips.FloatingIP{}
	for i, port := range all.ports {
		m := markIn(port.Description)
		portOf[m] = cmp.Or(portOf[m], &all.ports[i])
	}
	for i, f := range all.floating {
		m := markIn(f.Description)
		publicOf[m] = cmp.Or(publicOf[m], &all.floating[i])
	}
	for _, s := range all.servers {
		tags, failure := s.Metadata.Server()
		if m := (mark{tags.Owner, forMachine, tags.Machine}); failure == nil && s.Metadata.IsAtolls() {
			listed = append(listed, c.toServer(s, tags, portOf[m], publicOf[m]))
		}
		err = errors.Join(err, c.ifMine(s.Metadata, "server "+s.ID, failure))
	}
	return listed, err
}

func addressOf(port *ports.Port) (ip netip.Addr) {
	if port != nil {
		for _, fixed := range port.FixedIPs {
			if parsed, _ := netip.ParseAddr(fixed.IPAddress); parsed.Is4() {
				return parsed
			}
		}
	}
	return ip
}

func (c call) toServer(s server, tags world.ServerTags, port *ports.Port, public *floatingips.FloatingIP) world.Server {
	listed := world.Server{
		ID: s.ID, Tags: tags, ProviderID: "openstack:///" + s.ID, Region: c.Region, Zone: s.Zone, Size: s.Flavor.Name, PrivateAddress: addressOf(port), Translated: true,
	}
	listed.VolumeGiB, _ = strconv.Atoi(s.Metadata[volumeTag])
	if public != nil {
		listed.Address, _ = netip.ParseAddr(public.FloatingIP)
	}
	switch {
	case s.Task == "deleting":
		listed.State = world.ServerDeleting
	case s.Status == "ERROR":
		listed.State, listed.Fault = world.ServerFailed, faultOf(s)
	case port == nil:
		listed.State, listed.Fault = world.ServerStarting, "its port is gone, or has lost its description; restore that, or replace the machine"
	case s.Status == "ACTIVE" || s.Status == "MIGRATING" || s.Status == "VERIFY_RESIZE":
		listed.State = world.ServerRunning
	case s.Status == "SHUTOFF":
		listed.State = world.ServerStopped
	case s.Status == "BUILD":
		listed.State = world.ServerStarting
	default:
		// One that is paused, shelved or being rescued is in somebody's hands, and must not be replaced.
		listed.State, listed.Fault = world.ServerStarting, "Nova reports the status "+s.Status
	}
	return listed
}
