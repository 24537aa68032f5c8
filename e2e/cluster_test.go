//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
)

// TestCluster takes one cluster through its life.
func TestCluster(t *testing.T) {
	inTurn(t, harness.New(t, harness.Example()), []part{
		{"is created despite kills", createDespiteKills},
		{"a second apply does nothing", secondApply},
		{"pods talk across nodes", podTraffic},
		{"is secured", secured},
		{"bad input changes nothing", badInput},
		{"the agent repairs drift", drift},
		{"apply repairs what the agent cannot", driftOfTheAgent},
		{"a failing unit is quoted", failingUnit},
		{"labels and taints change in place", marks},
		{"a worker is added by one writer", addWorker},
		{"comes back after a restart of the host", hostRestart},
	})
}

func createDespiteKills(t *testing.T, c *harness.Cluster) {
	for _, point := range []string{"identity demo: created", "creating machine", "installing the agent", "uploading programs", "starting etcd"} {
		c.SignalAt(point, syscall.SIGKILL, "apply", "--yes")
	}
	r := c.SignalAt("api demo:", os.Interrupt, "apply", "--yes")
	if wantText(t, r.Stderr, "interrupted", "To go on, run: atoll apply"); r.Code != 1 {
		t.Errorf("after Ctrl-C: %s", r)
	}
	c.SignalAt("identity demo: updating", syscall.SIGKILL, "apply", "--yes")
	c.Atoll("apply", "--yes")
	wantReady(t, c, 3)
	if _, err := os.Stat(c.Dir + "/cluster.record.json"); err == nil {
		t.Error("the record is still beside the identity")
	}
}

// footprint changes if any unit restarts, or any file of Atoll's is written, here or on a machine.
func footprint(t *testing.T, c *harness.Cluster, machines ...string) string {
	t.Helper()
	var text strings.Builder
	for _, name := range machines {
		text.WriteString(c.SSH(name, `systemctl show -p Id,InvocationID 'atoll-*' 'kube*' etcd containerd --value | sort
			find /etc/kubernetes /etc/atoll /etc/systemd/system /usr/local/bin /var/lib/atoll/document.json -printf '%p %i %T@ %m\n' | sort`))
	}
	return text.String()
}

func stored(t *testing.T, c *harness.Cluster) string {
	t.Helper()
	return c.Read("cluster.identity.age") + c.SSH(control, "cat /var/lib/atoll/record.json /var/lib/atoll/roster.json") +
		c.Kubectl("-n", "kube-system", "get", "configmap/coredns", "service/kube-dns", "-o", "jsonpath={.items[*].metadata.resourceVersion}")
}

func secondApply(t *testing.T, c *harness.Cluster) {
	before := footprint(t, c, control, worker1, worker2) + stored(t, c)
	c.Atoll("plan", "--exit-code")
	wantText(t, c.Atoll("apply"), "Nothing to do", "healthy")
	if diff := cmp.Diff(before, footprint(t, c, control, worker1, worker2)+stored(t, c)); diff != "" {
		t.Error(diff)
	}
}

func podTraffic(t *testing.T, c *harness.Cluster) {
	c.Atoll("image", "load", harness.Repo("bin/workload.tar"))
	c.StartPod("left", worker1)
	c.StartPod("right", worker2)
	if body := c.Get("left", "http://right.default.svc.cluster.local:8080/bytes/1000000"); len(body) != 1_000_000 {
		t.Errorf("got %d bytes", len(body))
	}
	leftIP := c.Kubectl("get", "pod", "left", "-o", "jsonpath={.status.podIP}")
	wantText(t, c.Get("left", "http://right:8080/"), "Hello from right to "+leftIP+":")
	wantText(t, c.Kubectl("logs", "right"), "right is serving")

	// The largest packet that may not be split crosses the mesh, and one byte more does not.
	wantText(t, c.SSH(worker2, "cat /sys/class/net/atoll0/mtu /sys/class/net/veth*/mtu | sort -u | xargs"), "1420")
	c.SSH(worker2, fmt.Sprintf("ping -c1 -W5 -Mdo -s1392 %[1]s && ! ping -c1 -W1 -Mdo -s1393 %[1]s", leftIP))
	wantText(t, c.Atoll("machine", "logs", worker1, "--unit", "atoll-mesh"), "WireGuard")
	if r := c.Run("machine", "ssh", worker1, "--", "echo", "$((6*7));", "exit", "7"); r.Code != 7 || r.Stdout != "42\n" {
		t.Errorf("machine ssh: %s", r)
	}
}

