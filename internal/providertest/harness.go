// Package providertest is the conformance suite that every provider passes.
package providertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const stateLimit = 5 * time.Minute

// Harness connects the suite to one provider.
type Harness struct {
	// Provider leads to a project that holds nothing of Atoll's.
	Provider provider.Cloud
	// Site is the name that Provider was made with.
	Site string
	// Size, Image, Zone and UserData go into every server request.
	Size, Image, Zone string
	UserData          []byte
	// Traits are the provider's in the spec, and Packets is set if its balancers only forward packets.
	Traits  spec.Traits
	Packets bool
	// Stop powers a running server off behind the provider's back. If it is
	// nil, the suite does not try starting a stopped server.
	Stop func(t *testing.T, server world.Server)
}

// cluster is one owner's view of the cloud.
type cluster struct {
	Harness
	owner   world.Owner
	network world.Network
}

// newCluster makes a network for a new owner. All owners have the same name.
func newCluster(t *testing.T, h Harness, avoid ...netip.Prefix) *cluster {
	t.Helper()
	c := &cluster{Harness: h, owner: world.Owner{ClusterID: strings.ToLower(rand.Text()), ClusterName: "conformance", Site: h.Site}}
	t.Cleanup(func() {
		if err := Sweep(context.WithoutCancel(t.Context()), h.Provider, c.owner.ClusterID); err != nil {
			t.Errorf("clean up: %v", err)
		}
	})
	var err error
	if c.network, err = h.Provider.CreateNetwork(t.Context(), provider.NetworkRequest{Owner: c.owner, Avoid: avoid}); err != nil {
		t.Fatalf("CreateNetwork: %v", err)
	}
	return c
}

func (c *cluster) request(machine string, slot int) provider.ServerRequest {
	return provider.ServerRequest{
		Tags:  world.ServerTags{Owner: c.owner, Machine: machine, Pool: "workers", Role: "worker", Slot: slot, Shape: "0f1e2d3c"},
		Nonce: strings.ToLower(rand.Text()), NetworkID: c.network.ID,
		Size: c.Size, Image: c.Image, Zone: c.Zone, UserData: c.UserData,
	}
}

func (c *cluster) create(t *testing.T, req provider.ServerRequest) world.Server {
	t.Helper()
	server, err := c.Provider.CreateServer(t.Context(), req)
	if err != nil {
		t.Fatalf("CreateServer: %v", err)
	}
	return server
}

// owned lists what carries the cluster's ID.
func (c *cluster) owned(t *testing.T) world.Inventory {
	t.Helper()
	inventory, err := c.Provider.Inventory(t.Context())
	if err != nil {
		t.Fatalf("Inventory: %v", err)
	}
	return ownedBy(inventory, c.owner.ClusterID)
}

func ownedBy(all world.Inventory, clusterID string) world.Inventory {
	return world.Inventory{
		Networks:  slices.DeleteFunc(slices.Clone(all.Networks), func(n world.Network) bool { return n.Owner.ClusterID != clusterID }),
		Servers:   slices.DeleteFunc(slices.Clone(all.Servers), func(s world.Server) bool { return s.Tags.Owner.ClusterID != clusterID }),
		Addresses: slices.DeleteFunc(slices.Clone(all.Addresses), func(a world.Address) bool { return a.Owner.ClusterID != clusterID }),
		Balancers: slices.DeleteFunc(slices.Clone(all.Balancers), func(b world.Balancer) bool { return b.Owner.ClusterID != clusterID }),
	}
}

// Sweep deletes all that a cluster owns.
func Sweep(ctx context.Context, p provider.Cloud, clusterID string) error {
	all, err := p.Inventory(ctx)
	owned := ownedBy(all, clusterID)
	for _, server := range owned.Servers {
		err = errors.Join(err, p.DeleteServer(ctx, server.Tags.Owner, server.ID))
	}
	for _, b := range owned.Balancers {
		err = errors.Join(err, p.DeleteBalancer(ctx, b.Owner, b.ID))
	}
	for _, address := range owned.Addresses {
		err = errors.Join(err, p.DeleteAddress(ctx, address.Owner, address.ID))
	}
	for _, network := range owned.Networks {
		err = errors.Join(err, p.DeleteNetwork(ctx, network.Owner, network.ID))
	}
	return err
}

// AwaitState returns a server as it is listed once it has the state. The
// server must be in every list until then, and must not fail.
func AwaitState(t testing.TB, p provider.Reader, id string, want world.ServerState) (server world.Server) {
	t.Helper()
	err := wait.For(t.Context(), fmt.Sprintf("server %s to be %s", id, want), stateLimit, func(ctx context.Context) error {
		inventory, err := p.Inventory(ctx)
		if err != nil {
			return wait.Final(err)
		}
		i := slices.IndexFunc(inventory.Servers, func(s world.Server) bool { return s.ID == id })
		if i < 0 {
			return wait.Final(fmt.Errorf("server %s is not listed", id))
		}
		switch server = inventory.Servers[i]; server.State {
		case want:
			return nil
		case world.ServerFailed:
			return wait.Final(fmt.Errorf("server %s failed: %s", id, server.Fault))
		}
		return fmt.Errorf("it is %s", server.State)
	})
	if err != nil {
		t.Fatal(err)
	}
	return server
}
