//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/nodedoc"
)

const plainSpec = `apiVersion: atoll/v1
kind: Cluster
name: plain
kubernetes: {version: 1.34.3}
downloads: {source: %s}
providers:
  zurich: {cloudscale: {token: {env: CLOUDSCALE_API_TOKEN}, region: rma, url: "%s"}}
pools:
  control: {provider: zurich, role: control-plane, count: 1}
  web: {provider: zurich, count: 1}
`

// Atoll builds the cluster with no controller. The manager runs in another directory, with only a kubeconfig and the vendor's variables.
func TestTheCloudControllerManagerWithNoIdentity(t *testing.T) {
	home := harness.New(t, "")
	cloud := home.Simulate("cloudscale")
	c := home.Neighbour(fmt.Sprintf(plainSpec, artifact.DefaultSource(true), cloud.URL))
	c.Env = []string{"CLOUDSCALE_API_TOKEN=" + harness.Token, "CLOUDSCALE_API_URL=" + cloud.URL}
	c.Atoll("apply", "--yes")
	c.Atoll("image", "load", harness.Repo("bin/workload.tar"))
	c.Login()
	c.Kubectl("apply", "-f", harness.Repo("e2e/workload/balanced.yaml"))
	// Other installers leave node ports open to the private network.
	c.SSH("plain-web-1", fmt.Sprintf("nft 'add table ip lax; add chain ip lax in { type filter hook prerouting priority -140; }; add rule ip lax in iifname eth1 meta mark set meta mark | %d'", nodedoc.TrafficMark))

	// The manager has the rights of its manifest, and no more.
	c.Kubectl("apply", "-f", harness.Repo("deploy/ccm.yaml"))
	c.Kubectl("delete", "deployment", "--namespace=kube-system", "atoll-ccm")
	elsewhere := home.Neighbour("")
	elsewhere.Home, elsewhere.Env = t.TempDir(), c.Env
	elsewhere.Write("kubeconfig", c.Read("kubeconfig"))
	elsewhere.Kubectl("config", "set-credentials", "ccm", "--token", strings.TrimSpace(c.Kubectl("create", "token", "--namespace=kube-system", "atoll-ccm")))
	elsewhere.Kubectl("config", "set-context", "--current", "--user=ccm")
	elsewhere.Start("ccm", "--kubeconfig", "kubeconfig")
	var lent, former struct {
		UUID    string
		Network netip.Prefix
		VIPs    []struct{ Address netip.Addr } `json:"vip_addresses"`
	}
	_ = json.Unmarshal(cloud.Call(http.MethodPost, "/v1/floating-ips", `{"ip_version": 4}`), &lent)
	before := contents(cloud)
	inTurn(t, c, []part{
		{"the vendor's annotations keep their meaning", func(t *testing.T, c *harness.Cluster) {
			c.Create(harness.Service("web", strings.ReplaceAll(`*name: shop-front, *pool-protocol: proxyv2, *pool-algorithm: source_ip, *health-monitor-delay-s: "7",
				*timeout-member-data-ms: "70000", *timeout-client-data-ms: "60000", *ip-mode: VIP, *floating-ips: '["`+lent.Network.String()+`"]'`, "*", "k8s.cloudscale.ch/loadbalancer-"), "ports: [{port: 80, targetPort: 8081}]"))
			c.Ingress("web")
			wantAnswers(t, c, "tcp", netip.AddrPortFrom(lent.Network.Addr(), 80), "hello\n", "plain-web-1 v2")
			wantText(t, contents(cloud), `"name":"shop-front"`, `"algorithm":"source_ip"`, `"delay_s":7`, `"timeout_member_data_ms":70000`, `"timeout_client_data_ms":60000`)
			wantText(t, c.Kubectl("get", "service", "web", "-o", "yaml"), "ipMode: VIP")
			c.Kubectl("delete", "service", "web", "--timeout=3m")
			if after := contents(cloud); after != before {
				t.Errorf("the project held\n%s\nand holds\n%s", before, after)
			}
		}},
		{"an annotation takes no balancer, and adopt keeps its address", func(t *testing.T, c *harness.Cluster) {
			_ = json.Unmarshal(cloud.Call(http.MethodPost, "/v1/load-balancers", `{"name": "k8s-service-0", "flavor": "lb-standard", "zone": "rma1"}`), &former)
			made := contents(cloud)
			c.Create(harness.Service("moved", "k8s.cloudscale.ch/loadbalancer-uuid: "+former.UUID, "ports: [{port: 80, targetPort: 8080}]"))
			c.AwaitEvent("service/moved", "atoll adopt balancer "+former.UUID+" --service default/moved")
			if contents(cloud) != made {
				t.Errorf("before the adoption the project holds\n%s", contents(cloud))
			}
			elsewhere.In(t).Atoll("adopt", "balancer", former.UUID, "--service", "default/moved", "--kubeconfig", "kubeconfig")
			if ip := c.Ingress("moved")[0]; ip != former.VIPs[0].Address {
				t.Errorf("the Service has %s, and the balancer had %v", ip, former.VIPs)
			}
			wantAnswers(t, c, "tcp", netip.AddrPortFrom(former.VIPs[0].Address, 80), getRoot, "Hello from")
			c.Kubectl("delete", "service", "moved", "--timeout=3m")
		}},
	})
}
