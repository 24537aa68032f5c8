//go:build linux

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/atoll-project/atoll/e2e/harness"
)

// TestDayTwo changes one cluster in every way but an upgrade, and checks that its data stays.
func TestDayTwo(t *testing.T) {
	c := harness.New(t, harness.Example()+"    rollout: {drainTimeout: 15s}\nbackups: {targets: {near: {directory: {path: backups}}}}\n")
	c.Apply()
	c.Deploy()
	remember(c, "first")
	inTurn(t, c, []part{
		{"a disruption budget holds a scale-down", scaleDown},
		{"a pool is renamed in place", rename},
		{"a deleted worker is replaced", repairWorker},
		{"a bad flag is reverted", badFlag},
		{"the API gets another name", apiName},
		{"the control plane grows and shrinks", growAndShrink},
		{"a backup is restored on the live cluster", restoreLive},
		{"a backup is restored with no control plane", restoreFromNothing},
	})
}

func remember(c *harness.Cluster, name string) {
	c.Kubectl("create", "secret", "generic", name, "--from-literal=key=value")
}

// wantData checks for exactly these Secrets, which also shows that they can still be decrypted.
func wantData(t *testing.T, c *harness.Cluster, names string) {
	t.Helper()
	c.Login()
	if got := c.Kubectl("get", "secrets", "-o", "jsonpath={.items[*].metadata.name}"); got != names {
		t.Errorf("the cluster has the Secrets %q, want %q", got, names)
	}
}

func wantMembers(t *testing.T, c *harness.Cluster, count int) {
	t.Helper()
	var members []string
	for _, member := range harness.JSON[harness.Status](c, "status").Etcd.Members {
		members = append(members, member.Name)
	}
	if machines := c.Names("control-plane"); len(members) != count || !slices.Equal(members, machines) {
		t.Errorf("etcd has %q and the control plane %q, want %d of each", members, machines, count)
	}
}

func scaleDown(t *testing.T, c *harness.Cluster) {
	c.StartPod("stubborn", worker2)
	c.Kubectl("create", "poddisruptionbudget", "never", "--selector=run=stubborn", "--min-available=1")
	c.Edit("count: 2", "count: 1")
	c.Refused("pod default/stubborn is held by the disruption budget never", "apply", "--yes")
	wantText(t, c.Kubectl("get", "node", worker2), "SchedulingDisabled")

	c.Edit("count: 1\n    rollout", "count: 2\n    rollout")
	c.Apply()
	wantReady(t, c, 3)
	wantText(t, c.Kubectl("get", "pod", "stubborn"), "Running")

	c.Edit("count: 2\n    rollout: {", "count: 1\n    rollout: {onDrainTimeout: force, ")
	c.Apply()
	wantReady(t, c, 2)
	c.Edit("onDrainTimeout: force, drainTimeout: 15s", "drainTimeout: 3m")
}

func rename(t *testing.T, c *harness.Cluster) {
	before := footprint(t, c, worker1)
	c.Edit("workers:", "apps:\n    renamedFrom: workers")
	c.Apply()
	wantText(t, c.Kubectl("get", "nodes", "-l", "atoll/pool=apps"), worker1)
	if footprint(t, c, worker1) != before {
		t.Error("the machine was touched")
	}
}

func repairWorker(t *testing.T, c *harness.Cluster) {
	c.DeleteServers(worker1)
	wantText(t, strings.Join(c.Apply().Titles(), "\n"), "delete node "+worker1, "create machine demo-apps-1")
	wantReady(t, c, 2)
}

func badFlag(t *testing.T, c *harness.Cluster) {
	c.Edit("version: 1.34.3", "version: 1.34.3\n  flags: {apiserver: {no-such-flag: true}}")
	c.Refused("unknown flag: --no-such-flag", "apply", "--yes")
	c.Edit("no-such-flag: true", `audit-log-maxage: 30, external-hostname: "a b; $c %d"`)
	c.Apply()
	wantText(t, c.SSH(control, `tr '\0' '\n' < /proc/$(systemctl show -p MainPID --value kube-apiserver)/cmdline`), "\n--audit-log-maxage=30\n--external-hostname=a b; $c %d")
}

func apiName(t *testing.T, c *harness.Cluster) {
	ready := []string{"get", "--raw=/readyz", "--tls-server-name=api.shop.example"}
	if c.TryKubectl(ready...).Code == 0 {
		t.Error("the certificate has the name already")
	}
	c.Edit("version: 1.34.3", "version: 1.34.3\n  api: {names: [api.shop.example]}")
	c.Apply()
	c.Kubectl(ready...)
}

func growAndShrink(t *testing.T, c *harness.Cluster) {
	c.Edit("role: control-plane\n    count: 1", "role: control-plane\n    count: 3")
	c.SignalAt("demo-control-2: created etcd", syscall.SIGKILL, "apply", "--yes")
	c.Apply()
	wantMembers(t, c, 3)
	remember(c, "second")

	// The first machine is not special: it is the one to go.
	c.Edit("count: 3", "count: 1")
	c.SignalAt("deleting etcd", syscall.SIGKILL, "apply", "--yes")
	c.Atoll("apply", "--yes")
	c.Atoll("machine", "replace", control, "--yes")
	wantMembers(t, c, 1)
	wantReady(t, c, 2)
	wantData(t, c, "first second")
}

func restoreLive(t *testing.T, c *harness.Cluster) {
	c.Atoll("backup", "create")
	id := harness.JSON[[]struct{ ID string }](c, "backup", "list")[0].ID
	wantText(t, c.Atoll("status"), id)
	remember(c, "third")
	c.Edit("count: 1\n    rollout", "count: 2\n    rollout")
	c.Apply()
	c.Refused("there is no backup", "backup", "restore", "20200101T000000.000Z", "--yes")
	c.SignalAt("restoring etcd's data", syscall.SIGKILL, "backup", "restore", id, "--yes")
	c.Atoll("apply", "--yes")
	wantData(t, c, "first second")
	// The worker that joined after the backup is back too.
	wantReady(t, c, 3)
}

func restoreFromNothing(t *testing.T, c *harness.Cluster) {
	remember(c, "third")
	c.Atoll("backup", "create")
	workers := c.Names("worker")
	c.DeleteServers(c.Names("control-plane")...)
	c.Refused("run atoll backup restore latest", "apply", "--yes")
	if servers, err := c.Servers(); err != nil || len(servers) != len(workers) {
		t.Fatalf("apply changed the servers: %v, %v", servers, err)
	}
	c.Atoll("backup", "restore", "latest", "--yes")
	c.Atoll("plan", "--exit-code")
	wantData(t, c, "first second third")
	wantReady(t, c, 3)
	if got := c.Names("worker"); !slices.Equal(got, workers) {
		t.Errorf("the workers were %q and are %q", workers, got)
	}
	c.StartPod("after", workers[0])
	wantText(t, c.Get("after", "http://hello/"), "Hello from hello-")
}
