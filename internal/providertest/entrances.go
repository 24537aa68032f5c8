package providertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

func testPrivateServer(t *testing.T, h Harness) {
	c := newCluster(t, h)
	req := c.request("hidden", 1)
	req.Private = true
	if s := AwaitState(t, h.Provider, c.create(t, req).ID, world.ServerRunning); s.Address.IsValid() || !c.network.Subnet.Contains(s.PrivateAddress) {
		t.Errorf("listed %+v; want a private address alone", s)
	}
}

func (c *cluster) putAddress(t *testing.T, a world.Address, ipv6 bool) world.Address {
	t.Helper()
	a.Owner = c.owner
	put, err := c.Provider.PutAddress(t.Context(), provider.AddressRequest{Address: a, NetworkID: c.network.ID, IPv6: ipv6})
	if err != nil {
		t.Fatalf("PutAddress: %v", err)
	}
	return put
}

func wantNotOwned(t *testing.T, call string, err error) {
	t.Helper()
	if !errors.Is(err, provider.ErrNotOwned) {
		t.Errorf("%s by a stranger: got %v, want ErrNotOwned", call, err)
	}
}

func testAddresses(t *testing.T, h Harness) {
	ctx, p := t.Context(), h.Provider
	c, stranger := newCluster(t, h), newCluster(t, h)
	first := c.putAddress(t, world.Address{Name: "www"}, false)
	expect(t, "a repeated PutAddress", c.putAddress(t, world.Address{Name: "www"}, false), first)
	if h.Traits.Translates {
		if !first.IP.Is4() || !c.network.Subnet.Contains(first.Inside) {
			t.Errorf("got %+v; want an IPv4 address that leads into %s", first, c.network.Subnet)
		}
	} else if v6 := c.putAddress(t, world.Address{Name: "www6"}, true); !first.IP.Is4() || !v6.IP.Is6() || p.DeleteAddress(ctx, c.owner, v6.ID) != nil {
		t.Errorf("got %s and %s; want one of each family, which can be deleted", first.IP, v6.IP)
	}
	renamed := first
	renamed.Name, renamed.Keep = "shop", true
	expect(t, "a renamed address", c.putAddress(t, renamed, false), renamed)
	expect(t, "listed addresses", c.owned(t).Addresses, []world.Address{renamed})
	if fresh := c.putAddress(t, world.Address{Name: "www"}, false); fresh.IP == first.IP || p.DeleteAddress(ctx, c.owner, fresh.ID) != nil {
		t.Errorf("the former name leads to %s again, or that cannot be deleted", fresh.IP)
	}

	wantNotOwned(t, "DeleteAddress", p.DeleteAddress(ctx, stranger.owner, first.ID))
	wantNotOwned(t, "ReleaseAddress", p.ReleaseAddress(ctx, stranger.owner, first.ID))
	borrowed := world.Address{Owner: stranger.owner, Name: "www", IP: first.IP, Borrowed: true}
	if _, err := p.PutAddress(ctx, provider.AddressRequest{Address: borrowed, NetworkID: stranger.network.ID}); err == nil {
		t.Error("a stranger borrowed an address that is in use")
	}
	for range 2 {
		if err := p.ReleaseAddress(ctx, c.owner, first.ID); err != nil {
			t.Fatalf("ReleaseAddress: %v", err)
		}
		expect(t, "addresses after ReleaseAddress", c.owned(t).Addresses, nil)
	}
	got := stranger.putAddress(t, borrowed, false)
	borrowed.ID, borrowed.Inside = got.ID, got.Inside
	expect(t, "a borrowed address", stranger.owned(t).Addresses, []world.Address{borrowed})
}

