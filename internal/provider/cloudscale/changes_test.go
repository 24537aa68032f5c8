package cloudscale

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/sim"
	"github.com/atoll-project/atoll/internal/world"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func withNetwork(t *testing.T) (*Provider, world.Network) {
	p, _ := simulated(t, sim.Faults{})
	return p, must(p.CreateNetwork(t.Context(), provider.NetworkRequest{Owner: world.Owner{ClusterID: "id", ClusterName: "shop", Site: "zurich"}}))(t)
}

// fuse ends a context at one of the writes that pass through it, just after that has had its effect.
type fuse struct {
	writes int
	blow   context.CancelFunc
}

func (f *fuse) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(r)
	if r.Method != http.MethodGet {
		if f.writes--; f.writes == 0 {
			f.blow()
		}
	}
	return response, err
}

func TestABalancerCutShortAtAnyWriteIsFinishedByTheNextPut(t *testing.T) {
	for at, cut := 1, true; cut; at++ {
		p, n := withNetwork(t)
		backend := func(i int) world.Backend {
			return world.Backend{Name: fmt.Sprint("web-", i), Address: netip.AddrFrom4([4]byte{n.Subnet.Addr().As4()[0], n.Subnet.Addr().As4()[1], n.Subnet.Addr().As4()[2], byte(i)})}
		}
		web := world.Listener{
			Name: "http", Port: 80, Protocol: "tcp", Algorithm: "round-robin", Idle: time.Minute, BackendPort: 30080,
			Check: world.Check{Protocol: "tcp", Port: 30080}, Backends: []world.Backend{backend(9), backend(10)},
		}
		moved, proxied, udp := web, web, web
		moved.BackendPort, moved.Check, moved.Backends = 30081, world.Check{Protocol: "http", Port: 30254, Path: "/"}, []world.Backend{backend(10), backend(11)}
		proxied.Name, proxied.Port, udp.Name, udp.Protocol = "https", 443, "quic", "udp"
		req := provider.BalancerRequest{Owner: n.Owner, NetworkID: n.ID, BalancerSettings: world.BalancerSettings{Name: "www", Listeners: []world.Listener{web, proxied, udp}}}
		req.ID = must(p.PutBalancer(t.Context(), req))(t).ID
		proxied.ProxyProtocol = "v1"
		req.Name, req.Listeners = "shop", []world.Listener{moved, proxied}

		ctx, cancel := context.WithCancel(t.Context())
		p.api.Transport = &fuse{at, cancel}
		_, err := p.PutBalancer(ctx, req)
		if cut = ctx.Err() != nil; (err != nil) != cut {
			t.Fatalf("at write %d: %v", at, err)
		}
		cancel()
		differs := func() string {
			listed := must(p.Inventory(t.Context()))(t).Balancers[0]
			if i := slices.IndexFunc(listed.Listeners, func(l world.Listener) bool { return l.Port == 80 && l.Protocol == "tcp" }); i < 0 || len(listed.Listeners[i].Backends) < 2 {
				t.Errorf("at write %d port 80 has lost backends: %+v", at, listed)
			}
			return listed.Outdated + cmp.Diff(req.BalancerSettings, listed.BalancerSettings, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}))
		}
		looksDone, counter := differs() == "", &fuse{}
		p.api.Transport = counter
		must(p.PutBalancer(t.Context(), req))(t)
		if diff := differs(); diff != "" || looksDone != (counter.writes == 0) {
			t.Fatalf("at write %d it looked done: %t, took %d more writes, and differs by %s", at, looksDone, -counter.writes, diff)
		}
	}
}

func TestTheControlPlaneStaysInOneGroupWhileItIsReplaced(t *testing.T) {
	p, n := withNetwork(t)
	create := func(i int) (world.Server, error) {
		tags := world.ServerTags{Owner: n.Owner, Machine: fmt.Sprint("control-", i), Pool: fmt.Sprint("pool-", i%2), Role: "control-plane"}
		return p.CreateServer(t.Context(), provider.ServerRequest{Tags: tags, NetworkID: n.ID, Size: "flex-4-2", Image: "debian-12", Zone: "lpg1"})
	}
	var founding errgroup.Group
	servers := make([]world.Server, 3)
	for i := range servers {
		founding.Go(func() (err error) { servers[i], err = create(i); return err })
	}
	err := founding.Wait()
	for i, old := range servers {
		must(create(3 + i))(t)
		err = errors.Join(err, p.DeleteServer(t.Context(), n.Owner, old.ID))
	}
	if all := must(cloudhttp.Get[[]group](t.Context(), p.api, groupsPath))(t); err != nil || len(all) != 1 || len(all[0].Servers) != 3 {
		t.Errorf("the groups are %+v, %v", all, err)
	}
}

func TestOnlyASureStatusInvitesARepair(t *testing.T) {
	for status, want := range map[string]world.ServerState{
		"error": world.ServerFailed, "stopped": world.ServerStopped, "paused": world.ServerStarting, "rescue_stopped": world.ServerStarting, "unknown": world.ServerStarting,
	} {
		if s := must(toServer(server{object: object{Tags: provider.ServerTags(world.ServerTags{})}, Status: status}))(t); s.State != want {
			t.Errorf("%s counts as %s", status, s.State)
		}
	}
}
