package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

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
	if _, err := p.find(ctx, owner, req.NetworkID); err != nil {
		return api.Server{}, fmt.Errorf("network %s: %w", req.NetworkID, err)
	}
	request := api.ServerRequest{
		Key: key(owner, cmp.Or(req.Nonce, rand.Text())), Tags: provider.ServerTags(req.Tags), Name: req.Tags.Machine,
		NetworkID: req.NetworkID, Size: req.Size, DiskGiB: req.DiskGiB, Zone: req.Zone, Image: req.Image, Cache: p.cache, UserData: req.UserData,
		Private: req.Private,
	}
	s, err := p.cloud.CreateServer(ctx, request)
	if api.Is(err, api.ImageMissing) && p.project == "" {
		if err = p.FetchImage(ctx, req.Image, nil); err == nil {
			s, err = p.cloud.CreateServer(ctx, request)
		}
	}
	if err != nil {
		return api.Server{}, err
	}
	return s, s.Tags.CheckOwner(owner)
}

// StartServer boots a stopped or failed server, and first rebuilds its network if the host has restarted.
func (p *Provider) StartServer(ctx context.Context, owner world.Owner, id string) (world.Server, error) {
	var s api.Server
	found, err := p.find(ctx, owner, id)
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

// RestartServer cuts the power, and boots the server again.
func (p *Provider) RestartServer(ctx context.Context, owner world.Owner, id string) error {
	found, err := p.find(ctx, owner, id)
	if found {
		err = p.cloud.StopServer(ctx, id)
	}
	if err != nil {
		return fmt.Errorf("stop the local server %s: %w", id, err)
	}
	_, err = p.StartServer(ctx, owner, id)
	return err
}

// DeleteServer returns once the server is gone, and succeeds if it was already.
func (p *Provider) DeleteServer(ctx context.Context, owner world.Owner, id string) error {
	return p.delete(ctx, owner, "server", id, p.cloud.DeleteServer)
}

func toServer(s api.Server) (world.Server, error) {
	tags, err := s.Tags.Server()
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
	server := world.Server{
		ID: s.ID, Tags: tags, State: state, Fault: s.Fault, PrivateAddress: s.Address,
		ProviderID: "local://" + s.ID, Region: tags.Owner.Site, Zone: s.Zone, Size: s.Size,
	}
	if !s.Private {
		server.Address = s.Address
	}
	return server, nil
}
