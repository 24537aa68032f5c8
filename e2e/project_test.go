//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/sim"
)

// These tests have no machines, so no command of theirs may contact one.

func onlyInfrastructure(command ...string) []string {
	return append(command, "--only", "infrastructure")
}

func applyInfrastructure(t *testing.T, c *harness.Cluster, flags ...string) {
	t.Helper()
	if r := c.Run(onlyInfrastructure(append([]string{"apply", "--yes"}, flags...)...)...); r.Code != 0 {
		t.Fatal(r)
	}
	c.Atoll(onlyInfrastructure("plan", "--exit-code")...)
}

func withToken(c *harness.Cluster, token string) *harness.Cluster {
	other := *c
	other.Env = []string{"CLOUDSCALE_API_TOKEN=" + token}
	return &other
}

func TestACloudscaleProjectThatOthersShare(t *testing.T) {
	home := harness.New(t, "")
	cloud := home.Simulate("cloudscale", "--no-machines", "--token", "elsewhere", "--read-only-token", "reader", "--spare-token", "spare")
	var stray, lent struct{ UUID, Network string }
	_ = json.Unmarshal(cloud.Call(http.MethodPost, "/v1/servers", `{"name": "shop-control-1", "flavor": "flex-4-2", "image": "debian-12", "ssh_keys": []}`), &stray)
	cloud.Call(http.MethodPost, "/v1/floating-ips", `{"ip_version": 4, "server": "`+stray.UUID+`"}`)
	_ = json.Unmarshal(cloud.Call(http.MethodPost, "/v1/floating-ips", `{"ip_version": 4, "tags": {"team": "web"}}`), &lent)
	applyInfrastructure(t, atCloudscale(home, cloud))
	before, c := contents(cloud), atCloudscale(home, cloud)
	c.Edit("api: {provider: zurich}", "api: {provider: zurich, ip: "+strings.TrimSuffix(lent.Network, "/32")+"}")
	wantUnchanged := func(t *testing.T, why string, c *harness.Cluster, args ...string) {
		t.Helper()
		held, identity := contents(cloud), filepath.Join(c.Dir, "cluster.identity.age")
		was, _ := os.ReadFile(identity)
		r := c.Run(args...)
		if now, _ := os.ReadFile(identity); r.Code != 1 || !strings.Contains(r.Stderr, why) || contents(cloud) != held || !slices.Equal(now, was) {
			t.Errorf("atoll %q should fail with %q and change nothing: %s", args, why, r)
		}
		if token := strings.TrimPrefix(c.Env[0], "CLOUDSCALE_API_TOKEN="); token != "" && strings.Contains(r.String(), token) {
			t.Errorf("the token shows: %s", r)
		}
	}
	apply := onlyInfrastructure("apply", "--yes", "--new")
	inTurn(t, c, []part{
		{"what cannot work is refused before anything is made", func(t *testing.T, c *harness.Cluster) {
			wantUnchanged(t, "already has a cluster of this name", c, onlyInfrastructure("apply", "--yes")...)
			for _, edit := range [][3]string{
				{"flex-8-4", "flex-9-9", `no size "flex-9-9"; use one of flex-4-2, flex-8-4`},
				{"count: 3,", "count: 3, image: debian-9,", `no image "debian-9"; use one of debian-12`},
				{"count: 3,", "count: 3, zones: [lpg1],", `no zone "lpg1"; use one of rma1`},
				{"region: rma", "region: zrh", `no region "zrh"; use one of rma, lpg`},
			} {
				c.Edit(edit[0], edit[1])
				wantUnchanged(t, edit[2], c, apply...)
				c.Edit(edit[1], edit[0])
			}
			wantUnchanged(t, "read-only", withToken(c, "reader"), apply...)
			wantUnchanged(t, "wrong or revoked", withToken(c, "unheard-of"), apply...)
			wantUnchanged(t, "CLOUDSCALE_API_TOKEN is empty", withToken(c, ""), apply...)
		}},
		{"lost replies make no duplicate", func(t *testing.T, c *harness.Cluster) {
			cloud.SetFaults(sim.Faults{LoseEvery: 1, MaintenanceEvery: 11})
			made := cloud.Count(func() { applyInfrastructure(t, c, "--new") })
			cloud.SetFaults(sim.Faults{})
			var servers []struct{ UUID string }
			if _ = json.Unmarshal(cloud.Call(http.MethodGet, "/v1/servers", ""), &servers); len(servers) != 1+7+7 || made.Faults < 20 {
				t.Errorf("there are %d servers after %+v", len(servers), made)
			}
		}},
		{"only a token for the same project will do", func(t *testing.T, c *harness.Cluster) {
			withToken(c, "reader").Atoll(onlyInfrastructure("plan", "--exit-code")...)
			withToken(c, "spare").Atoll(onlyInfrastructure("plan", "--exit-code")...)
			for _, command := range [][]string{apply, {"destroy", "--yes"}} {
				wantUnchanged(t, "which has none of it", withToken(c, "elsewhere"), command...)
			}
			wantUnchanged(t, "read-only", withToken(c, "reader"), "destroy", "--yes")
			c.Edit("region: rma", "region: lpg")
			wantUnchanged(t, "it is in zone rma1", c, apply...)
			c.Edit("region: lpg", "region: rma")
		}},
		{"the plan states downtime where the cloud cannot change in place", func(t *testing.T, c *harness.Cluster) {
			for option, downtime := range map[string]bool{"allow: [203.0.113.0/24]": false, "idleTimeout: 1h": false, "check: {port: 6443}": false, "algorithm: source-ip": true} {
				c.Edit("to: api", "to: api, "+option)
				if plan := c.Atoll(onlyInfrastructure("plan")...); !strings.Contains(plan, "balancer") || strings.Contains(plan, "refuses connections on tcp port 6443") != downtime {
					t.Errorf("for %s the plan is\n%s", option, plan)
				}
				changes := cloud.Count(func() { applyInfrastructure(t, c) })
				if closed := changes.ByRoute["DELETE /v1/load-balancers/listeners/{id}"] > 0; closed != downtime {
					t.Errorf("%s took %+v", option, changes)
				}
			}
			c.Edit("    provider: zurich\n    addresses: [api]\n", "    provider: zurich\n    private: true\n")
			applyInfrastructure(t, c)
			if all := string(cloud.Call(http.MethodGet, "/v1/load-balancers", "")); strings.Count(all, `"vip_addresses"`) != 2 || !strings.Contains(all, `"atoll-private":"true"`) {
				t.Errorf("beside the namesake's there should be one private balancer: %s", all)
			}
		}},
		{"destroy, with another token, takes its own and no more", func(t *testing.T, c *harness.Cluster) {
			withToken(c, "spare").Atoll("destroy", "--yes")
			if after := contents(cloud); after != before {
				t.Errorf("the project held\n%s\nand holds\n%s", before, after)
			}
		}},
	})
}