func secured(t *testing.T, c *harness.Cluster) {
	c.Kubectl("create", "secret", "generic", "hidden", "--from-literal=key=secret-marker")
	c.Kubectl("create", "configmap", "shown", "--from-literal=key=plain-marker")
	if got := c.SSH(control, `cat /var/lib/etcd/member/wal/*.wal | grep -aoE '(secret|plain)-marker' | sort -u`); got != "plain-marker" {
		t.Errorf("etcd's log has %q", got)
	}
	if groups := c.Kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.groups}"); strings.Contains(groups, "system:masters") {
		t.Errorf("the admin is in %s", groups)
	}
	caKey := c.SSH(control, "sed -n 2p /etc/kubernetes/pki/ca.key")
	c.SSH(control, "grep -qF -e "+caKey+" -r /etc/kubernetes")
	c.SSH(worker1, "! grep -qF -e "+caKey+" -r /etc /var/lib/cloud && ! grep -q -e /ca.key -e /sa.key /var/lib/atoll/document.json")

	// From another machine, each port is tried at the public address and through the mesh.
	const connects = `for port in 22 6443 2379 10250; do if timeout 1 bash -c "</dev/tcp/%s/$port" 2>/dev/null; then echo $port; fi; done | xargs`
	first := c.Machines()[0]
	for address, want := range map[string]string{first.Address: "22 6443", first.MeshAddress: "22 6443 2379 10250"} {
		if got := c.SSH(worker1, fmt.Sprintf(connects, address)); got != want {
			t.Errorf("%s has ports %q open, want %q", address, got, want)
		}
	}
	wantText(t, c.SSH(worker1, "curl -sk https://127.0.0.1:10250/pods; curl -sk https://127.0.0.1:6444/api/v1/namespaces/kube-public/configmaps/cluster-info"),
		"Unauthorized", "certificate-authority-data")
	wantText(t, c.Kubectl("-n", "kube-system", "get", "configmap", "extension-apiserver-authentication", "-o", "yaml"), "front-proxy-client")
}

func badInput(t *testing.T, c *harness.Cluster) {
	before := footprint(t, c, control) + stored(t, c)
	spec, identity := c.Read("cluster.yaml"), c.Read("cluster.identity.age")
	refused := func(why string, commands ...string) {
		t.Helper()
		for _, command := range commands {
			c.Refused(why, command, "--yes")
		}
		c.Write("cluster.yaml", spec)
		c.Write("cluster.identity.age", identity)
	}
	c.Edit("count: 2", "cuont: 2")
	above, _, _ := strings.Cut(spec, "count: 2")
	refused(fmt.Sprintf("cluster.yaml:%d:5: ", strings.Count(above, "\n")+1), "apply", "destroy")
	c.Edit("name: demo", "name: other")
	refused("cannot be renamed", "apply", "destroy")
	c.Edit("providers:", "network: {pods: 10.64.0.0/13}\nproviders:")
	refused("network.pods cannot change", "apply")
	c.Write("cluster.identity.age", identity[:len(identity)/2])
	refused("damaged", "apply", "destroy")
	if err := os.Remove(c.Dir + "/cluster.identity.age"); err != nil {
		t.Fatal(err)
	}
	refused("already has a cluster of this name", "apply", "destroy")

	stranger := harness.New(t, strings.Replace(strings.Replace(spec, "count: 2", "count: 0", 1), "demo", "stranger", 1))
	stranger.Atoll("apply", "--yes", "--only", "infrastructure")
	elsewhere := c.In(t)
	elsewhere.Home = stranger.Home
	elsewhere.Refused("does not open it", "apply", "--yes")
	// The right key with another cloud must not look like a cluster that has vanished.
	elsewhere.Home = t.TempDir()
	if err := os.Link(c.Home+"/operator.key", elsewhere.Home+"/operator.key"); err != nil {
		t.Fatal(err)
	}
	elsewhere.Refused("the cluster lives in project", "apply", "--yes")
	elsewhere.Refused("the cluster lives in project", "destroy", "--yes")

	c.Edit("count: 2", "count: 3")
	c.Refused("pass --yes", "apply")
	c.Write("cluster.yaml", spec)
	if diff := cmp.Diff(before, footprint(t, c, control)+stored(t, c)); diff != "" {
		t.Error(diff)
	}
}

