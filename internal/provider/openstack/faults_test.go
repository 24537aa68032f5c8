package openstack

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/providertest"
	"github.com/atoll-project/atoll/internal/sim"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

func shop() world.Owner { return world.Owner{ClusterID: "id", ClusterName: "shop", Site: "geneva"} }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func wantFailure(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

// balanced has a network, and returns the request for a balancer in it.
func balanced(t *testing.T, drivers ...string) (call, *sim.Gate, provider.BalancerRequest) {
	c, gate := simulated(t, sim.Faults{}, drivers...)
	network := must(c.CreateNetwork(t.Context(), provider.NetworkRequest{Owner: shop()}))(t)
	t.Cleanup(func() {
		gate.SetFaults(sim.Faults{})
		if err := providertest.Sweep(context.WithoutCancel(t.Context()), c.Provider, "id"); err != nil {
			t.Error(err)
		}
	})
	return c, gate, provider.BalancerRequest{Owner: shop(), NetworkID: network.ID, BalancerSettings: world.BalancerSettings{Name: "www", Listeners: []world.Listener{{
		Name: "http", Port: 80, Protocol: "tcp", Algorithm: "round-robin", Idle: time.Minute, BackendPort: 30080, Check: world.Check{Protocol: "tcp", Port: 30080},
		Backends: []world.Backend{{Name: "a", Address: network.Subnet.Addr().Next().Next()}},
	}}}}
}

func TestAFailedServerShowsItsFaultAndLeavesNothing(t *testing.T) {
	c, gate, req := balanced(t)
	gate.SetFaults(sim.Faults{FailingServers: true})
	_, err := c.CreateServer(t.Context(), provider.ServerRequest{
		Tags: world.ServerTags{Owner: shop(), Machine: "shop-web-1", Pool: "web", Role: "worker", Shape: "0"}, NetworkID: req.NetworkID, Size: "m1.small", Image: "debian-12", Zone: "az1",
	})
	wantFailure(t, err, "No valid host was found")
	if all := must(c.contents(t.Context()))(t); len(all.servers)+len(all.floating) > 0 || len(all.ports) != 1 {
		t.Errorf("beside the router's port there is %+v", all)
	}
}

func TestMembersAreSentInOneBatchAndOnlyIfTheyDiffer(t *testing.T) {
	c, gate, req := balanced(t, "amphora")
	req.ID = must(c.PutBalancer(t.Context(), req))(t).ID
	gate.Requests(true)
	if must(c.PutBalancer(t.Context(), req))(t); gate.Requests(true).Writes > 0 {
		t.Error("the same settings were written again")
	}
	req.Listeners[0].Backends = []world.Backend{{Name: "b", Address: netip.MustParseAddr("172.18.0.8")}, {Name: "c", Address: netip.MustParseAddr("172.18.0.9")}}
	if must(c.PutBalancer(t.Context(), req))(t); gate.Requests(false).Writes != 1 {
		t.Errorf("two members more and one less took %+v", gate.Requests(false))
	}
}

func TestAStuckBalancerIsNamedAndNotMadeTwice(t *testing.T) {
	c, gate, req := balanced(t, "amphora")
	gate.SetFaults(sim.Faults{StuckBalancers: true})
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { _, err := c.PutBalancer(ctx, req); ended <- err }()
	// By its second look it has seen the status.
	if err := wait.For(t.Context(), "two looks", time.Minute, func(context.Context) error {
		if gate.Requests(false).ByRoute["GET /load-balancer/{id}/lbaas/loadbalancers/{id}"] < 2 {
			return errors.New("there were fewer")
		}
		return nil
	}); err != nil {
		t.Error(err)
	}
	cancel()
	wantFailure(t, <-ended, "it is still PENDING_CREATE")
	if listed := must(c.Inventory(t.Context()))(t).Balancers; len(listed) != 1 || !listed[0].Busy {
		t.Errorf("listed %+v", listed)
	}
	gate.SetFaults(sim.Faults{})
	if b := must(c.PutBalancer(t.Context(), req))(t); !b.Ready() || len(must(c.listBalancers(t.Context()))(t)) != 1 {
		t.Errorf("got %+v, or a second one", b)
	}
}

func TestAFailedBalancerIsReplacedOnlyIfAllowedAndKeepsItsAddress(t *testing.T) {
	c, gate, req := balanced(t, "amphora")
	first := must(c.PutBalancer(t.Context(), req))(t)
	req.ID, req.Listeners[0].Algorithm = first.ID, "source-ip"
	for _, faults := range []sim.Faults{{FailingBalancers: true}, {}} {
		gate.SetFaults(faults)
		_, err := c.PutBalancer(t.Context(), req)
		wantFailure(t, err, "its status is ERROR")
	}
	failed := must(c.listBalancers(t.Context()))(t)[0]
	if listed := must(c.Inventory(t.Context()))(t).Balancers; len(listed) != 1 || !listed[0].Broken {
		t.Fatalf("listed %+v", listed)
	}
	req.Replace = true
	second, all := must(c.PutBalancer(t.Context(), req))(t), must(c.listBalancers(t.Context()))(t)
	if !second.Ready() || second.Address != first.Address || len(all) != 1 || all[0].ID == failed.ID {
		t.Errorf("%+v became %+v, and Octavia has %+v", first, second, all)
	}
}

func TestADuplicateIsNotWaitedOut(t *testing.T) {
	c, gate, req := balanced(t, "amphora")
	must(c.PutBalancer(t.Context(), req))(t)
	id := must(c.listBalancers(t.Context()))(t)[0].ID
	gate.Requests(true)
	wantFailure(t, c.whenActive(t.Context(), id, func() error {
		return listeners.Create(t.Context(), c.Octavia, listeners.CreateOpts{LoadbalancerID: id, Protocol: listeners.ProtocolTCP, ProtocolPort: 80}).Err
	}), "already there")
	if writes := gate.Requests(false).Writes; writes != 1 {
		t.Errorf("it was sent %d times", writes)
	}
}

func TestACloudWithoutOctaviaPointsToPools(t *testing.T) {
	c, _, req := balanced(t)
	_, err := c.PutBalancer(t.Context(), req)
	wantFailure(t, err, "has no Octavia; use `pools:`")
}
