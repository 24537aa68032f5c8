package providertest

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// Run checks the contract of package provider, and leaves the project as empty as it found it.
func Run(t *testing.T, h Harness) {
	t.Helper()
	project := emptyProject(t, h)
	t.Run("a network is made once and keeps out of given ranges", func(t *testing.T) { testNetwork(t, h) })
	t.Run("a server is listed as it was asked for", func(t *testing.T) { testRoundTrip(t, h) })
	t.Run("a nonce makes one server", func(t *testing.T) { testNonce(t, h) })
	t.Run("a cluster of the same name can touch nothing", func(t *testing.T) { testOwnership(t, h) })
	t.Run("deletes go in order and can be repeated", func(t *testing.T) { testDeletes(t, h) })
	t.Run("a private server has no public address", func(t *testing.T) { testPrivateServer(t, h) })
	t.Run("an address is made once, renamed, given back and borrowed", func(t *testing.T) { testAddresses(t, h) })
	t.Run("a balancer is made once, changed, and leaves its addresses", func(t *testing.T) { testBalancers(t, h) })
	if h.Traits.Firewall {
		t.Run("the firewall lets in what it is told to", func(t *testing.T) { testFirewall(t, h) })
	}
	if h.Traits.Translates {
		t.Run("an address names the machines that may hold it", func(t *testing.T) { testHolders(t, h) })
	}
	if h.Stop != nil {
		t.Run("a stopped server starts again", func(t *testing.T) { testStopAndStart(t, h) })
	}
	if after := emptyProject(t, h); after != project {
		t.Errorf("Project changed from %q to %q", project, after)
	}
}

func emptyProject(t *testing.T, h Harness) string {
	t.Helper()
	inventory, err := h.Provider.Inventory(t.Context())
	if err != nil || len(inventory.Networks)+len(inventory.Servers)+len(inventory.Addresses)+len(inventory.Balancers) > 0 {
		t.Fatalf("Inventory = %+v, %v; want it empty", inventory, err)
	}
	project, err := h.Provider.Project(t.Context())
	if err != nil || project == "" {
		t.Fatalf("Project = %q, %v; want a name", project, err)
	}
	return project
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{}, netip.Prefix{}), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func testNetwork(t *testing.T, h Harness) {
	c := newCluster(t, h)
	if n := c.network; n.ID == "" || n.Owner != c.owner || !n.Subnet.IsValid() || n.MTU <= 0 || n.Outdated != "" {
		t.Errorf("CreateNetwork = %+v; want an ID, the owner, a subnet and an MTU, and nothing outdated", n)
	}
	again, err := h.Provider.CreateNetwork(t.Context(), provider.NetworkRequest{Owner: c.owner})
	if err != nil {
		t.Fatalf("second CreateNetwork: %v", err)
	}
	expect(t, "second CreateNetwork", again, c.network)
	expect(t, "inventory", c.owned(t), world.Inventory{Networks: []world.Network{c.network}})

	// The range around the first subnet is where the provider would go by itself.
	avoid := netip.PrefixFrom(c.network.Subnet.Addr(), 8).Masked()
	if other := newCluster(t, h, avoid); other.network.Subnet.Overlaps(avoid) {
		t.Errorf("the subnet %s is in %s, which it was to avoid", other.network.Subnet, avoid)
	}
}

func testFirewall(t *testing.T, h Harness) {
	c := newCluster(t, h)
	all, office := netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("192.0.2.0/24")
	for _, open := range [][]world.Opening{
		{{From: all, Protocol: "tcp", Port: 22}, {From: all, Protocol: "udp", Port: 22}},
		{{From: office, Protocol: "tcp", Port: 22}, {From: all, Protocol: "udp", Port: 22}},
		nil,
	} {
		slices.SortFunc(open, world.Opening.Compare)
		want := c.network
		want.Open = open
		got, err := h.Provider.CreateNetwork(t.Context(), provider.NetworkRequest{Owner: c.owner, Open: open})
		if err != nil {
			t.Fatalf("CreateNetwork: %v", err)
		}
		expect(t, "the network, returned and listed", append(c.owned(t).Networks, got), []world.Network{want, want})
	}
}

func testRoundTrip(t *testing.T, h Harness) {
	c := newCluster(t, h)
	requests := []provider.ServerRequest{c.request("round-trip-0", 0), c.request("round-trip-1", 4095)}
	requests[0].Tags.Pool, requests[0].Tags.Role = "control", "control-plane"
	var servers []world.Server
	for _, req := range requests {
		created := c.create(t, req)
		expect(t, "tags from CreateServer", created.Tags, req.Tags)
		server := AwaitState(t, h.Provider, created.ID, world.ServerRunning)
		expect(t, "listed tags", server.Tags, req.Tags)
		expect(t, "size and zone", []string{server.Size, server.Zone}, []string{h.Size, h.Zone})
		if !server.Address.IsValid() || !c.network.Subnet.Contains(server.PrivateAddress) || server.ProviderID == "" || server.Region == "" || server.Fault != "" {
			t.Errorf("listed %+v; want an address, a private one in %s, a provider ID, a region and no fault", server, c.network.Subnet)
		}
		servers = append(servers, server)
	}
	if a, b := servers[0], servers[1]; a.ID == b.ID || a.ProviderID == b.ProviderID || a.PrivateAddress == b.PrivateAddress {
		t.Errorf("two servers share an ID or address: %+v and %+v", a, b)
	}
	started, err := h.Provider.StartServer(t.Context(), c.owner, servers[0].ID)
	if err != nil {
		t.Fatalf("StartServer on a running server: %v", err)
	}
	expect(t, "StartServer on a running server", started, servers[0])
}

