package spec_test

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/internal/spec"
)

const balanced = `apiVersion: atoll/v1
kind: Cluster
name: demo
access: {sshFrom: [203.0.113.7, "2001:db8::/32"]}
kubernetes: {version: 1.34.3, api: {balancer: api}}
providers:
  here: {local: {}, ssh: {via: {pool: gate}}}
  rack: {static: {user: ops, key: {file: rack.key}}, ssh: {via: {address: jump.example, user: ops}}}
pools:
  control: {provider: here, role: control-plane, count: 1, publicAddress: false}
  gate: {provider: here, role: bastion, count: 1}
  edge: {provider: here, role: balancer, count: 2}
  batch:
    provider: rack
    hosts:
      rack-1: {address: 198.51.100.11, privateAddress: 192.168.7.11}
      rack-2: {address: 198.51.100.12, port: 2222}
addresses:
  www: {provider: here, keep: true}
balancers:
  api:
    provider: here
    names: {api.shop.example: {}, api.elsewhere.example: {external: true}}
    listeners:
      kubernetes: {port: 6443, to: api}
  www:
    pools: [edge]
    addresses: [www]
    names: {"*.apps.shop.example": {priority: 1}}
    listeners:
      https: {port: 443, to: {pools: [batch], port: 30443}, proxyProtocol: v2, check: {protocol: http, path: /healthz}}
      quic: {port: 443, protocol: udp, to: {pools: [batch], port: 30443}}
dns:
  shop.example: {ttl: 30s, rfc2136: {server: 198.51.100.53, keyName: atoll., secret: {env: TSIG}}}
  apps.shop.example: {rfc2136: {server: "[2001:db8::53]:5353", keyName: atoll, secret: {env: TSIG}}}
`

func TestASpecWithBalancersAndHosts(t *testing.T) {
	c := mustParse(t, balanced)
	if c.Pools["batch"].Count != 2 || c.Pools["batch"].Hosts["rack-1"].Port != 22 || !c.Pools["control"].Private() || c.Pools["edge"].Private() ||
		c.Access.SSHFrom[0] != netip.MustParsePrefix("203.0.113.7/32") || !c.Balancers["api"].Listeners["kubernetes"].To.API() ||
		c.DNS["shop.example"].RFC2136.HostPort() != "198.51.100.53:53" {
		t.Errorf("read as %+v", c)
	}
	if inner, outer := c.NamesIn("apps.shop.example"), c.NamesIn("shop.example"); !slices.Equal(inner, []string{"*.apps.shop.example"}) || !slices.Equal(outer, []string{"api.shop.example"}) {
		t.Errorf("the zones have %q and %q", inner, outer)
	}
	data, err := json.Marshal(c)
	var stored spec.Cluster
	if err != nil || json.Unmarshal(data, &stored) != nil {
		t.Fatal(err)
	}
	if d := diff(c, &stored) + diff(c, mustParse(t, string(data))); d != "" {
		t.Errorf("it changes on its way through JSON:\n%s", d)
	}
	if err := compileSchema(t).Validate(asEditorReads(t, balanced)); err != nil {
		t.Errorf("the schema refuses it: %v", err)
	}
	if _, err := spec.Template("static", "demo"); err != nil {
		t.Error(err)
	}
}

