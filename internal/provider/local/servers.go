package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// CreateServer returns once the cloud has accepted the server. It builds the
// image first if FetchImage has not.
func (p *Provider) CreateServer(ctx context.Context, req provider.ServerRequest) (world.Server, error) {
	s, err := p.createServer(ctx, req)
	if err != nil {
		return world.Server{}, fmt.Errorf("create the local machine %s: %w", req.Tags.Machine, err)
	}
	return toServer(s)
}

func (p *Provider) createServer(ctx context.Context, req provider.ServerRequest) (api.Server, error) {
	owner := req.Tags.Owner
	if _, err := p.findNetwork(ctx, owner, req.NetworkID); err != nil {
		return api.Server{}, fmt.Errorf("network %s: %w", req.NetworkID, err)
	}
	request := api.ServerRequest{
		Key: key(owner, cmp.Or(req.Nonce, rand.Text())), Tags: serverTags(req.Tags), Name: req.Tags.Machine,
		NetworkID: req.NetworkID, Size: req.Size, DiskGiB: req.DiskGiB, Zone: req.Zone, Image: req.Image, Cache: p.cache, UserData: req.UserData,
	}
	s, err := p.cloud.CreateServer(ctx, request)
	if api.Is(err, api.ImageMissing) {
		if err = p.FetchImage(ctx, req.Image, nil); err == nil {
			s, err = p.cloud.CreateServer(ctx, request)
		}
	}
	if err != nil {
		return api.Server{}, err
	}
	return s, checkOwner(s.Tags, owner)
}

// StartServer boots a stopped or failed server, and first rebuilds its network if the host has restarted.
func (p *Provider) StartServer(ctx context.Context, owner world.Owner, id string) (world.Server, error) {
	var s api.Server
	found, err := p.findServer(ctx, owner, id)
	if found {
		s, err = p.cloud.StartServer(ctx, id)
	} else if err == nil {
		err = api.Errorf(api.NotFound, "it does not exist")
	}
	if err != nil {
		return world.Server{}, fmt.Errorf("start the local server %s: %w", id, err)
	}
	return toServer(s)
}

// DeleteServer returns once the server is gone, and succeeds if it was already.
func (p *Provider) DeleteServer(ctx context.Context, owner world.Owner, id string) error {
	found, err := p.findServer(ctx, owner, id)
	if found {
		err = p.cloud.DeleteServer(ctx, id)
	}
	if err != nil {
		return fmt.Errorf("delete the local server %s: %w", id, err)
	}
	return nil
}

// findServer reports whether the owner has the server, and fails if another has.
func (p *Provider) findServer(ctx context.Context, owner world.Owner, id string) (bool, error) {
	listed, err := p.cloud.Inventory(ctx)
	i := slices.IndexFunc(listed.Servers, func(s api.Server) bool { return s.ID == id })
	if err != nil || i < 0 {
		return false, err
	}
	err = checkOwner(listed.Servers[i].Tags, owner)
	return err == nil, err
}

func toServer(s api.Server) (world.Server, error) {
	tags, err := parseServerTags(s.Tags)
	if err != nil {
		return world.Server{}, fmt.Errorf("local server %s: %w", s.ID, err)
	}
	state, known := map[api.State]world.ServerState{
		api.Starting: world.ServerStarting, api.Running: world.ServerRunning, api.Stopped: world.ServerStopped,
		api.Deleting: world.ServerDeleting, api.Failed: world.ServerFailed,
	}[s.State]
	if !known {
		return world.Server{}, fmt.Errorf("local server %s is in the unknown state %q: use a newer Atoll", s.ID, s.State)
	}
	return world.Server{
		ID: s.ID, Tags: tags, State: state, Fault: s.Fault, Address: s.Address, PrivateAddress: s.Address,
		ProviderID: "local://" + s.ID, Region: tags.Owner.Site, Zone: s.Zone, Size: s.Size,
	}, nil
}
