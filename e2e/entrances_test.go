//go:build linux && long

package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/dns/knot"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
)

const (
	edgeBalancer  = "  www: {pools: [edge], addresses: [www], names: {www.shop.example: {}}, listeners: {api: {port: 443, to: api}}}\n"
	entrancesSpec = `  edge: {provider: here, role: balancer, count: 2, image: debian-13}
dns:
  shop.example: {ttl: 1s, rfc2136: {server: "%s", keyName: atoll, secret: {env: TSIG_SECRET}}}
addresses:
  www: {provider: here, keep: true}
balancers:
  spare: {provider: here, names: {www.shop.example: {priority: 1}}, listeners: {api: {port: 443, to: api}}}
` + edgeBalancer
)

// wantAPI waits until an API server refuses plain HTTP at an address.
func wantAPI(t *testing.T, c *harness.Cluster, ip netip.Addr) {
	t.Helper()
	c.Eventually(fmt.Sprint("the API to answer at ", ip), func() error {
		answer, err := harness.Ask(t.Context(), "tcp", netip.AddrPortFrom(ip, 443), getRoot, time.Second)
		if strings.Contains(answer, "HTTP request to an HTTPS server") {
			return nil
		}
		return errors.Join(fmt.Errorf("it said %q", answer), err)
	})
}

func TestTheLifeOfAnAddressOnDebian13(t *testing.T) {
	dns := knot.Start(t)
	c := harness.New(t, strings.Replace(harness.Example(), "count: 2", "count: 0", 1)+fmt.Sprintf(entrancesSpec, dns.Address))
	c.Env = []string{"TSIG_SECRET=" + knot.Secret}
	c.Apply()
	status := func() harness.Status { return harness.JSON[harness.Status](c, "status") }
	ip, spare := status().Addresses["www"].IP, status().Balancers["spare"].Addresses[0]
	wantName := func(t *testing.T, c *harness.Cluster, want netip.Addr) {
		t.Helper()
		if ips, err := dns.Lookup(t.Context(), "www.shop.example"); !slices.Equal(ips, []netip.Addr{want}) {
			t.Fatalf("the name leads to %v and not to %s: %v", ips, want, err)
		}
		wantAPI(t, c, want)
	}
	inTurn(t, c, []part{
		{"the lowest priority has the name", func(t *testing.T, c *harness.Cluster) { wantName(t, c, ip) }},
		{"it moves when HAProxy hangs", func(t *testing.T, c *harness.Cluster) {
			first := status().Addresses["www"].Holder
			c.SSH(first, "systemctl kill --signal=STOP haproxy")
			wantAPI(t, c, ip)
			if now := status().Addresses["www"].Holder; now == first {
				t.Errorf("it is still on %s", now)
			}
			c.Apply()
		}},
		{"one machine holds it alone", func(t *testing.T, c *harness.Cluster) {
			c.Edit("role: balancer, count: 2", "role: balancer, count: 1")
			c.Apply()
			wantName(t, c, ip)
		}},
		{"it serves again after a restart of the host", func(t *testing.T, c *harness.Cluster) {
			if err := isolate.RestartHost(t.Context(), c.Home); err != nil {
				t.Fatal(err)
			}
			c.Atoll("apply", "--yes")
			wantName(t, c, ip)
			wantAPI(t, c, spare)
		}},
		{"a kept one outlives its balancer, and the name falls back", func(t *testing.T, c *harness.Cluster) {
			c.Edit(edgeBalancer, "")
			c.Edit("  www: {provider: here, keep: true}\n", "  {}\n")
			c.Apply()
			wantName(t, c, spare)
			c.Edit("  {}\n", "  www: {provider: here, keep: true}\n")
			c.Edit("balancers:\n", "balancers:\n"+edgeBalancer)
			c.Apply()
			wantName(t, c, ip)
		}},
		{"a renamed one keeps its IP", func(t *testing.T, c *harness.Cluster) {
			c.Edit("  www: {provider: here, keep: true}", "  front: {provider: here, renamedFrom: www}")
			c.Edit("addresses: [www]", "addresses: [front]")
			c.Apply()
			wantName(t, c, ip)
		}},
		{"it moves to the cloud's balancer", func(t *testing.T, c *harness.Cluster) {
			c.Edit(" addresses: [front],", "")
			c.Edit("spare: {provider: here,", "spare: {provider: here, addresses: [front],")
			c.Apply()
			wantAPI(t, c, ip)
			wantName(t, c, netip.MustParseAddr(machine(c, c.Names("balancer")[0]).Address))
		}},
	})
}

const rackSpec = `apiVersion: atoll/v1
kind: Cluster
name: rack
kubernetes: {version: 1.34.3, api: {balancer: api}}
downloads: {source: %s}
providers:
  one: {static: {user: ops, key: {file: one.key}, passphrase: {env: PASSPHRASE}}}
  two: {static: {user: ops, key: {file: two.key}, passphrase: {env: PASSPHRASE}}}
pools:
  control: {provider: one, role: control-plane, hosts: {first: {address: %s, port: 2222, hostKey: %s}}}
  workers: {provider: two, hosts: {second: {address: %s, port: 2222, hostKey: %s}}}
addresses:
  api: {provider: one, ip: %s}
balancers:
  api: {pools: [control], addresses: [api], listeners: {api: {port: 6443, to: api}}}
`

func TestAClusterOfStaticHostsAlone(t *testing.T) {
	home := harness.New(t, "")
	first, second := home.NewHost("first"), home.NewHost("second")
	// A host that has run a balancer keeps the distribution's own HAProxy and keepalived disabled.
	first.Run("systemctl disable haproxy keepalived")
	pristine, borrowed := first.Run(describeHost), second.Address.Next()
	c := home.Neighbour(fmt.Sprintf(rackSpec, artifact.DefaultSource(true), first.Address, first.HostKey, second.Address, second.HostKey, borrowed))
	c.Write("one.key", first.Key)
	c.Write("two.key", second.Key)
	c.Env = []string{"PASSPHRASE=" + harness.Passphrase}
	c.Atoll("apply", "--only", "infrastructure", "--yes")
	c.Apply()
	wantReady(t, c, 2)
	wantText(t, c.Read("kubeconfig"), "https://"+borrowed.String()+":6443")

	remember(c, "first")
	wantText(t, c.Atoll("machine", "replace", "second", "--yes"), "second")
	wantReady(t, c, 2)
	wantData(t, c, "first")

	second.WhileOff(func() {
		c.Refused("--forget", "destroy", "--yes")
		c.Atoll("destroy", "--forget", "second", "--yes")
	})
	if after := first.Run(describeHost); after != pristine {
		t.Errorf("the control-plane host was\n%s\nand is\n%s", pristine, after)
	}
	second.Run("test -e /var/lib/atoll/claim.json && atoll-agent wipe && ! test -e /var/lib/atoll/claim.json")
}
