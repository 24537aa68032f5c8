//go:build linux

package cloud

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/image"
	"github.com/atoll-project/atoll/internal/localcloud/machine"
	"github.com/atoll-project/atoll/internal/localcloud/network"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

func (c *Cloud) machine(id string) machine.Dir {
	return machine.Dir(filepath.Join(c.dir.Machines(), id))
}

func (c *Cloud) machineConfig(s state.Server, n state.Network) (machine.Config, error) {
	limits, sizeErr := sizeLimits(s.Request.Size)
	found, imageErr := image.Find(s.Request.Image)
	root, pathErr := filepath.Rel(string(c.machine(s.ID)), filepath.Join(c.dir.Images(), s.Root))
	return machine.Config{
		ID: s.ID, Name: s.Request.Name, Image: root, Suite: found.Suite,
		Cgroup: "atoll-" + c.dir.Mark() + "-" + s.ID, Limits: limits, DiskGiB: s.Request.DiskGiB,
		Port: network.Port{Site: site(n), Address: s.Address, Links: s.Request.Links, LinksOnly: s.Request.LinksOnly}, Resolvers: site(n).Resolvers(),
	}, errors.Join(sizeErr, imageErr, pathErr)
}

func (c *Cloud) describeServer(ctx context.Context, s state.Server) (server api.Server, err error) {
	req := s.Request
	server = api.Server{ID: s.ID, Tags: req.Tags, Name: req.Name, NetworkID: req.NetworkID, Size: req.Size, Zone: req.Zone, Image: req.Image, Address: s.Address, Private: req.Private}
	server.Address6 = network.Site{Subnet: netip.PrefixFrom(s.Address, 24)}.Address6(s.Address)
	switch {
	case s.Pending == state.Start:
		server.State = api.Starting
	case s.Pending == state.Delete:
		server.State = api.Deleting
	case s.Fault != "":
		server.State, server.Fault = api.Failed, s.Fault
	default:
		server.State, server.Fault, err = c.machine(s.ID).State(ctx)
	}
	return server, err
}

// CreateServer accepts a server and boots it in the background. A request with
// the key of an existing server returns that one.
func (c *Cloud) CreateServer(ctx context.Context, req api.ServerRequest) (api.Server, error) {
	found, err := checkServerRequest(req)
	if err != nil {
		return api.Server{}, err
	}
	var s state.Server
	var created bool
	err = c.update(func(next *state.State) error {
		if i := slices.IndexFunc(next.Servers, func(s state.Server) bool { return s.Request.Key == req.Key }); i >= 0 {
			s = next.Servers[i]
			return errUnchanged
		}
		n, err := liveNetwork(next, req.NetworkID)
		if err != nil {
			return err
		}
		if !image.Present(filepath.Join(c.dir.Images(), found.Key())) && !image.Present(found.Path(req.Cache)) {
			return api.Errorf(api.ImageMissing, "the image %s is not in the cache: run \"atoll fetch\"", found.Name)
		}
		address, ok := site(*n).NextAddress(n.LastAddress, next.UsedAddresses())
		if !ok {
			return api.Errorf(api.Conflict, "the subnet %s is full with %d servers: put more machines on another local provider", n.Subnet, len(next.ServersIn(n.ID)))
		}
		n.LastAddress = address
		s, created = state.Server{ID: newID("srv-"), Request: req, Address: address, Root: found.Key(), Pending: state.Start}, true
		next.Servers = append(next.Servers, s)
		return nil
	})
	if err != nil {
		return api.Server{}, err
	}
	if created {
		go func() { c.report("create", s.ID, c.finishStart(context.WithoutCancel(ctx), s.ID)) }()
	}
	return c.describeServer(ctx, s)
}

// StartServer boots a server that is stopped or has failed, and succeeds on one that runs.
func (c *Cloud) StartServer(ctx context.Context, id string) (api.Server, error) {
	gone := api.Errorf(api.NotFound, "the server %q does not exist or is being deleted", id)
	err := c.update(func(next *state.State) error {
		s := next.Server(id)
		if s == nil || s.Pending == state.Delete {
			return gone
		}
		now, err := c.describeServer(ctx, *s)
		if err != nil {
			return err
		}
		if now.State == api.Running || now.State == api.Starting {
			return errUnchanged
		}
		s.Pending, s.Fault = state.Start, ""
		return nil
	})
	if err == nil {
		err = c.finishStart(context.WithoutCancel(ctx), id)
	}
	if err != nil {
		return api.Server{}, err
	}
	s := c.snapshot().Server(id)
	if s == nil {
		return api.Server{}, gone
	}
	return c.describeServer(ctx, *s)
}