func drift(t *testing.T, c *harness.Cluster) {
	const state = "sha256sum /etc/kubernetes/kubelet.yaml /etc/kubernetes/pki/kube-proxy-client.pem; systemctl is-active kube-proxy; nft -s list table inet atoll; ip route show 10.128.0.0/13"
	const untouched = "systemctl show -p InvocationID containerd atoll-mesh"
	want, before := c.SSH(worker1, state), c.SSH(worker1, untouched)
	c.SSH(worker1, `echo 'maxPods: 1' >> /etc/kubernetes/kubelet.yaml; rm /etc/kubernetes/pki/kube-proxy-client.pem
		systemctl stop kube-proxy; nft add rule inet atoll input accept; ip route del 10.128.0.0/13`)
	c.Eventually("the agent to repair "+worker1, func() error {
		if diff := cmp.Diff(want, strings.TrimSpace(c.Run("machine", "ssh", worker1, "--", state).Stdout)); diff != "" {
			return fmt.Errorf("still %s", diff)
		}
		return c.Run("plan", "--exit-code").Err()
	})
	if after := c.SSH(worker1, untouched); after != before {
		t.Errorf("units were restarted for nothing: %s, then %s", before, after)
	}
}

func driftOfTheAgent(t *testing.T, c *harness.Cluster) {
	c.SSH(worker1, "systemctl stop atoll-agent; rm $(readlink /opt/cni/bin/portmap)")
	c.Kubectl("-n", "kube-system", "delete", "service", "kube-dns")
	if r := c.Run("plan", "--exit-code"); r.Code != 2 {
		t.Errorf("plan: %s", r)
	}
	if got, want := c.Apply().Titles(), []string{"update addon dns", "update software " + worker1}; !slices.Equal(got, want) {
		t.Errorf("the plan was %q, want %q", got, want)
	}
	c.SSH(worker1, "systemctl is-active atoll-agent && test -x /opt/cni/bin/portmap")
}

func failingUnit(t *testing.T, c *harness.Cluster) {
	c.SSH(worker2, `mkdir -p /run/systemd/system/kube-proxy.service.d
		printf '[Service]\nExecStart=\nExecStart=/usr/local/bin/kube-proxy --no-such-flag\n' > /run/systemd/system/kube-proxy.service.d/break.conf
		systemctl daemon-reload; systemctl restart kube-proxy`)
	c.Eventually("the unit to count as failing", func() error {
		if r := c.Run("status"); !strings.Contains(r.Stdout, "keeps failing") || !strings.Contains(r.Stdout, "not healthy") {
			return fmt.Errorf("status: %s", r)
		}
		return nil
	})
	c.Refused("unknown flag: --no-such-flag", "apply", "--yes")
	c.SSH(worker2, "rm -r /run/systemd/system/kube-proxy.service.d; systemctl daemon-reload")
	c.Atoll("apply", "--yes")
}

