//go:build linux && long

package e2e

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/sim"
)

// acrossClouds is the example for OpenStack, with a further pool at cloudscale.
func acrossClouds(home *harness.Cluster, geneva, zurich harness.Simulator) *harness.Cluster {
	text, _ := os.ReadFile(harness.Repo("examples/openstack.yaml"))
	c := home.Neighbour(string(text) + fmt.Sprintf("downloads: {source: %s}\n", artifact.DefaultSource(true)))
	c.Write("clouds.yaml", geneva.CloudsYAML())
	c.Edit("{cloud: geneva}", "{cloud: geneva, requestsPerSecond: 5000}")
	c.Edit("\npools:\n", "  zurich:\n    cloudscale: {token: {env: TOKEN}, region: rma, url: "+zurich.URL+"}\npools:\n  far: {provider: zurich, count: 1}\n")
	c.Edit("count: 3,", "count: 1,")
	c.Edit("count: 2, size: m1.large", "count: 1, size: m1.large")
	c.Edit("pools: [workers]", "pools: [far]")
	c.Env = []string{"TOKEN=" + harness.Token}
	return c
}

func TestOneClusterAcrossCloudscaleAndOpenStack(t *testing.T) {
	home := harness.New(t, "")
	geneva, zurich := home.Simulate("openstack"), home.Simulate("cloudscale")
	empty, c := contents(zurich), acrossClouds(home, geneva, zurich)
	status := func() harness.Status { return harness.JSON[harness.Status](c, "status") }
	var www netip.AddrPort
	inTurn(t, c, []part{
		{"it boots while tokens expire", func(t *testing.T, c *harness.Cluster) {
			geneva.SetFaults(sim.Faults{TokenUses: 200, ChangingMS: 100})
			c.Apply()
			c.Atoll("image", "load", harness.Repo("bin/workload.tar"))
			c.Login()
			wantText(t, c.Read("kubeconfig"), "https://"+status().Addresses["api"].IP.String()+":6443")
			wantText(t, c.Kubectl("get", "nodes", "-o", "yaml"), "providerID: openstack:///"+machine(c, "shop-control-1").ID,
				"providerID: cloudscale://"+machine(c, "shop-far-1").ID, "zone: az1", "region: RegionOne", "instance-type: m1.large")
		}},
		{"pods talk between the clouds", func(t *testing.T, c *harness.Cluster) {
			c.StartPod("geneva", "shop-workers-1")
			c.StartPod("zurich", "shop-far-1")
			wantText(t, c.Get("geneva", "http://zurich:8080"), "Hello from zurich")
			wantText(t, c.Get("zurich", "http://geneva:8080"), "Hello from geneva")
		}},
		{"a floating IP moves by VRRP behind the cloud's NAT", func(t *testing.T, c *harness.Cluster) {
			c.Kubectl("apply", "-f", harness.Repo("e2e/workload/balanced.yaml"))
			www = netip.AddrPortFrom(status().Addresses["www"].IP, 80)
			wantAnswers(t, c, "tcp", www, getRoot, "Hello from")
			holder := status().Addresses["www"].Holder
			c.SSH(holder, "systemctl stop atoll-agent haproxy")
			wantAnswers(t, c, "tcp", www, getRoot, "Hello from")
			c.SSH(holder, "systemctl start haproxy atoll-agent")
			c.Eventually("the cluster to be well", func() error { return c.Run("plan", "--exit-code").Err() })
			wantNoRefusal(t, "replacing the address's holder", func() { c.Atoll("machine", "replace", status().Addresses["www"].Holder, "--yes") }, func(ctx context.Context) error {
				_, err := harness.Ask(ctx, "tcp", www, getRoot, 5*time.Second)
				return err
			})
		}},
		{"a failed balancer is replaced, and the API keeps its address", func(t *testing.T, c *harness.Cluster) {
			c.Edit("to: api}", "to: api, algorithm: source-ip}")
			geneva.SetFaults(sim.Faults{FailingBalancers: true})
			c.Refused("its status is ERROR", "apply", "--yes")
			geneva.SetFaults(sim.Faults{})
			if plan := c.Apply(); !strings.Contains(fmt.Sprint(plan.Steps), "a new one takes its place") {
				t.Errorf("the plan was %+v", plan)
			}
			c.Kubectl("get", "nodes")
		}},
		{"destroy leaves nothing", func(t *testing.T, c *harness.Cluster) {
			c.Atoll("destroy", "--yes")
			if after := contents(zurich); after != empty {
				t.Errorf("cloudscale still holds\n%s", after)
			}
			if servers, err := c.Servers(); err != nil || len(servers) > 0 {
				t.Errorf("the host still has %+v, %v", servers, err)
			}
		}},
	})
}
