//go:build linux && long

package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/wait"
)

const lifeSpec = `apiVersion: atoll/v1
kind: Cluster
name: shop
kubernetes: {version: 1.34.3, api: {balancer: api}}
providers:
  geneva:
    openstack: {requestsPerSecond: 1000}
pools:
  control: {provider: geneva, role: control-plane, count: 3, size: medium, image: debian-12, zones: [nova]}
  workers: {provider: geneva, count: 12, size: small, image: debian-12, publicAddress: false}
addresses:
  api: {provider: geneva}
dns:
  ZONE: {provider: geneva, ttl: 1s}
balancers:
  api:
    provider: geneva
    addresses: [api]
    names: {api.ZONE: {}}
    listeners:
      kubernetes: {port: 6443, to: api}
`

func applying() []string { return onlyInfrastructure("apply", "--yes") }

func apply(c *harness.Cluster) {
	c.Atoll(applying()...)
	c.Atoll(onlyInfrastructure("plan", "--exit-code")...)
}

func wantPlanned(t *testing.T, c *harness.Cluster, texts ...string) {
	t.Helper()
	plan := c.Atoll(onlyInfrastructure("plan")...)
	for _, text := range texts {
		if !strings.Contains(plan, text) {
			t.Errorf("%q is not in the plan:\n%s", text, plan)
		}
	}
}

// addLookAlikes makes things that have the names which Atoll will use, and the marks of another cluster or none.
func (p *project) addLookAlikes() {
	network := p.send("POST", neutron+"/networks", "network", `"name": "shop-geneva"`).ID
	subnet := p.send("POST", neutron+"/subnets", "subnet", `"name": "shop-geneva", "network_id": %q, "cidr": "192.0.2.0/24", "ip_version": 4`, network).ID
	p.send("POST", neutron+"/routers", "router", `"name": "shop-geneva"`)
	p.send("POST", neutron+"/security-groups", "security_group", `"name": "shop-geneva"`)
	port := p.send("POST", neutron+"/ports", "port", `"name": "shop-control-1", "network_id": %q, "description": "atoll/1 another shop geneva machine shop-control-1"`, network).ID
	p.send("POST", neutron+"/floatingips", "floatingip", `"floating_network_id": %q, "description": "shop-api"`, p.list(neutron+"/networks?name=public", "networks")[0].ID)
	p.send("POST", nova+"/os-server-groups", "server_group", `"name": "atoll/1 another shop geneva pool workers.abcdef", "policies": ["anti-affinity"]`)
	p.send("POST", nova+"/servers", "server", `"name": "shop-control-1", "flavorRef": "small", "imageRef": %q, "networks": [{"port": %q}]`, p.list(glance+"/images?name=debian-12", "images")[0].ID, port)
	p.send("POST", octavia+"/loadbalancers", "loadbalancer", `"name": "shop-api", "vip_subnet_id": %q, "tags": ["atoll-name=api"]`, subnet)
	p.awaitBalancers()
}

// killer ends Atoll once Neutron has made a thing of one kind, and before Atoll hears of it.
type killer struct {
	kind  atomic.Pointer[string]
	atoll atomic.Pointer[os.Process]
}

func (k *killer) answer(r *http.Response) error {
	if kind := k.kind.Load(); kind != nil && r.Request.Method == http.MethodPost && strings.HasSuffix(r.Request.URL.Path, "/v2.0/"+*kind) {
		return cmp.Or(k.atoll.Load().Kill(), errors.New("killed"))
	}
	return nil
}

func (k *killer) applyUntil(t *testing.T, c *harness.Cluster, kind string) {
	t.Helper()
	defer k.kind.Store(nil)
	if r := c.Follow(func(_ string, atoll *os.Process) { k.atoll.Store(atoll); k.kind.Store(&kind) }, applying()...); r.Code != -1 {
		t.Fatalf("apply should have been killed at one of the %s: %s", kind, r)
	}
}

func (p *project) count(path, key, name string) int {
	return len(pick.Where(p.list(path, key), func(o object) bool { return strings.HasPrefix(o.Name, name) }))
}

