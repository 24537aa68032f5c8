package openstack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// rootTag keeps a project's other volumes, which may be thousands, out of the lists.
const rootTag = "atoll-root"

var errVolumeFailed = errors.New("Cinder reports the status error") //nolint:staticcheck // It begins with a name.

// listVolumes lists the root volumes of all machines, or of those with a name.
func (c call) listVolumes(ctx context.Context, name string) ([]volumes.Volume, error) {
	if c.Cinder == nil {
		return nil, nil
	}
	return keystone.List(ctx, volumes.List(c.Cinder, volumes.ListOpts{Name: name, Metadata: provider.Tags{rootTag: "true"}}), volumes.ExtractVolumes)
}

// ensureVolume makes the volume itself. One that Nova makes has no mark, and is left behind if the server fails.
func (c call) ensureVolume(ctx context.Context, m mark, req provider.ServerRequest, imageID string) (string, error) {
	offers, err := c.readCatalog(ctx)
	if err != nil {
		return "", err
	} else if c.Cinder == nil {
		return "", errNoCinder
	}
	request := volumes.CreateOpts{
		Name: m.name, Description: m.String(), Size: req.DiskGiB, ImageID: imageID, VolumeType: req.DiskType,
		Metadata: provider.OwnerTags(m.Owner).With(provider.Tags{rootTag: "true"}),
	}
	if slices.Contains(offers.volumeZones, req.Zone) {
		request.AvailabilityZone = req.Zone
	}
	v, err := once(ctx, c, func() (*volumes.Volume, error) { return volumes.Create(ctx, c.Cinder, request, nil).Extract() }, func(ctx context.Context) (*volumes.Volume, error) {
		all, err := c.listVolumes(ctx, m.name)
		return pick.First(all, func(v volumes.Volume) bool { return markIn(v.Description) == m && v.Status != "deleting" }), err
	})
	if err != nil {
		return "", err
	}
	return v.ID, cloudhttp.Poll(ctx, "the image to be copied", changeLimit, func(ctx context.Context) (bool, error) {
		now, err := valueOf(volumes.Get(ctx, c.Cinder, v.ID).Extract())
		if strings.HasPrefix(now.Status, "error") {
			return false, fmt.Errorf("%w; `openstack volume message list` says why", errVolumeFailed)
		}
		return now.Status == "available", err
	})
}

func (c call) deleteVolumes(ctx context.Context, owner world.Owner) error {
	return c.deleteVolumesOf(ctx, "", func(m mark) bool { return m.isOf(owner) })
}

// deleteVolumesOf returns once they are gone. Nova may be deleting or detaching one just now.
func (c call) deleteVolumesOf(ctx context.Context, name string, match func(mark) bool) error {
	var last volumes.Volume
	err := cloudhttp.Poll(ctx, "it to be gone", changeLimit, func(ctx context.Context) (bool, error) {
		all, err := c.listVolumes(ctx, name)
		all = pick.Where(all, func(v volumes.Volume) bool { return match(markIn(v.Description)) })
		for _, last = range all {
			if last.Status == "error_deleting" {
				return false, errors.New("Cinder cannot delete it; ask whoever runs the cloud") //nolint:staticcheck // It begins with a name.
			}
			if last.Status != "available" && last.Status != "error" {
				continue
			}
			failure := keystone.UnlessGone(volumes.Delete(ctx, c.Cinder, last.ID, nil).Err)
			if now, _ := volumes.Get(ctx, c.Cinder, last.ID).Extract(); failure != nil && now != nil && now.Status == last.Status {
				return false, failure
			}
		}
		return len(all) == 0, err
	})
	if err != nil {
		return fmt.Errorf("the volume %s: %w", last.ID, err)
	}
	return nil
}
