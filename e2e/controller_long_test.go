//go:build linux && long

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/backup/seaweed"
	"github.com/atoll-project/atoll/internal/sim"
)

func (s *controlled) longParts() []part {
	return []part{{"a partition deletes nothing", s.partition}, {"a cloud that only fails has nothing deleted", s.outages}}
}

// observed is what a failure must leave as it is.
func (s *controlled) observed(t *testing.T, c *harness.Cluster) string {
	servers, err := c.Servers()
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(len(servers), c.Kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.uid}"), strings.Count(contents(s.zurich), `"href"`))
}

// outlast waits until the controller has ended a pass that began after a machine could have been rebooted and replaced.
func outlast(c *harness.Cluster, patience time.Duration) {
	due := time.Now().Add(patience)
	c.Eventually("a later pass", func() error {
		text := c.Kubectl("get", "configmap", "--namespace=kube-system", "atoll-controller", "-o", `jsonpath={.data.status\.v1}`)
		var st harness.Controller
		if json.Unmarshal([]byte(text), &st) != nil || st.LastPass.Before(due) {
			return errors.New(text)
		}
		return nil
	})
}

func (s *controlled) partition(t *testing.T, c *harness.Cluster) {
	const far = "shop-far-1"
	before, boot := s.observed(t, c), c.SSH(far, "cat /proc/1/stat | cut -d' ' -f22")
	var others []string
	for _, m := range c.Machines() {
		if m.Provider == "zurich" {
			others = append(others, m.Address)
		}
	}
	c.SSH(far, "nft 'add table ip cut; add chain ip cut in { type filter hook prerouting priority -400; }; add rule ip cut in ip saddr { "+strings.Join(others, ",")+" } drop'")
	awaitProblem(c, "fell silent (shop-far-1), as in a partition")
	outlast(c, 45*time.Second)
	if after := s.observed(t, c); after != before || c.SSH(far, "nft delete table ip cut; cat /proc/1/stat | cut -d' ' -f22") != boot {
		t.Errorf("it was rebooted, or %s has become %s", before, after)
	}
	awaitReady(c, far)
}

func (s *controlled) outages(t *testing.T, c *harness.Cluster) {
	c.Create(harness.Service("kept", "", tcpAndUDP))
	c.Ingress("kept")
	c.AwaitSettled()
	before, id := s.observed(t, c), machine(c, "shop-web-2").ID
	s.zurich.Call(http.MethodPost, "/v1/servers/"+id+"/stop", "")
	c.AwaitText("node.cloudprovider.kubernetes.io/shutdown", func() string { return c.Kubectl("get", "node", "shop-web-2", "-o", "jsonpath={.spec.taints}") })
	defer s.zurich.SetFaults(sim.Faults{})
	for _, status := range []int{http.StatusNotFound, http.StatusUnauthorized, http.StatusTooManyRequests, http.StatusInternalServerError, -1} {
		s.zurich.SetFaults(sim.Faults{Outage: status})
		// This ends the leader's term. The next begins with a survey, and takes nothing from an earlier list.
		c.Kubectl("patch", "lease", "--namespace=kube-system", "atoll-controller", "-p", `{"spec": {"holderIdentity": "other"}}`)
		outlast(c, 15*time.Second)
		awaitProblem(c, map[bool]string{true: fmt.Sprint(": ", status, " "), false: "provider zurich"}[status > 0])
	}
	s.zurich.SetFaults(sim.Faults{})
	awaitReady(c, "shop-web-2")
	c.AwaitSettled()
	if after := s.observed(t, c); after != before {
		t.Errorf("%s has become %s", before, after)
	}
}