func marks(t *testing.T, c *harness.Cluster) {
	const shown = `jsonpath={.metadata.labels}{.spec.taints[*].key} {.spec.providerID}`
	before := footprint(t, c, worker1)
	c.Kubectl("label", "node", worker1, "theirs=kept")
	c.Edit("count: 2", "count: 2\n    labels: {tier: web}\n    taints: [batch=true:PreferNoSchedule]")
	for _, step := range c.Apply().Steps {
		if step.Action != "update" || step.Disruption != "none" {
			t.Errorf("not in place: %+v", step)
		}
	}
	wantText(t, c.Kubectl("get", "node", worker1, "-o", shown), `"tier":"web"`, "}batch local://", `"atoll/pool":"workers"`,
		`"topology.kubernetes.io/zone":"a"`, `"topology.kubernetes.io/region":"here"`, `"node.kubernetes.io/instance-type":"unlimited"`)

	c.Edit("\n    labels: {tier: web}\n    taints: [batch=true:PreferNoSchedule]", "")
	c.Apply()
	if got := c.Kubectl("get", "node", worker1, "-o", shown); strings.Contains(got, "tier") || strings.Contains(got, "batch") || !strings.Contains(got, "theirs") {
		t.Errorf("the Node has %s", got)
	}
	wantText(t, c.Kubectl("get", "node", control, "-o", shown), "}node-role.kubernetes.io/control-plane ")
	if diff := cmp.Diff(before, footprint(t, c, worker1)); diff != "" {
		t.Error(diff)
	}
}

func addWorker(t *testing.T, c *harness.Cluster) {
	before := footprint(t, c, control, worker1, worker2)
	c.Edit("count: 2", "count: 3")
	// As on another operator's host, the loaded image must come from the cluster itself.
	archive, err := os.ReadFile(harness.Repo("bin/workload.tar"))
	if err != nil {
		t.Fatal(err)
	}
	if cached, _ := artifact.Open(cacheDir(), "").Blob(fmt.Sprintf("%x", sha256.Sum256(archive))); os.Remove(cached.Path) != nil {
		t.Fatal("the image is not in the cache")
	}
	// A second checkout shares no lock file with the first.
	checkout := c.In(t)
	checkout.Dir = t.TempDir()
	checkout.Write("cluster.identity.age", c.Read("cluster.identity.age"))
	checkout.Write("cluster.yaml", c.Read("cluster.yaml"))
	contended := false
	r := c.Follow(func(line string, atoll *os.Process) {
		if contended || !strings.Contains(line, "waiting for SSH") {
			return
		}
		contended = atoll.Signal(syscall.SIGSTOP) == nil
		defer func() { _ = atoll.Signal(syscall.SIGCONT) }()
		c.Refused(fmt.Sprint("process ", atoll.Pid), "apply", "--yes")
		checkout.Refused(fmt.Sprint("process ", atoll.Pid), "apply", "--yes")
		checkout.Refused("locked by", "destroy", "--yes")
	}, "apply", "--yes")
	if r.Code != 0 || !contended {
		t.Fatalf("apply: %s", r)
	}
	wantReady(t, c, 4)
	c.StartPod("third", "demo-workers-3")
	wantText(t, c.Get("third", "http://left:8080/"), "Hello from left")
	if diff := cmp.Diff(before, footprint(t, c, control, worker1, worker2)); diff != "" {
		t.Errorf("adding a machine updated the others: %s", diff)
	}
}

func hostRestart(t *testing.T, c *harness.Cluster) {
	before := c.Machines()
	if err := isolate.RestartHost(t.Context(), c.Home); err != nil {
		t.Fatal(err)
	}
	if harness.JSON[harness.Status](c, "status").Healthy {
		t.Error("a stopped cluster is healthy")
	}
	c.Apply()
	if diff := cmp.Diff(before, c.Machines()); diff != "" {
		t.Error(diff)
	}
	wantText(t, c.Get("left", "http://right:8080/"), "Hello from right")
}
