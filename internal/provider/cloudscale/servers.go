package cloudscale

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// CreateServer waits for the server to run, which takes fewer requests than listing the project until it does.
func (p *Provider) CreateServer(ctx context.Context, req provider.ServerRequest) (world.Server, error) {
	s, err := p.createServer(ctx, req)
	if err == nil {
		s, err = p.awaitServer(ctx, req.Tags.Owner, s, "it to start", func(s server) bool { return s.Status != changing })
	}
	if err != nil {
		return world.Server{}, failed(err, "create the server", req.Tags.Machine)
	}
	return toServer(s)
}

func (p *Provider) createServer(ctx context.Context, req provider.ServerRequest) (server, error) {
	owner, nonce := req.Tags.Owner, cmp.Or(req.Nonce, rand.Text())
	s, err := p.subnetOf(ctx, owner, req.NetworkID)
	if err != nil {
		return server{}, err
	}
	release, err := p.turns.Take(ctx, nonce)
	if err != nil {
		return server{}, err
	}
	defer release()
	find := func(ctx context.Context) (*server, error) {
		all, err := withTag[server](ctx, p, serversPath, nonceTag, nonce)
		return pick.First(all, func(s server) bool { return s.Tags[nonceTag] == nonce && s.Tags.AtSite(owner) }), err
	}
	if found, err := find(ctx); err != nil || found != nil {
		return *cmp.Or(found, &server{}), err
	}
	request := serverRequest{
		object: object{Name: req.Tags.Machine, Tags: provider.ServerTags(req.Tags).With(provider.Tags{nonceTag: nonce})},
		Flavor: req.Size, Image: req.Image, Zone: req.Zone, VolumeGB: req.DiskGiB, SSHKeys: []string{}, UserData: string(req.UserData),
		Interfaces: []nicRequest{{Network: "public"}, {req.NetworkID, []addressRequest{{Subnet: s.UUID}}}},
	}
	if req.Private {
		gateway, err := p.ensureRouter(ctx, owner, req.NetworkID, s)
		if err != nil {
			return server{}, fmt.Errorf("its router: %w", err)
		}
		request.Interfaces, request.UserData = request.Interfaces[1:], withDefaultRoute(request.UserData, gateway)
	}
	group, done, err := p.takePlace(ctx, req.Tags)
	if err != nil {
		return server{}, fmt.Errorf("its server group: %w", err)
	}
	defer done()
	request.Groups = []string{group}
	return cloudhttp.Create(ctx, p.api, serversPath, request, find)
}

func (p *Provider) awaitServer(ctx context.Context, owner world.Owner, s server, what string, reached func(server) bool) (server, error) {
	id, fresh := s.UUID, true
	err := cloudhttp.Poll(ctx, what, changeLimit, func(ctx context.Context) (done bool, err error) {
		if !fresh {
			s, err = existing[server](ctx, p, serversPath, owner, id)
		}
		fresh = false
		return reached(s), err
	})
	return s, err
}

// StartServer returns once the server runs. For a while the API may still show it as stopped.
func (p *Provider) StartServer(ctx context.Context, owner world.Owner, id string) (world.Server, error) {
	s, err := existing[server](ctx, p, serversPath, owner, id)
	if err == nil && s.Status == "stopped" {
		// A repeat of a start that took effect is refused, so the status has the last word.
		err = cloudhttp.Change[struct{}](ctx, p.api, http.MethodPost, serversPath+"/"+id+"/start", nil)
		if now, _ := fetch[server](ctx, p, serversPath, owner, id); now != nil && now.Status != "stopped" {
			err = nil
		}
	}
	if err == nil {
		s, err = p.awaitServer(ctx, owner, s, "it to start", func(s server) bool { return s.Status != "stopped" && s.Status != changing })
	}
	if err != nil {
		return world.Server{}, failed(err, "start the server", id)
	}
	return toServer(s)
}

// RestartServer implements provider.Restarter.
func (p *Provider) RestartServer(ctx context.Context, owner world.Owner, id string) error {
	_, err := existing[server](ctx, p, serversPath, owner, id)
	if err == nil {
		err = cloudhttp.Trigger(ctx, p.api, serversPath+"/"+id+"/reboot")
	}
	return failed(err, "reboot the server", id)
}

// DeleteServer returns once the server is gone, and succeeds if it was already.
func (p *Provider) DeleteServer(ctx context.Context, owner world.Owner, id string) error {
	return failed(p.deleteSlow(ctx, serversPath, owner, id), "delete the server", id)
}

// HostKeys waits until the cloud has collected them from the guest, which is some time after it runs.
func (p *Provider) HostKeys(ctx context.Context, owner world.Owner, id string) ([]string, error) {
	s, err := p.awaitServer(ctx, owner, server{object: object{UUID: id}}, "the API to publish them", func(s server) bool { return len(s.HostKeys) > 0 })
	if err != nil {
		return nil, fmt.Errorf("%w; look at the server's console, where cloud-init must print them", failed(err, "read the host keys of server", id))
	}
	return s.HostKeys, nil
}

func toServer(s server) (world.Server, error) {
	tags, err := s.Tags.Server()
	if err != nil {
		return world.Server{}, fmt.Errorf("server %s: %w", s.UUID, err)
	}
	return describeServer(s, tags), nil
}

func describeServer(s server, tags world.ServerTags) world.Server {
	listed := world.Server{
		ID: s.UUID, Tags: tags, ProviderID: "cloudscale://" + s.UUID, Size: s.Flavor.Slug, Zone: s.Zone.Slug, Region: strings.TrimRight(s.Zone.Slug, "0123456789"),
	}
	switch s.Status {
	case "running":
		listed.State = world.ServerRunning
	case "stopped":
		listed.State = world.ServerStopped
	case changing:
		listed.State = world.ServerStarting
	case "error":
		listed.State, listed.Fault = world.ServerFailed, "cloudscale reports the status error"
	default:
		// One that is paused or in rescue mode is in somebody's hands, and must not be replaced.
		listed.State, listed.Fault = world.ServerStarting, "cloudscale reports the status "+s.Status
	}
	for _, n := range s.Interfaces {
		for _, a := range n.Addresses {
			if a.Address.Is4() && n.Type == "public" {
				listed.Address = cmp.Or(listed.Address, a.Address)
			} else if a.Address.Is4() {
				listed.PrivateAddress = cmp.Or(listed.PrivateAddress, a.Address)
			}
		}
	}
	return listed
}