func testHolders(t *testing.T, h Harness) {
	c := newCluster(t, h)
	c.create(t, c.request("left", 1))
	c.create(t, c.request("right", 2))
	other, address := c.putAddress(t, world.Address{Name: "other", Holders: []string{"left"}}, false), c.putAddress(t, world.Address{Name: "www"}, false)
	for _, address.Holders = range [][]string{{"left", "right"}, {"right"}} {
		expect(t, "PutAddress", c.putAddress(t, address, false), address)
		listed := c.owned(t).Addresses
		slices.SortFunc(listed, func(a, b world.Address) int { return cmp.Compare(a.Name, b.Name) })
		expect(t, "listed addresses", listed, []world.Address{other, address})
	}
}

// putBalancer returns the balancer as it is listed once it is ready.
func (c *cluster) putBalancer(t *testing.T, id string, settings world.BalancerSettings) (listed world.Balancer) {
	t.Helper()
	put, err := c.Provider.PutBalancer(t.Context(), provider.BalancerRequest{ID: id, Owner: c.owner, NetworkID: c.network.ID, BalancerSettings: settings})
	if err == nil {
		err = wait.For(t.Context(), "the balancer to be ready", stateLimit, func(context.Context) error {
			all := c.owned(t).Balancers
			if len(all) != 1 || all[0].ID != put.ID || !all[0].Ready() {
				return fmt.Errorf("the list has %+v", all)
			}
			listed = all[0]
			return nil
		})
	}
	if err != nil {
		t.Fatalf("PutBalancer: %v", err)
	}
	expect(t, "listed settings", listed.BalancerSettings, settings)
	return listed
}

func testBalancers(t *testing.T, h Harness) {
	ctx, p := t.Context(), h.Provider
	c, stranger := newCluster(t, h), newCluster(t, h)
	server, address := c.create(t, c.request("backend", 1)), c.putAddress(t, world.Address{Name: "www"}, false)
	listener := world.Listener{
		Name: "https", Port: 443, Protocol: "tcp", Algorithm: "round-robin", Idle: time.Minute, BackendPort: 30443, Check: world.Check{Protocol: "tcp", Port: 30443},
	}
	settings := world.BalancerSettings{Name: "www", Listeners: []world.Listener{listener}}
	if h.Traits.Translates {
		settings.Sole = address.IP
	}
	first := c.putBalancer(t, "", settings)
	if !first.Address.IsValid() || len(first.Sources) == 0 || first.Owner != c.owner {
		t.Errorf("listed %+v; want an address, its sources and the owner", first)
	}
	expect(t, "a repeated PutBalancer", c.putBalancer(t, "", settings), first)

	if listener.Algorithm = "source-ip"; !h.Packets {
		listener.ProxyProtocol, listener.Allow = "v2", []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")}
		listener.Check = world.Check{Protocol: "http", Port: 30254, Path: "/healthz", Status: 200}
	}
	listener.Backends = []world.Backend{{Name: "backend", Address: AwaitState(t, p, server.ID, world.ServerRunning).PrivateAddress}}
	settings = world.BalancerSettings{Name: "shop", Floating: []netip.Addr{address.IP}, Sole: settings.Sole, Listeners: []world.Listener{listener}}
	if changed := c.putBalancer(t, first.ID, settings); changed.Address != first.Address {
		t.Errorf("a change moved the balancer from %s to %s", first.Address, changed.Address)
	}

	_, err := p.PutBalancer(ctx, provider.BalancerRequest{ID: first.ID, Owner: stranger.owner, NetworkID: stranger.network.ID, BalancerSettings: settings})
	wantNotOwned(t, "PutBalancer", err)
	wantNotOwned(t, "DeleteBalancer", p.DeleteBalancer(ctx, stranger.owner, first.ID))
	if p.DeleteAddress(ctx, c.owner, address.ID) == nil {
		t.Error("DeleteAddress succeeded on an address that a balancer has")
	}
	for range 2 {
		if err := p.DeleteBalancer(ctx, c.owner, first.ID); err != nil {
			t.Fatalf("DeleteBalancer: %v", err)
		}
		left := c.owned(t)
		expect(t, "balancers after DeleteBalancer", left.Balancers, nil)
		expect(t, "addresses after DeleteBalancer", left.Addresses, []world.Address{address})
	}
}
