//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/dns/knot"
	"github.com/atoll-project/atoll/internal/gitops/gitserver"
	"github.com/atoll-project/atoll/internal/sim"
)

const controlledSpec = `apiVersion: atoll/v1
kind: Cluster
name: shop
kubernetes:
  version: 1.34.3
  flags: {controllerManager: {node-monitor-grace-period: 25s}}
downloads: {source: %s}
providers:
  zurich: {cloudscale: {token: {env: TOKEN}, region: rma, url: "%s", requestsPerSecond: 5000}}
  geneva: {openstack: {cloud: geneva, requestsPerSecond: 5000}}
addresses:
  www: {provider: zurich}
balancers:
  www:
    pools: [edge]
    addresses: [www]
    names: {www.shop.example: {priority: 1}}
    listeners: &http {http: {port: 80, to: {pools: [web, far], port: 30080}}}
  spare:
    pools: [far]
    names: {www.shop.example: {priority: 2}}
    listeners: *http
services:
  default: public
  classes:
    public: {provider: zurich}
    swiss: {provider: geneva}
    edge: {balancer: www}
dns:
  shop.example: {ttl: 1s, rfc2136: {server: "%s", keyName: atoll, secret: {env: TSIG_SECRET}}}
controller:
  repairAfter: 20s
  shrinkAfter: 10s
  git: {url: "%s", password: {env: GIT_TOKEN}, ca: {file: git-ca.pem}, every: 1s}
pools:
  control: {provider: zurich, role: control-plane, count: 1}
  edge: {provider: zurich, role: balancer, count: 2}
  web: {provider: zurich, count: 1}
  far: {provider: geneva, count: 1, size: m1.large, image: debian-12}
  batch: {provider: geneva, count: {max: 2}, size: m1.large, image: debian-12, labels: {job: batch}, taints: ["batch=true:NoSchedule"]}
  burst: {provider: zurich, count: {max: 2}, size: flex-8-4, labels: {job: batch}, taints: ["batch=true:NoSchedule"]}
`

// controlled is one cluster across two simulated clouds, with its controller.
type controlled struct {
	geneva, zurich harness.Simulator
	dns            knot.Server
	git            gitserver.Repository
}

const shopControl = "shop-control-1"

func TestTheControllerAcrossTwoClouds(t *testing.T) {
	home := harness.New(t, "")
	s := &controlled{geneva: home.Simulate("openstack"), zurich: home.Simulate("cloudscale"), git: gitserver.New(t)}
	s.dns = knot.StartAt(t, s.zurich.Host())
	url, ca := s.git.ServeHTTPS(s.zurich.Host())
	empty, zone := contents(s.zurich), s.dns.Dump(t)
	c := home.Neighbour(fmt.Sprintf(controlledSpec, artifact.DefaultSource(true), s.zurich.URL, s.dns.Address, url))
	c.LogControllersOnFailure()
	c.Write("clouds.yaml", s.geneva.CloudsYAML())
	c.Write("git-ca.pem", ca)
	c.Env = []string{"TOKEN=" + harness.Token, "TSIG_SECRET=" + knot.Secret, "GIT_TOKEN=" + gitserver.Password}
	inTurn(t, c, slices.Concat([]part{
		{"apply installs it, and pods talk between the clouds", s.create},
		{"a Service answers from both clouds, and its deletion leaves nothing", s.ownBalancers},
		{"Services share a balancer, but no port", s.sharedBalancer},
		{"an address and then a name fail over, and stopped machines start again", s.failover},
		{"a deleted machine comes back", s.comeBack},
		{"a pending pod grows the pool that has stock, which then shrinks", s.autoscaling},
		{"commits are applied, and the leader is killed in a rollout", s.commits},
	}, s.longParts(), []part{
		{"destroy takes a Service's balancer and name with the API down", func(t *testing.T, c *harness.Cluster) {
			c.Create(harness.Service("last", "atoll/dns-names: last.shop.example", "ports: [{port: 80, targetPort: 8080}]"))
			s.awaitName(t, c, "last.shop.example", c.Ingress("last")[0])
			c.SSH(shopControl, "systemctl stop atoll-agent kube-apiserver")
			c.Atoll("destroy", "--yes")
			if servers, err := c.Servers(); err != nil || len(servers) > 0 || contents(s.zurich) != empty || s.dns.Dump(t) != zone {
				t.Errorf("there is still %+v, %v\n%s%s", servers, err, contents(s.zurich), s.dns.Dump(t))
			}
		}},
	}))
}

func controllerOf(c *harness.Cluster) harness.Controller {
	return harness.JSON[harness.Status](c, "status").Controller
}

func awaitProblem(c *harness.Cluster, text string) {
	c.AwaitText(text, func() string {
		return c.Kubectl("get", "configmap", "--namespace=kube-system", "atoll-controller", "-o", `jsonpath={.data.status\.v1}`)
	})
}

