//go:build linux

package cloud

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/image"
	"github.com/atoll-project/atoll/internal/localcloud/network"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

func site(n state.Network) network.Site { return network.Site{Subnet: n.Subnet, Settings: n.Settings} }

func describeNetwork(n state.Network) api.Network {
	described := api.Network{ID: n.ID, Tags: n.Tags, Subnet: n.Subnet, Settings: n.Settings, Fault: n.Fault}
	if n.Pending != "" && n.Fault == "" {
		described.Fault = "a change to it has not finished"
	}
	return described
}

// PutNetwork creates a network, or brings the one with the request's key in line.
func (c *Cloud) PutNetwork(ctx context.Context, req api.NetworkRequest) (api.Network, error) {
	ctx = context.WithoutCancel(ctx)
	defer c.RetireIfEmpty()
	if err := checkNetworkRequest(req); err != nil {
		return api.Network{}, err
	}
	c.wiring.Lock()
	defer c.wiring.Unlock()
	if c.isRetired() {
		return api.Network{}, api.Errorf(api.Closing, "the local cloud's server is exiting")
	}
	networks := c.snapshot().Networks
	i := slices.IndexFunc(networks, func(n state.Network) bool { return n.Key == req.Key })
	if i < 0 {
		return c.createNetwork(ctx, req)
	}
	n := networks[i]
	// A client may list all the subnets it knows, this one among them.
	if j := slices.IndexFunc(req.Avoid, func(p netip.Prefix) bool { return p != n.Subnet && p.Overlaps(n.Subnet) }); j >= 0 {
		return api.Network{}, api.Errorf(api.Conflict, "network %s has the subnet %s, which overlaps %s: choose another range, or destroy the cluster and make it again", n.ID, n.Subnet, req.Avoid[j])
	}
	err := c.update(func(next *state.State) error {
		record := next.Network(n.ID)
		record.Settings, record.Pending = req.Settings, state.Start
		return nil
	})
	if err == nil {
		err = c.finishNetwork(ctx, n.ID)
	}
	return describeNetwork(*c.snapshot().Network(n.ID)), err
}

func (c *Cloud) createNetwork(ctx context.Context, req api.NetworkRequest) (api.Network, error) {
	avoid := slices.Clone(req.Avoid)
	for _, n := range c.snapshot().Networks {
		avoid = append(avoid, n.Subnet)
	}
	for _, a := range c.snapshot().Addresses {
		avoid = append(avoid, netip.PrefixFrom(a.IP, a.IP.BitLen()))
	}
	// A claim that is never stored goes with the router, or when the next server opens the cloud.
	subnet, err := c.router.Claim(avoid)
	if err != nil {
		return api.Network{}, err
	}
	n := state.Network{ID: newID("net-"), Key: req.Key, Tags: req.Tags, Subnet: subnet, Settings: req.Settings, Pending: state.Start}
	err = c.update(func(next *state.State) error {
		next.Networks = append(next.Networks, n)
		return nil
	})
	if err != nil {
		return api.Network{}, errors.Join(err, c.router.Remove(ctx, site(n)))
	}
	if err := c.finishNetwork(ctx, n.ID); err != nil {
		c.report("undo network", n.ID, c.deleteNetwork(ctx, n.ID))
		return api.Network{}, err
	}
	return describeNetwork(*c.snapshot().Network(n.ID)), nil
}

// DeleteNetwork succeeds if the network is gone already, and fails while it has servers.
func (c *Cloud) DeleteNetwork(ctx context.Context, id string) error {
	defer c.RetireIfEmpty()
	c.wiring.Lock()
	defer c.wiring.Unlock()
	return c.deleteNetwork(context.WithoutCancel(ctx), id)
}

func (c *Cloud) deleteNetwork(ctx context.Context, id string) error {
	err := c.update(func(next *state.State) error {
		n := next.Network(id)
		if n == nil {
			return errUnchanged
		}
		if servers := next.ServersIn(id); len(servers) > 0 {
			return api.Errorf(api.Conflict, "network %s still has the server %s: delete its servers first", id, servers[0].Request.Name)
		}
		if slices.ContainsFunc(next.Addresses, func(a api.Address) bool { return a.NetworkID == id }) ||
			slices.ContainsFunc(next.Balancers, func(b api.Balancer) bool { return b.NetworkID == id }) {
			return api.Errorf(api.Conflict, "network %s still has addresses or balancers: delete them first", id)
		}
		n.Pending = state.Delete
		return nil
	})
	if err != nil {
		return err
	}
	return c.finishNetwork(ctx, id)
}

// finishNetwork carries out a network's pending operation. No other may be under way.
func (c *Cloud) finishNetwork(ctx context.Context, id string) error {
	n := c.snapshot().Network(id)
	if n == nil {
		return nil
	}
	var failure error
	if n.Pending == state.Delete {
		failure = c.removeNetwork(ctx, *n)
	} else {
		failure = c.applyNetwork(ctx, *n)
	}
	if delete(c.built, id); failure == nil && n.Pending != state.Delete {
		c.built[id] = true
	}
	err := c.update(func(next *state.State) error {
		record := next.Network(id)
		switch {
		case failure != nil:
			record.Fault = failure.Error()
		case record.Pending == state.Delete:
			next.Networks = slices.DeleteFunc(next.Networks, func(n state.Network) bool { return n.ID == id })
		default:
			record.Pending, record.Fault = "", ""
		}
		return nil
	})
	return errors.Join(failure, err)
}

// removeNetwork also drops the images that no server uses any more. Until then,
// they let a cluster replace its machines after the cache was cleared.
func (c *Cloud) removeNetwork(ctx context.Context, n state.Network) error {
	if err := c.router.Remove(ctx, site(n)); err != nil {
		return err
	}
	entries, err := os.ReadDir(c.dir.Images())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if !slices.ContainsFunc(c.snapshot().Servers, func(s state.Server) bool { return s.Root == entry.Name() }) {
			if err := image.Discard(filepath.Join(c.dir.Images(), entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Cloud) applyNetwork(ctx context.Context, n state.Network) error {
	if err := c.ensureSite(ctx, n); err != nil {
		return err
	}
	for _, s := range c.snapshot().ServersIn(n.ID) {
		config, err := c.machineConfig(s, n)
		if err == nil {
			err = c.machine(s.ID).Reconfigure(c.router, config)
		}
		if err != nil {
			return fmt.Errorf("machine %s: %w", s.Request.Name, err)
		}
	}
	return nil
}

// rebuildNetwork makes a network again if the host has restarted. The caller shares wiring.
func (c *Cloud) rebuildNetwork(ctx context.Context, n state.Network) error {
	c.building.Lock()
	defer c.building.Unlock()
	if connected, err := c.router.Connected(site(n)); err != nil || connected && c.built[n.ID] {
		return err
	}
	err := c.ensureSite(ctx, n)
	c.built[n.ID] = err == nil
	return err
}