func TestMistakesInBalancersAndHostsAreRefused(t *testing.T) {
	for _, c := range []struct{ old, text, path, words string }{
		{"protocol: udp, ", "", "balancers.www.listeners.quic.port", "taken by balancers.www.listeners.https"},
		{"[batch], port: 30443}, proxy", "[bath], port: 30443}, proxy", "balancers.www.listeners.https.to.pools[0]", `did you mean "batch"`},
		{"{external: true}", "{}", `balancers.api.names["api.elsewhere.example"]`, "outside every zone"},
		{"api.shop.example:", "API.shop.example.:", `balancers.api.names["API.shop.example."]`, "no dot at the end"},
		{"to: api}", "to: apis}", "balancers.api.listeners.kubernetes.to", "write api"},
		{"to: api}", "to: api, proxyProtocol: v1}", "balancers.api.listeners.kubernetes.proxyProtocol", "does not read"},
		{"to: api}", "to: api, allow: []}", "balancers.api.listeners.kubernetes.allow", "all or none"},
		{"to: api}", "to: api}\n      more: {port: 1, to: {pools: [batch], port: 1}}", "balancers.api.listeners.more.to.pools[0]", "only its own machines"},
		{"protocol: udp,", "protocol: udp, proxyProtocol: v2,", "balancers.www.listeners.quic.proxyProtocol", "sends no PROXY"},
		{"protocol: http, ", "", "balancers.www.listeners.https.check.path", "TCP check has no path"},
		{"/healthz", `"/a'\n\tserver evil"`, "balancers.www.listeners.https.check.path", "not a plain path"},
		{"https: {port: 443", "https: {port: 10250", "balancers.www.listeners.https.port", "themselves"},
		{"    pools: [edge]\n", "", "balancers.www", "exactly one of provider and pools"},
		{"    pools: [edge]\n", "    pools: [edge]\n    private: true\n", "balancers.www.private", "only a provider's"},
		{"pools: [edge]", "pools: [edge, batch]", "balancers.www.addresses[0]", "keep both at one provider"},
		{"balancer, count: 2", "balancer, count: 0", "balancers.www.pools", "no machine"},
		{"balancer, count: 2", "balancer, count: 2, labels: {a: b}", "pools.edge.labels", "no Nodes"},
		{"    provider: here\n    names", "    provider: here\n    addresses: [www]\n    names", "balancers.www.addresses[0]", "has this address too"},
		{"balancers:\n", "balancers:\n  x: {provider: rack, listeners: {a: {port: 1, to: {pools: [batch], port: 1}}}}\n", "balancers.x.provider", "no balancer of its own"},
		{"addresses:\n", "addresses:\n  x: {provider: rack}\n", "addresses.x", "cannot allocate"},
		{"keep: true", "ip: 10.250.0.9", "addresses.www.ip", "own ranges"},
		{"keep: true", "ip: 192.0.2.1/32", "addresses.www.ip", "no prefix length"},
		{"keep: true", "ip: 192.0.2.1, family: ipv6", "addresses.www.family", "other family"},
		{"balancer: api", "balancer: www", "kubernetes.api.balancer", "leads to the API"},
		{"pool: gate", "pool: edge", "providers.here.ssh.via.pool", "no bastion"},
		{"address: jump.example, user: ops", "pool: gate", "providers.rack.ssh.via.pool", "by its address"},
		{"100.12, port: 2222", "100.11", "pools.batch.hosts.rack-2.address", "list each host once"},
		{"port: 2222", "hostKey: PRIVATE KEY", "pools.batch.hosts.rack-2.hostKey", "not a public host key"},
		{"rack-2:", "demo-edge-7:", "pools.batch.hosts.demo-edge-7", "may get this name"},
		{"    provider: rack\n", "    provider: rack\n    size: small\n", "pools.batch.size", "as it is"},
		{"bastion, count: 1", "bastion, count: 1, hosts: {}", "pools.gate.hosts", "only a static provider"},
		{"server: 198.51.100.53,", `server: "a b",`, `dns["shop.example"].rfc2136.server`, "HOST:PORT"},
	} {
		if !strings.Contains(balanced, c.old) {
			t.Fatalf("the spec has no %q", c.old)
		}
		if got := problemsOf(t, strings.Replace(balanced, c.old, c.text, 1)); len(got) != 1 || got[0].Path != c.path || !strings.Contains(got[0].String(), c.words) {
			t.Errorf("with %q:\n%v\nwant %s: %s", c.text, got, c.path, c.words)
		}
	}
}