func awaitReady(c *harness.Cluster, node string) {
	c.AwaitText(" Ready ", func() string { return c.TryKubectl("get", "node", node).Stdout })
}

func (s *controlled) awaitName(t *testing.T, c *harness.Cluster, name string, want netip.Addr) {
	t.Helper()
	c.AwaitText(fmt.Sprint([]netip.Addr{want}), func() string { ips, _ := s.dns.Lookup(t.Context(), name); return fmt.Sprint(ips) })
}

func (s *controlled) create(t *testing.T, c *harness.Cluster) {
	commit := s.git.Push("cluster.yaml", c.Read("cluster.yaml"))
	c.Apply()
	c.Atoll("image", "load", harness.Repo("bin/workload.tar"))
	c.Login()
	c.Kubectl("apply", "-f", harness.Repo("e2e/workload/balanced.yaml"))
	c.AwaitText(commit, func() string { return controllerOf(c).Commit })
	if st := controllerOf(c); st.Leader != shopControl || st.LastPass.IsZero() || len(st.Problems) > 0 {
		t.Errorf("the controller is %+v", st)
	}
	far := machine(c, "shop-far-1")
	wantText(t, c.Kubectl("get", "node", far.Name, "-o", "wide"), far.MeshAddress, far.Address)
	c.StartPod("geneva", far.Name)
	c.StartPod("zurich", "shop-web-1")
	wantText(t, c.Get("geneva", "http://zurich:8080"), "Hello from zurich")
	wantText(t, c.Get("zurich", "http://"+machine(c, shopControl).MeshAddress+":6491/metrics"), "atoll_leader 1", "atoll_cloud_requests_total")
	c.Kubectl("delete", "pod,service", "geneva", "zurich")
	if found := c.SSH(far.Name, "grep -rls "+harness.Token+" /etc /var/lib/atoll/*.json /var/lib/cloud || true"); found != "" {
		t.Errorf("a worker has a cloud's credential in %s", found)
	}
}

const tcpAndUDP = "ports: [{name: http, port: 80, targetPort: 8080}, {name: udp, port: 80, targetPort: 8082, protocol: UDP}]"

func (s *controlled) ownBalancers(t *testing.T, c *harness.Cluster) {
	before, zone := contents(s.zurich), s.dns.Dump(t)
	c.Create(harness.Service("both", "atoll/dns-names: both.shop.example, k8s.cloudscale.ch/loadbalancer-flavor: lb-huge", tcpAndUDP) +
		harness.Service("local", "loadbalancer.openstack.org/health-monitor-delay: '7'", "loadBalancerClass: atoll/swiss, externalTrafficPolicy: Local, "+tcpAndUDP) +
		harness.Service("closed", "", "loadBalancerSourceRanges: [192.0.2.0/24], "+tcpAndUDP))
	both := c.Ingress("both")
	if len(both) != 2 || !both[1].Is6() {
		t.Errorf("the addresses are %v; want one of each family", both)
	}
	wantAnswers(t, c, "udp", netip.AddrPortFrom(both[0], 80), "hello", "shop-web-1", "shop-far-1")
	wantAnswers(t, c, "tcp", netip.AddrPortFrom(both[1], 80), getRoot, "Hello from")
	wantAnswers(t, c, "udp", netip.AddrPortFrom(c.Ingress("local")[0], 80), "hello", "shop-far-1")
	if answer, err := harness.Ask(t.Context(), "tcp", netip.AddrPortFrom(c.Ingress("closed")[0], 80), getRoot, time.Second); err == nil {
		t.Errorf("a client outside the source ranges got %q", answer)
	}
	s.awaitName(t, c, "both.shop.example", both[0])
	c.AwaitEvent("service/both", "the only flavor is lb-standard")
	c.AwaitSettled()
	c.Kubectl("delete", "service", "both", "local", "closed", "--timeout=3m")
	if after := contents(s.zurich); after != before || s.dns.Dump(t) != zone {
		t.Errorf("cloudscale had\n%s\nand has\n%s\nand the zone is\n%s", before, after, s.dns.Dump(t))
	}
	c.AwaitSettled()
}

func (s *controlled) sharedBalancer(t *testing.T, c *harness.Cluster) {
	const settings = "loadBalancerClass: atoll/edge, ports: [{port: 81, targetPort: 8081}]"
	c.Create(harness.Service("first", "atoll/proxy-protocol: v2", settings))
	at := netip.AddrPortFrom(c.Ingress("first")[0], 81)
	wantAnswers(t, c, "tcp", at, "hello\n", "shop-web-1 v2", "shop-far-1 v2")
	c.Create(harness.Service("second", "atoll/proxy-protocol: v1", settings))
	c.AwaitEvent("service/second", "tcp port 81 of balancer www is left out: the Service default/first has it")
	c.Kubectl("delete", "service", "first", "--timeout=3m")
	wantAnswers(t, c, "tcp", at, "hello\n", " v1 ")
	c.Kubectl("delete", "service", "second", "--timeout=3m")
}

