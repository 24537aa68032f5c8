//go:build linux && long

package openstack

import (
	"slices"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/internal/pick"
)

func addLongTests(tests map[string]func(*testing.T, *project)) {
	tests["a cluster's life"] = testLife
	tests["a borrowed network, volumes and images"] = testBorrowing
}

func (p *project) upload(name string) string {
	id := p.send("POST", glance+"/images", "", `"name": %q, "disk_format": "raw", "container_format": "bare"`, name).ID
	p.request("PUT", glance+"/images/"+id+"/file", strings.Repeat("\x00", 4096))
	return id
}

func testBorrowing(t *testing.T, p *project) {
	public, network := p.list(neutron+"/networks?name=public", "networks")[0].ID, p.send("POST", neutron+"/networks", "network", `"name": "shared"`).ID
	subnet := p.send("POST", neutron+"/subnets", "subnet", `"network_id": %q, "cidr": "192.0.2.0/24", "ip_version": 4`, network).ID
	router := p.send("POST", neutron+"/routers", "router", `"external_gateway_info": {"network_id": %q}`, public).ID
	p.send("PUT", neutron+"/routers/"+router+"/add_router_interface", "", `"subnet_id": %q`, subnet)
	lent, first := p.send("POST", neutron+"/floatingips", "floatingip", `"floating_network_id": %q, "description": "ours"`, public).FloatingIP, p.upload("base")
	before, c := p.contents(), p.cluster(smallSpec+`  edge: {provider: geneva, role: balancer, count: 2, size: small, image: base, disk: {size: 2Gi}}
addresses:
  www: {provider: geneva, ip: `+lent+`}
balancers:
  www: {pools: [edge], addresses: [www], listeners: {api: {port: 443, to: api}}}
`, p.authURL())
	c.Edit("1000}\n", "1000, serverGroups: anti-affinity}\n    network: {existing: {id: shared}}\n")
	volumes := func() int { return p.count(cinder+"/"+p.id+"/volumes/detail", "volumes", "shop-edge-") }

	// The cloud has one host, so the second of a pool finds none.
	c.Refused("No valid host was found", applying()...)
	if ports := p.count(neutron+"/ports", "ports", "shop-edge-"); ports > 1 || volumes() != ports || p.count(nova+"/servers/detail", "servers", "shop-edge-") != ports {
		t.Errorf("the failed server has left something:\n%s", strings.Join(p.contents(), "\n"))
	}
	c.Edit(", serverGroups: anti-affinity", "")
	apply(c)
	_, ports := p.request("GET", neutron+"/ports?fields=allowed_address_pairs", "")
	if pairs := strings.Count(string(ports), `"ip_address"`); pairs != 2 || volumes() != 2 {
		t.Errorf("there are %d allowed pairs and %d volumes", pairs, volumes())
	}

	second := p.upload("base")
	c.Atoll(onlyInfrastructure("plan", "--exit-code")...)
	c.Edit("count: 2", "count: 3")
	if r := c.Run(applying()...); r.Code != 1 || !strings.Contains(r.Stderr, first) || !strings.Contains(r.Stderr, second) {
		t.Errorf("a name of two images should be refused with their IDs: %s", r)
	}
	p.request("DELETE", glance+"/images/"+first, "")
	had := p.list(nova+"/servers/detail", "servers")
	apply(c)
	if kept := pick.Where(p.list(nova+"/servers/detail", "servers"), func(s object) bool {
		return slices.ContainsFunc(had, func(old object) bool { return old.ID == s.ID })
	}); len(kept) != 3 || volumes() != 3 {
		t.Errorf("the new image has replaced machines: %+v", kept)
	}

	c.Atoll("destroy", "--yes")
	p.wantContents(before)
}