func testNonce(t *testing.T, h Harness) {
	c := newCluster(t, h)
	req := c.request("nonce", 1)
	var attempts errgroup.Group
	ids := make([]string, 3)
	for i := range ids {
		attempts.Go(func() error {
			server, err := h.Provider.CreateServer(t.Context(), req)
			ids[i] = server.ID
			return err
		})
	}
	if err := attempts.Wait(); err != nil {
		t.Fatalf("CreateServer: %v", err)
	}
	later := c.create(t, req).ID
	expect(t, "IDs from concurrent attempts", ids, []string{later, later, later})
	expect(t, "number of servers", len(c.owned(t).Servers), 1)
}

func testOwnership(t *testing.T, h Harness) {
	ctx, p := t.Context(), h.Provider
	owner, stranger := newCluster(t, h), newCluster(t, h)
	if owner.network.ID == stranger.network.ID {
		t.Fatalf("two clusters were given the network %s", owner.network.ID)
	}
	wantNotOwned(t, "DeleteNetwork", p.DeleteNetwork(ctx, stranger.owner, owner.network.ID))

	req := owner.request("twin", 1)
	server := AwaitState(t, p, owner.create(t, req).ID, world.ServerRunning)
	wantNotOwned(t, "DeleteServer", p.DeleteServer(ctx, stranger.owner, server.ID))
	_, err := p.StartServer(ctx, stranger.owner, server.ID)
	wantNotOwned(t, "StartServer", err)
	req.Tags.Owner = stranger.owner
	_, err = p.CreateServer(ctx, req)
	wantNotOwned(t, "CreateServer in the network", err)

	// Not even the same name and nonce lead to another's server.
	req.NetworkID = stranger.network.ID
	if twin := stranger.create(t, req); twin.ID == server.ID {
		t.Errorf("a stranger was given the server %s", server.ID)
	}
	if err := Sweep(ctx, p, stranger.owner.ClusterID); err != nil {
		t.Fatalf("delete the stranger's own: %v", err)
	}
	expect(t, "the owner's inventory", owner.owned(t), world.Inventory{Networks: []world.Network{owner.network}, Servers: []world.Server{server}})
}

func testDeletes(t *testing.T, h Harness) {
	ctx, p := t.Context(), h.Provider
	c := newCluster(t, h)
	server := c.create(t, c.request("doomed", 1))
	if err := p.DeleteNetwork(ctx, c.owner, c.network.ID); err == nil {
		t.Error("DeleteNetwork succeeded on a network that has a server")
	}
	if left := c.owned(t); len(left.Networks) != 1 || len(left.Servers) != 1 {
		t.Fatalf("after the refusal the inventory is %+v; want the network and its server", left)
	}
	for range 2 {
		if err := p.DeleteServer(ctx, c.owner, server.ID); err != nil {
			t.Fatalf("DeleteServer: %v", err)
		}
		expect(t, "servers after DeleteServer", c.owned(t).Servers, nil)
	}
	if _, err := p.StartServer(ctx, c.owner, server.ID); err == nil {
		t.Error("StartServer succeeded on a deleted server")
	}
	for range 2 {
		if err := p.DeleteNetwork(ctx, c.owner, c.network.ID); err != nil {
			t.Fatalf("DeleteNetwork: %v", err)
		}
		expect(t, "inventory after DeleteNetwork", c.owned(t), world.Inventory{})
	}
	if _, err := p.CreateServer(ctx, c.request("homeless", 2)); err == nil {
		t.Error("CreateServer succeeded in a deleted network")
	}
}

func testStopAndStart(t *testing.T, h Harness) {
	c := newCluster(t, h)
	before := AwaitState(t, h.Provider, c.create(t, c.request("sleeper", 1)).ID, world.ServerRunning)
	h.Stop(t, before)
	AwaitState(t, h.Provider, before.ID, world.ServerStopped)
	if _, err := h.Provider.StartServer(t.Context(), c.owner, before.ID); err != nil {
		t.Fatalf("StartServer: %v", err)
	}
	after := AwaitState(t, h.Provider, before.ID, world.ServerRunning)
	// Some clouds give a restarted server a new public address.
	after.Address = before.Address
	expect(t, "the server after a restart", after, before)
	if restarter, can := h.Provider.(provider.Restarter); can {
		stranger := c.owner
		stranger.ClusterID += "0"
		wantNotOwned(t, "RestartServer", restarter.RestartServer(t.Context(), stranger, before.ID))
		if err := restarter.RestartServer(t.Context(), c.owner, before.ID); err != nil {
			t.Fatalf("RestartServer: %v", err)
		}
		AwaitState(t, h.Provider, before.ID, world.ServerRunning)
	}
	if cloud, can := h.Provider.(provider.Neighbourly); can {
		checkNeighbourly(t, cloud, before)
	}
}

func checkNeighbourly(t *testing.T, cloud provider.Neighbourly, own world.Server) {
	all, err := cloud.AllServers(t.Context())
	if !slices.ContainsFunc(all, func(s world.Server) bool {
		return s.ProviderID == own.ProviderID && s.Tags.Machine == own.Tags.Machine && s.PrivateAddress == own.PrivateAddress && s.SubnetID != ""
	}) {
		t.Errorf("AllServers gives %+v, %v; want %+v among them", all, err, own)
	}
	for id, want := range map[string]bool{own.ID: false, "00000000-0000-4000-8000-000000000000": true} {
		if gone, err := cloud.IsGone(t.Context(), id); gone != want || err != nil {
			t.Errorf("IsGone(%s) gives %t, %v", id, gone, err)
		}
	}
}