func (s *controlled) stop(c *harness.Cluster, name string) {
	s.zurich.Call(http.MethodPost, "/v1/servers/"+machine(c, name).ID+"/stop", "")
}

func (s *controlled) failover(t *testing.T, c *harness.Cluster) {
	www, edges, spare := harness.JSON[harness.Status](c, "status").Addresses["www"], c.Names("balancer"), machine(c, "shop-far-1").Address
	s.awaitName(t, c, "www.shop.example", www.IP)
	// This must work with etcd down, and so with no leader.
	c.SSH(shopControl, "systemctl stop atoll-agent etcd")
	s.stop(c, www.Holder)
	wantAnswers(t, c, "tcp", netip.AddrPortFrom(www.IP, 80), getRoot, "Hello from")
	s.stop(c, edges[1-slices.Index(edges, www.Holder)])
	s.awaitName(t, c, "www.shop.example", netip.MustParseAddr(spare))
	c.SSH(shopControl, "systemctl start etcd atoll-agent")
	s.awaitName(t, c, "www.shop.example", www.IP)
	c.AwaitSettled()
	if now := c.Names("balancer"); !slices.Equal(now, edges) {
		t.Errorf("%v have become %v", edges, now)
	}
}

func (s *controlled) comeBack(t *testing.T, c *harness.Cluster) {
	c.Create("{apiVersion: v1, kind: Node, metadata: {name: foreign}, spec: {providerID: 'k3s://foreign'}}")
	s.zurich.Call(http.MethodDelete, "/v1/servers/"+machine(c, "shop-web-1").ID, "")
	awaitReady(c, "shop-web-2")
	c.AwaitSettled()
	if nodes := c.Kubectl("get", "nodes"); strings.Contains(nodes, "shop-web-1") || !strings.Contains(nodes, "foreign") {
		t.Errorf("the Nodes are\n%s", nodes)
	}
}

func batchPod(name, cpu string) string {
	return `---
{apiVersion: v1, kind: Pod, metadata: {name: ` + name + `}, spec: {nodeSelector: {job: batch}, tolerations: [{key: batch, operator: Exists}], terminationGracePeriodSeconds: 1,
  containers: [{name: job, image: "atoll.invalid/workload:1", args: [serve], resources: {requests: {cpu: ` + cpu + `}}}]}}
`
}

func (s *controlled) autoscaling(t *testing.T, c *harness.Cluster) {
	s.geneva.SetFaults(sim.Faults{FailingServers: true})
	defer s.geneva.SetFaults(sim.Faults{})
	c.Create(batchPod("small", "100m") + batchPod("huge", "64"))
	c.Kubectl("wait", "--for=condition=Ready", "--timeout=3m", "pod/small")
	wantText(t, c.Kubectl("get", "pod", "small", "-o", "wide"), "shop-burst-1")
	c.Kubectl("delete", "pod", "small")
	c.Eventually("the pools to be empty", func() error {
		if workers := c.Names("worker"); !slices.Equal(workers, []string{"shop-far-1", "shop-web-2"}) {
			return fmt.Errorf("the workers are %v", workers)
		}
		return nil
	})
	c.Kubectl("delete", "pod", "huge")
	c.AwaitSettled()
}

func (s *controlled) commits(t *testing.T, c *harness.Cluster) {
	applied, push := c.Read("cluster.yaml"), func() { s.git.Push("cluster.yaml", c.Read("cluster.yaml")) }
	bad := s.git.Push("cluster.yaml", strings.Replace(applied, "count: 2", "cuont: 0", 1))
	awaitProblem(c, "commit "+bad[:12]+" is not applied")
	c.Atoll("plan", "--exit-code")

	c.Write("cluster.yaml", applied+"  added: {provider: zurich, count: 1}\n")
	c.Refused("push it there, or run atoll pause first", "apply", "--yes")
	push()
	awaitReady(c, "shop-added-1")

	c.Edit("added: {provider: zurich,", "added: {provider: zurich, size: flex-8-4,")
	push()
	c.AwaitText("shop-added-2", func() string { return string(s.zurich.Call(http.MethodGet, "/v1/servers", "")) })
	c.SSH(shopControl, "systemctl kill --signal=KILL atoll-controller")
	awaitReady(c, "shop-added-2")
	awaitProblem(c, "waits for an operator to run atoll apply")
	wantText(t, c.Kubectl("get", "node", "shop-added-1"), " Ready ")
	c.Atoll("apply", "--yes")
	if added := slices.DeleteFunc(c.Names("worker"), func(name string) bool { return !strings.Contains(name, "added") }); !slices.Equal(added, []string{"shop-added-2"}) {
		t.Errorf("the pool has %v", added)
	}

	c.Atoll("pause")
	c.Write("cluster.yaml", applied)
	c.Apply()
	push()
	c.Atoll("resume")
	c.AwaitText("[]", func() string { return fmt.Sprint(controllerOf(c).Problems) })
	c.Atoll("plan", "--exit-code")
}
