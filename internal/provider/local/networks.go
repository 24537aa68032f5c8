package local

import (
	"context"
	"fmt"
	"strings"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// CreateNetwork makes the owner's network, or brings it and its machines in line with the spec.
func (p *Provider) CreateNetwork(ctx context.Context, req provider.NetworkRequest) (world.Network, error) {
	if req.Owner.ClusterID == "" {
		return world.Network{}, provider.ErrNoOwner
	}
	n, err := p.cloud.PutNetwork(ctx, api.NetworkRequest{
		Key: key(req.Owner, req.Owner.Site), Tags: provider.OwnerTags(req.Owner), Settings: p.settings, Avoid: req.Avoid,
	})
	if err == nil {
		err = n.Tags.CheckOwner(req.Owner)
	}
	if err != nil {
		return world.Network{}, fmt.Errorf("set up the local network of %s: %w", req.Owner.Site, err)
	}
	return p.toNetwork(n)
}

// DeleteNetwork succeeds if the network is gone already, and fails while it has servers.
func (p *Provider) DeleteNetwork(ctx context.Context, owner world.Owner, id string) error {
	return p.delete(ctx, owner, "network", id, p.cloud.DeleteNetwork)
}

func (p *Provider) toNetwork(n api.Network) (world.Network, error) {
	owner, err := n.Tags.Owner()
	if err != nil {
		return world.Network{}, fmt.Errorf("local network %s: %w", n.ID, err)
	}
	network := world.Network{ID: n.ID, Owner: owner, Subnet: n.Subnet, MTU: n.Settings.MTU}
	// This provider has the spec of its own site only.
	if owner.Site == p.site {
		network.Outdated = differences(n, p.settings)
	}
	return network, nil
}

func differences(n api.Network, want api.NetworkSettings) string {
	var found []string
	if n.Settings.MTU != want.MTU {
		found = append(found, fmt.Sprintf("mtu changes from %d to %d", n.Settings.MTU, want.MTU))
	}
	if n.Settings.Internet != want.Internet {
		found = append(found, fmt.Sprintf("internet changes from %t to %t", n.Settings.Internet, want.Internet))
	}
	// The URL may hold a password.
	if n.Settings.PackageMirror != want.PackageMirror {
		found = append(found, "packageMirror changes")
	}
	if n.Fault != "" {
		found = append(found, n.Fault)
	}
	return strings.Join(found, ", ")
}