func TestThreeControllersOnTheLocalCloud(t *testing.T) {
	seaweed.Start(t)
	c := harness.New(t, strings.NewReplacer("count: 1", "count: 3", "count: 2", "count: 1").Replace(harness.Example())+"controller: {repairAfter: 15s}\n")
	c.LogControllersOnFailure()
	c.Env = []string{"S3_KEY=" + seaweed.AccessKey, "S3_SECRET=" + seaweed.SecretKey}
	inTurn(t, c, []part{
		{"a Service gets a local balancer", func(t *testing.T, c *harness.Cluster) {
			c.Apply()
			c.Atoll("image", "load", harness.Repo("bin/workload.tar"))
			c.Login()
			c.Kubectl("apply", "-f", harness.Repo("e2e/workload/balanced.yaml"))
			c.Create(harness.Service("web", "", tcpAndUDP))
			wantAnswers(t, c, "tcp", netip.AddrPortFrom(c.Ingress("web")[0], 80), getRoot, "Hello from")
		}},
		{"a balancer with no listeners of its own serves while Services want it", func(t *testing.T, c *harness.Cluster) {
			c.Write("cluster.yaml", c.Read("cluster.yaml")+"addresses: {www: {provider: here}}\nbalancers: {www: {pools: [control], addresses: [www]}}\nservices: {classes: {edge: {balancer: www}}}\n")
			c.Apply()
			c.Create(harness.Service("shared", "", "loadBalancerClass: atoll/edge, "+tcpAndUDP))
			wantAnswers(t, c, "tcp", netip.AddrPortFrom(c.Ingress("shared")[0], 80), getRoot, "Hello from")
			c.Kubectl("delete", "service", "shared", "--timeout=3m")
			c.AwaitSettled()
		}},
		{"it takes backups and defragments etcd", func(t *testing.T, c *harness.Cluster) {
			host := netip.PrefixFrom(netip.MustParseAddr(machine(c, control).Address), 24).Masked().Addr().Next().Next()
			c.Write("cluster.yaml", c.Read("cluster.yaml")+fmt.Sprintf(
				"backups: {every: 20s, targets: {far: {s3: {url: 'http://%s:8333', bucket: %s, accessKey: {env: S3_KEY}, secretKey: {env: S3_SECRET}}}}}\n", host, seaweed.Bucket))
			c.Edit("kubernetes:\n", "kubernetes:\n  flags: {apiserver: {etcd-compaction-interval: 10s}}\n")
			c.Apply()
			c.Eventually("two backups", func() error {
				if backups := harness.JSON[[]struct{ ID string }](c, "backup", "list"); len(backups) < 2 {
					return fmt.Errorf("there are %v", backups)
				}
				return nil
			})
			c.Edit("every: 20s", "every: 1h")
			c.Apply()
			c.Write("ballast", strings.Repeat("x", 900<<10))
			for i := range 60 {
				c.Kubectl("create", "configmap", fmt.Sprint("ballast-", i), "--from-file=ballast")
			}
			c.Kubectl("delete", "configmap", "--all")
			c.AwaitText("is defragmented", func() string { return c.Kubectl("events", "--namespace=kube-system") })
		}},
		{"a machine that stays unwell is rebooted, and then replaced, adding first", func(t *testing.T, c *harness.Cluster) {
			c.SSH(worker1, "mkdir -p /etc/systemd/system/kubelet.service.d; printf '[Service]\\nExecStartPre=/bin/false\\n' >/etc/systemd/system/kubelet.service.d/broken.conf; systemctl daemon-reload; systemctl restart --no-block kubelet")
			c.AwaitEvent("node/"+worker1, "it reboots, since it has stayed unwell")
			awaitReady(c, worker2)
			c.AwaitText(fmt.Sprint([]string{worker2}), func() string { return fmt.Sprint(c.Names("worker")) })
			c.AwaitSettled()
		}},
		{"the leader hands over before its own machine goes", func(t *testing.T, c *harness.Cluster) {
			leader := controllerOf(c).Leader
			c.SignalAt("record "+leader+": updated", syscall.SIGKILL, "machine", "replace", leader, "--yes")
			c.Eventually("the controllers to finish the replacement", func() error {
				if now := c.Run("machine", "list"); now.Code != 0 || strings.Contains(now.Stdout, leader) {
					return errors.New(now.String())
				}
				return nil
			})
			c.AwaitSettled()
			if now := controllerOf(c).Leader; !slices.Contains(c.Names("control-plane"), now) {
				t.Errorf("the leader is %q", now)
			}
		}},
	})
}

func TestTheControllerRenewsCertificates(t *testing.T) {
	c := harness.New(t, strings.NewReplacer("count: 2", "count: 0", "kubernetes:\n", "kubernetes:\n  certificateLifetime: 2m\n").Replace(harness.Example())+"controller: {}\n")
	c.LogControllersOnFailure()
	c.Atoll("apply", "--yes")
	expiry := func() time.Time {
		return harness.JSON[struct{ Certificates struct{ Expires time.Time } }](c, "status").Certificates.Expires
	}
	first := expiry()
	c.Eventually("later certificates", func() error {
		if now := expiry(); !now.After(first) {
			return fmt.Errorf("they expire at %s", now)
		}
		return nil
	})
	if time.Now().After(first) {
		t.Error("they were renewed only after they had expired")
	}
}

func TestAnUpgradeAndARestoreBesideTheController(t *testing.T) {
	c := harness.New(t, strings.Replace(specOn("1.33.4"), "count: 2", "count: 1", 1)+"controller: {}\n")
	c.LogControllersOnFailure()
	c.Apply()
	c.Atoll("image", "load", harness.Repo("bin/workload.tar"))
	c.Login()
	c.Kubectl("apply", "-f", harness.Repo("e2e/workload/balanced.yaml"))
	c.Create(harness.Service("kept", "", tcpAndUDP))
	kept := c.Ingress("kept")[0]
	wantServices := func(names ...string) {
		t.Helper()
		c.Eventually(fmt.Sprint("balancers for ", names), func() error {
			if have := harness.JSON[struct{ Balancers map[string]struct{} }](c, "status").Balancers; len(have) != len(names) {
				return fmt.Errorf("there are %v", have)
			}
			return nil
		})
		for _, name := range names {
			wantAnswers(t, c, "tcp", netip.AddrPortFrom(c.Ingress(name)[0], 80), getRoot, "Hello from")
		}
		if now := c.Ingress("kept")[0]; now != kept {
			t.Errorf("the Service has moved from %s to %s", kept, now)
		}
		c.AwaitSettled()
	}
	c.Edit("1.33.4", "1.34.3")
	c.Apply()
	wantVersion(t, c, "1.34.3")
	c.Atoll("backup", "create")
	c.Create(harness.Service("later", "", tcpAndUDP))
	wantServices("kept", "later")
	c.Atoll("backup", "restore", "latest", "--yes")
	wantServices("kept")
}
