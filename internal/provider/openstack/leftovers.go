package openstack

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// stranded asks afresh whether a machine has a port, floating IP or volume and no server. It needs the machine's turn.
func (c call) stranded(ctx context.Context, m mark) (bool, error) {
	if s, err := c.findServer(ctx, m); err != nil || s != nil {
		return false, err
	}
	port, err := c.ports().find(ctx, m)
	if port != nil && port.DeviceID != "" {
		// Somebody may have renamed the server.
		s, err := c.getServer(ctx, port.DeviceID)
		return s == nil && err == nil, err
	} else if port != nil || err != nil {
		return err == nil, err
	}
	public, publicErr := c.floatingIPs().find(ctx, m)
	disks, err := c.listVolumes(ctx, m.name)
	return public != nil || slices.ContainsFunc(disks, func(v volumes.Volume) bool { return markIn(v.Description) == m }), errors.Join(publicErr, err)
}

// dropParts deletes what was made for a machine's server, unless it has one. It needs the machine's turn.
func (c call) dropParts(ctx context.Context, m mark) error {
	if left, err := c.stranded(ctx, m); err != nil || !left {
		return err
	}
	return errors.Join(
		c.floatingIPs().deleteMarked(ctx, m), c.ports().deleteMarked(ctx, m),
		c.deleteVolumesOf(ctx, m.name, func(other mark) bool { return other == m }),
	)
}

// tidy says what a crash, or another's hand, has left wrong with the parts of machines. With mend it also puts that right.
func (c call) tidy(ctx context.Context, owner world.Owner, all contents, mend bool) (found string, err error) {
	served, seen := map[string]bool{}, map[mark]bool{}
	for _, s := range all.servers {
		if s.Metadata.AtSite(owner) {
			served[s.Metadata[provider.MachineTag]] = true
		}
	}
	for _, m := range all.marks() {
		if !m.is(owner, forMachine) || seen[m] || served[m.name] {
			continue
		}
		seen[m] = true
		// A machine whose turn is taken is being made or removed.
		release, free := c.turns.Try(m.String())
		if !free {
			continue
		}
		left, err := c.stranded(ctx, m)
		if left && mend {
			err = c.dropParts(ctx, m)
		}
		if release(); err != nil {
			return "", err
		} else if left {
			found = cmp.Or(found, "ports, floating IPs or volumes are left of machines that have no server")
		}
	}
	for _, f := range all.floating {
		m := markIn(f.Description)
		if !m.is(owner, forMachine) || !served[m.name] || f.PortID != "" {
			continue
		}
		if port := c.ports().among(all.ports, m); port != nil {
			if found = cmp.Or(found, "the floating IP of "+m.name+" has been taken off it"); mend {
				err = errors.Join(err, c.bind(ctx, f, port.ID))
			}
		}
	}
	return found, err
}