// StopServer cuts a server's power.
func (c *Cloud) StopServer(ctx context.Context, id string) error {
	defer c.lockServer(id)()
	if c.snapshot().Server(id) == nil {
		return api.Errorf(api.NotFound, "the server %q does not exist", id)
	}
	return c.machine(id).Halt(context.WithoutCancel(ctx))
}

// HostKeys returns none for a server that does not run, or has not finished its first boot.
func (c *Cloud) HostKeys(id string) []string {
	if c.snapshot().Server(id) == nil {
		return nil
	}
	return c.machine(id).HostKeys()
}

func (c *Cloud) finishStart(ctx context.Context, id string) error {
	defer c.lockServer(id)()
	now := c.snapshot()
	s := now.Server(id)
	if s == nil || s.Pending != state.Start {
		return nil
	}
	failure := c.boot(ctx, *s, *now.Network(s.Request.NetworkID))
	err := c.update(func(next *state.State) error {
		record := next.Server(id)
		if record.Pending != state.Start {
			return errUnchanged
		}
		record.Pending = ""
		// A machine that has run is only stopped: "failed" invites replacing it, disk and all.
		if failure != nil && !record.HasDisk {
			record.Fault = failure.Error()
		} else if failure == nil {
			record.HasDisk, record.Request.UserData = true, nil
		}
		return nil
	})
	return errors.Join(failure, err)
}

func (c *Cloud) boot(ctx context.Context, s state.Server, n state.Network) error {
	dir := c.machine(s.ID)
	// An earlier server may have got this far.
	if power, _, err := dir.State(ctx); err != nil || power == api.Running {
		return err
	}
	config, err := c.machineConfig(s, n)
	if err != nil {
		return err
	}
	if err := c.rebuildNetwork(ctx, n); err != nil {
		return err
	}
	if s.Request.Private {
		if err := c.router.Hide(ctx, config.Port, true); err != nil {
			return err
		}
	}
	if !s.HasDisk {
		if err := dir.Create(s.Request.UserData); err != nil {
			return err
		}
		if err := c.pinImage(ctx, s); err != nil {
			return err
		}
	}
	return dir.Start(ctx, c.self, c.router, config)
}

func (c *Cloud) pinImage(ctx context.Context, s state.Server) error {
	found, err := image.Find(s.Request.Image)
	if err != nil {
		return err
	}
	c.images.Lock()
	defer c.images.Unlock()
	return found.Pin(ctx, s.Request.Cache, filepath.Join(c.dir.Images(), s.Root))
}

// DeleteServer returns once the server is gone, and succeeds if it was already.
func (c *Cloud) DeleteServer(ctx context.Context, id string) error {
	err := c.update(func(next *state.State) error {
		s := next.Server(id)
		if s == nil {
			return errUnchanged
		}
		s.Pending = state.Delete
		return nil
	})
	if err != nil {
		return err
	}
	return c.finishDelete(context.WithoutCancel(ctx), id)
}

func (c *Cloud) finishDelete(ctx context.Context, id string) error {
	defer c.lockServer(id)()
	s := c.snapshot().Server(id)
	if s == nil {
		return nil
	}
	if err := c.removeMachine(ctx, *s); err != nil {
		// Left as deleting, it would be waited for and never tried again.
		return errors.Join(err, c.update(func(next *state.State) error {
			record := next.Server(id)
			record.Pending, record.Fault = "", "it could not be deleted: "+err.Error()
			return nil
		}))
	}
	return c.update(func(next *state.State) error {
		next.Servers = slices.DeleteFunc(next.Servers, func(s state.Server) bool { return s.ID == id })
		return nil
	})
}

func (c *Cloud) removeMachine(ctx context.Context, s state.Server) error {
	dir := c.machine(s.ID)
	if err := dir.Halt(ctx); err != nil {
		return err
	}
	if err := c.router.Do(network.Port{Address: s.Address}.Unplug); err != nil {
		return err
	}
	if s.Request.Private {
		if err := c.router.Hide(ctx, network.Port{Address: s.Address}, false); err != nil {
			return err
		}
	}
	return os.RemoveAll(string(dir))
}