func TestAnEmptyPlanCostsTheSameAtAnySize(t *testing.T) {
	home := harness.New(t, "")
	cloud := home.Simulate("cloudscale", "--no-machines")
	c := atCloudscale(home, cloud)
	text := c.Read("cluster.yaml")
	text = text[:strings.Index(text, "  www:\n    pools")] + "      http: {port: 80, to: {pools: [workers], port: 30080}}\n"
	var costs []int
	for _, machines := range []int{100, 500} {
		c.Write("cluster.yaml", strings.Replace(text, "count: 2, size: flex-8-4", fmt.Sprint("count: ", machines-5), 1))
		applyInfrastructure(t, c)
		requests := cloud.Count(func() { c.Atoll(onlyInfrastructure("plan", "--exit-code")...) })
		t.Logf("%d machines: %+v", machines, requests)
		if again := cloud.Count(func() { applyInfrastructure(t, c) }); requests.Writes+again.Writes > 0 {
			t.Errorf("with nothing to do, plan made %+v and apply %+v", requests, again)
		}
		costs = append(costs, requests.Total)
	}
	if costs[0] > 15 || costs[1] != costs[0] {
		t.Errorf("the plans took %v requests", costs)
	}
	var groups []struct{ Servers []struct{ UUID string } }
	if _ = json.Unmarshal(cloud.Call(http.MethodGet, "/v1/server-groups", ""), &groups); len(groups) != 1+1+(495+3)/4 {
		t.Errorf("there are %d server groups", len(groups))
	}
}
