//go:build linux && long

package e2e

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/sim"
)

func TestAClusterThroughTheCloudscaleSimulator(t *testing.T) {
	home := harness.New(t, "")
	cloud := home.Simulate("cloudscale")
	empty, c := contents(cloud), atCloudscale(home, cloud)
	c.Edit("count: 3,", "count: 1,")
	c.Edit("count: 2, size: flex-8-4,", "count: 1, publicAddress: false,")
	c.Edit("\npools:\n", "\n    ssh: {via: {pool: gate}}\npools:\n  gate: {provider: zurich, role: bastion, count: 1}\n")
	c.Edit("addresses:\n", "addresses:\n  www6: {provider: zurich, family: ipv6, global: true}\n")
	c.Edit("addresses: [www]\n    listeners:\n", "addresses: [www, www6]\n    listeners:\n      udp: {port: 80, protocol: udp, to: {pools: [workers], port: 30082}}\n")
	status := func() harness.Status { return harness.JSON[harness.Status](c, "status") }
	var www netip.AddrPort
	get := func(ctx context.Context) error {
		_, err := harness.Ask(ctx, "tcp", www, getRoot, 5*time.Second)
		return err
	}
	inTurn(t, c, []part{
		{"it boots with late host keys and lost replies", func(t *testing.T, c *harness.Cluster) {
			cloud.SetFaults(sim.Faults{HostKeysMS: 4000, LoseEvery: 3, ChangingMS: 200})
			c.Apply()
			cloud.SetFaults(sim.Faults{})
			c.Atoll("image", "load", harness.Repo("bin/workload.tar"))
			c.Login()
			c.Kubectl("apply", "-f", harness.Repo("e2e/workload/balanced.yaml"))
			st := status()
			wantText(t, c.Read("kubeconfig"), "https://"+st.Addresses["api"].IP.String()+":6443")
			wantText(t, c.Kubectl("get", "nodes", "-o", "yaml"), "providerID: cloudscale://"+machine(c, "shop-control-1").ID, "zone: rma1", "region: rma", "instance-type: flex-4-2")
			www = netip.AddrPortFrom(st.Addresses["www"].IP, 80)
			for _, at := range []netip.AddrPort{www, netip.AddrPortFrom(st.Addresses["www6"].IP, 80)} {
				wantAnswers(t, c, "tcp", at, getRoot, "Hello from")
				wantAnswers(t, c, "udp", at, "hello", "shop-workers-1")
			}
			if !st.Healthy || st.Addresses["api"].Holder != "api" || !strings.HasPrefix(st.Addresses["www"].Holder, "shop-edge-") {
				t.Errorf("the status is %+v", st)
			}
		}},
		{"the machines guard themselves", func(t *testing.T, c *harness.Cluster) {
			control := machine(c, "shop-control-1")
			for _, port := range []string{"2379", "10250", "30080"} {
				if isOpen(control.Address, port) {
					t.Errorf("port %s is open to the internet", port)
				}
			}
			if data := c.SSH(control.Name, "cat /var/lib/cloud/instance/user-data.txt"); strings.Contains(data, "PRIVATE KEY") {
				t.Error("the user data holds a key")
			}
			wantText(t, c.SSH("shop-workers-1", "timeout 5 bash -c 'head -c 7 </dev/tcp/"+control.Address+"/22'"), "SSH-2.0")
			wantText(t, c.SSH(control.Name, `systemctl stop atoll-agent; nft delete table inet atoll; systemctl restart kube-scheduler || echo refused
				systemctl restart atoll-firewall atoll-agent`), "refused")
			c.Eventually("the cluster to be well", func() error { return c.Run("plan", "--exit-code").Err() })
		}},
		{"the API answers while its machine is replaced", func(t *testing.T, c *harness.Cluster) {
			_, call := new(sites).apiCaller(t, c)
			wantNoFailure(t, "replacing the control plane", func() { c.Atoll("machine", "replace", "shop-control-1", "--yes") }, call)
			if now := c.Names("control-plane"); !slices.Equal(now, []string{"shop-control-2"}) {
				t.Errorf("the control plane is %v", now)
			}
		}},
		{"an address moves by the API, and only so", func(t *testing.T, c *harness.Cluster) {
			holder := status().Addresses["www"].Holder
			wantNoRefusal(t, "replacing the address's holder", func() { c.Atoll("machine", "replace", holder, "--yes") }, get)
			if holder = status().Addresses["www"].Holder; !slices.Contains(c.Names("balancer"), holder) {
				t.Fatalf("it is held by %q", holder)
			}
			c.SSH(holder, "systemctl stop atoll-agent haproxy")
			if err := get(t.Context()); err == nil {
				t.Error("it has moved by itself")
			}
			c.SSH(holder, "systemctl start haproxy atoll-agent")
			wantAnswers(t, c, "tcp", www, getRoot, "Hello from")
		}},
		{"destroy leaves nothing", func(t *testing.T, c *harness.Cluster) {
			c.Atoll("destroy", "--yes")
			if after := contents(cloud); after != empty {
				t.Errorf("the project still holds\n%s", after)
			}
		}},
	})
}