func testLife(t *testing.T, p *project) {
	zone, crash := p.name+".example", &killer{}
	p.addLookAlikes()
	zoneID := p.send("POST", designate+"/zones", "", `"name": "%s.", "email": "hostmaster@example.test"`, zone).ID
	p.send("POST", designate+"/zones/"+zoneID+"/recordsets", "", `"name": "www.%s.", "type": "A", "records": ["192.0.2.1"]`, zone)
	before, c := p.contents(), p.cluster(strings.ReplaceAll(lifeSpec, "ZONE", zone), front{answer: crash.answer}.start(t).URL+"/"+identity)
	pool := func(p *project, name string) object {
		return *pick.First(p.list(octavia+"/pools", "pools"), func(o object) bool { return o.Name == name })
	}
	for _, part := range []struct {
		name string
		test func(*testing.T, *project, *harness.Cluster)
	}{
		{"the quota is checked before anything is made", func(_ *testing.T, p *project, c *harness.Cluster) {
			c.Refused("has 1 of its quota of 10 instances, and at its peak this plan needs 15 more", applying()...)
			p.wantContents(before)
			p.admin.send("PUT", nova+"/os-quota-sets/"+p.id, "quota_set", `"instances": 20, "cores": 40`)
		}},
		{"apply is killed between a create and its tags, and goes on", func(t *testing.T, p *project, c *harness.Cluster) {
			for _, kind := range strings.Fields("networks subnets routers security-groups floatingips ports") {
				crash.applyUntil(t, c, kind)
			}
			apply(c)
			have := fmt.Sprint(p.count(nova+"/servers/detail", "servers", "shop-"), p.count(neutron+"/ports", "ports", "shop-"), p.count(neutron+"/networks", "networks", "shop-"),
				p.count(neutron+"/routers", "routers", ""), p.count(neutron+"/floatingips", "floatingips", ""), len(pool(p, "kubernetes").Members))
			if want := "16 17 2 2 5 3"; have != want {
				t.Errorf("with the look-alikes, the servers, ports, networks, routers, floating IPs and members number %s, want %s", have, want)
			}
			ip := pick.First(p.list(neutron+"/floatingips", "floatingips"), func(f object) bool { return slices.Contains(f.Tags, "atoll-name=api") }).FloatingIP
			if sets := p.list(designate+"/recordsets?type=A&name=api."+zone+".", "recordsets"); len(sets) != 1 || !slices.Equal(sets[0].Records, []string{ip}) {
				t.Errorf("the name has %+v, want %s", sets, ip)
			}
		}},
		{"listeners and counts change, and so does what others have changed", func(t *testing.T, p *project, c *harness.Cluster) {
			p.send("PUT", octavia+"/pools/"+pool(p, "kubernetes").ID, "pool", `"lb_algorithm": "SOURCE_IP"`)
			p.awaitBalancers()
			p.send("PUT", octavia+"/healthmonitors/"+p.list(octavia+"/healthmonitors", "healthmonitors")[0].ID, "healthmonitor", `"delay": 60`)
			p.awaitBalancers()
			wantPlanned(t, c, "source-ip")
			c.Edit("count: 12", "count: 10")
			c.Edit("to: api}", "to: api, allow: [192.0.2.0/24]}\n      http: {port: 80, to: {pools: [workers], port: 30080}, proxyProtocol: v2, check: {protocol: http, path: /healthz}}")
			apply(c)
			monitors := p.list(octavia+"/healthmonitors", "healthmonitors")
			if have := fmt.Sprintln(p.count(nova+"/servers/detail", "servers", "shop-workers"), len(pool(p, "http").Members), pool(p, "kubernetes").Algorithm, monitors[0].Delay, monitors[1].Delay); have != "10 10 ROUND_ROBIN 3 3\n" {
				t.Errorf("the workers, their members, the API's algorithm and the monitors' delays are %s", have)
			}
		}},
		{"after another crash, destroy leaves the project as it was", func(t *testing.T, p *project, c *harness.Cluster) {
			c.Edit("count: 10", "count: 11")
			crash.applyUntil(t, c, "ports")
			c.Atoll("destroy", "--yes")
			p.await("Designate to forget the name", func() bool { return p.count(designate+"/recordsets", "recordsets", "") == 3 })
			p.wantContents(before)
		}},
	} {
		if !t.Run(part.name, func(t *testing.T) { part.test(t, p.in(t), c.In(t)) }) {
			return
		}
	}
}

func (u user) await(what string, reached func() bool) {
	u.t.Helper()
	check(u.t, wait.For(u.t.Context(), what, 5*time.Minute, func(context.Context) error {
		if !reached() {
			return errors.New("not yet")
		}
		return nil
	}))
}

// awaitBalancers returns once Octavia has nothing to do.
func (p *project) awaitBalancers() {
	p.await("the balancers to be active", func() bool {
		return !slices.ContainsFunc(p.list(octavia+"/loadbalancers", "loadbalancers"), func(b object) bool { return b.Provisioning != "ACTIVE" })
	})
}
