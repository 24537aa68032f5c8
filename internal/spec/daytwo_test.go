package spec_test

import (
	"slices"
	"testing"
	"time"
)

func withKubernetes(fields string) string { return edit("1.34.3", "1.34.3\n  "+fields) }

func withTarget(target string) string { return base + "backups: {targets: {t: " + target + "}}\n" }

func dayTwo() string {
	return withKubernetes(`flags: {apiserver: {v: 2, audit-log-path: [a, 1.10]}}
  api: {names: [api.shop.example, 192.0.2.1]}
  certificateLifetime: 1m`) + `    renamedFrom: old
    disk: {size: 1Ti}
    rollout: {surge: 0, unavailable: 2, drainTimeout: 1d2h90s, onDrainTimeout: force}
backups:
  targets:
    near: {directory: {path: backups}}
    far: {s3: {url: "https://objects.example", bucket: shop-etcd, accessKey: {env: KEY}, secretKey: {file: s3.key}}}
`
}

func TestDayTwoFieldsAreRead(t *testing.T) {
	c := mustParse(t, dayTwo())
	if got, want := c.Kubernetes.Flags.APIServer.Arguments(), []string{"--audit-log-path=a", "--audit-log-path=1.10", "--v=2"}; !slices.Equal(got, want) {
		t.Errorf("the flags are %q, want %q", got, want)
	}
	if pool := c.Pools["workers"]; pool.Disk.Size.Count != 1024 || pool.Rollout.DrainTimeout.Duration != 26*time.Hour+90*time.Second || pool.Rollout.Surge != 0 {
		t.Errorf("the pool is %+v", pool)
	}
}

func TestDayTwoRefusals(t *testing.T) {
	const s3 = `{s3: {url: "https://objects.example", bucket: abc, secretKey: {env: B}, accessKey: `
	runRefusals(t,
		refused("no room to roll", base+"    rollout: {surge: 0}\n", "17:22: pools.workers.rollout.surge|both 0"),
		refused("control plane surge", edit("count: 1", "count: 1\n    rollout: {surge: 2}"), "14:22: pools.control.rollout.surge|always adds one"),
		refused("surge needs slots", base+"    rollout: {surge: 3}\nnetwork: {mesh: 10.0.0.0/29}\n", "18:17: network.mesh|4 more during a rollout"),
		refused("no unit", base+"    rollout: {drainTimeout: 600}\n", "17:29: pools.workers.rollout.drainTimeout|with a unit"),
		refused("decimal size", base+"    disk: {size: 50G}\n", "17:18: pools.workers.disk.size|Gi or Ti"),
		refused("renamed from a pool that stays", base+"    renamedFrom: control\n", "17:18: pools.workers.renamedFrom|still in the spec"),
		refused("dashes", withKubernetes("flags: {kubelet: {--v: 2}}"), "6:21: kubernetes.flags.kubelet.--v|without the leading dashes"),
		refused("Atoll's flag", withKubernetes("flags: {etcd: {data-dir: /x}}"), "6:18: kubernetes.flags.etcd.data-dir|belongs to Atoll"),
		refused("a URL as a name", withKubernetes(`api: {names: ["https://a"]}`), "6:17: kubernetes.api.names[0]|no scheme"),
		refused("no kind of target", withTarget("{}"), "17:24: backups.targets.t|exactly one"),
		refused("a secret in place", withTarget(s3+"hunter2}}"), "17:107: backups.targets.t.s3.accessKey|{env: S3_KEY}"),
		refused("a schedule", base+"backups: {every: 15m}\n", "17:18: backups.every|add a target with s3"),
	)
}
