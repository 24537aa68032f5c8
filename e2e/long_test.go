//go:build linux && long

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/e2e/harness"
)

func specOn(version string) string { return strings.Replace(harness.Example(), "1.34.3", version, 1) }

func longSpecs() []string {
	return []string{specOn("1.32.3") + "    image: debian-13\n", specOn("1.33.4")}
}

func threeControlPlanes(spec string) string {
	return strings.Replace(spec, "count: 1", "count: 3\n    zones: [a, b, c]", 1)
}

func wantVersion(t *testing.T, c *harness.Cluster, version string) {
	t.Helper()
	for _, m := range c.Machines() {
		if m.Version != version {
			t.Errorf("%s runs %s", m.Name, m.Version)
		}
	}
	wantText(t, c.Kubectl("get", "--raw=/version"), `"v`+version)
}

func TestUpgradeAndReplacementUnderLoad(t *testing.T) {
	c := harness.New(t, threeControlPlanes(specOn("1.33.4")))
	c.Apply()
	c.Deploy()
	before := c.Machines()
	underLoad(t, c, func() {
		c.Edit("1.33.4", "1.34.3")
		c.Apply()
		wantVersion(t, c, "1.34.3")
		c.Edit("count: 3", "count: 3\n    size: large")
		c.Edit("count: 2", "count: 2\n    disk: {size: 8Gi}")
		c.Apply()
	})
	wantReady(t, c, 5)
	wantMembers(t, c, 3)
	for _, m := range c.Machines() {
		if slices.ContainsFunc(before, func(old harness.Machine) bool { return old.ID == m.ID || old.Name == m.Name }) {
			t.Errorf("%s was not replaced", m.Name)
		}
	}
	wantText(t, c.Kubectl("get", "nodes", "-l", "atoll/pool=control", "-o", `jsonpath={..labels}`), `zone":"a"`, `zone":"b"`, `zone":"c"`)
	if backups := harness.JSON[[]struct{ ID string }](c, "backup", "list"); len(backups) != 1 {
		t.Errorf("the upgrade took the backups %v", backups)
	}
	c.Edit("1.34.3", "1.33.4")
	c.Refused("downgrade", "apply", "--yes")
}

func TestTwoHopsRebootAndForgetOnDebian13(t *testing.T) {
	c := harness.New(t, strings.Replace(specOn("1.32.3"), "count: 2", "count: 1\n    image: debian-13", 1))
	c.Apply()
	c.Login()
	remember(c, "first")
	c.Edit("1.32.3", "1.34")
	var moves []string
	for _, step := range c.Apply().Steps {
		if step.Kind == "software" {
			moves = append(moves, step.Name+" "+step.Changes[0].To)
		}
	}
	if want := []string{control + " 1.33.4", worker1 + " 1.33.4", control + " 1.34.3", worker1 + " 1.34.3"}; !slices.Equal(moves, want) {
		t.Errorf("the plan moves %q, want %q", moves, want)
	}
	wantVersion(t, c, "1.34.3")
	wantData(t, c, "first")

	const bootID = "cat /proc/sys/kernel/random/boot_id"
	for _, name := range []string{worker1, control} {
		before := c.SSH(name, bootID)
		wantText(t, c.Atoll("machine", "reboot", name, "--yes"), "it is drained")
		if c.SSH(name, bootID) == before {
			t.Errorf("%s did not reboot", name)
		}
		wantReady(t, c, 2)
	}

	cutOff(c, worker1)
	c.Atoll("machine", "forget", worker1, "--yes")
	if wantReady(t, c, 2); !slices.Equal(c.Names("worker"), []string{worker2}) {
		t.Errorf("%s was not replaced", worker1)
	}
}

func TestAControlPlaneInTrouble(t *testing.T) {
	c := harness.New(t, strings.Replace(threeControlPlanes(harness.Example()), "count: 2", "count: 0", 1))
	c.Apply()
	c.Login()
	remember(c, "first")
	inTurn(t, c, []part{
		{"a bad flag halts after the first machine", func(t *testing.T, c *harness.Cluster) {
			before := footprint(t, c, "demo-control-2", "demo-control-3")
			c.Edit("version: 1.34.3", "version: 1.34.3\n  flags: {apiserver: {no-such-flag: true}}")
			c.Refused("unknown flag", "apply", "--yes")
			wantData(t, c, "first")
			c.Edit("\n  flags: {apiserver: {no-such-flag: true}}", "")
			c.Apply()
			if footprint(t, c, "demo-control-2", "demo-control-3") != before {
				t.Error("the other machines were touched")
			}
		}},
		{"a machine that has died is replaced", func(t *testing.T, c *harness.Cluster) {
			c.Refused("answers", "machine", "forget", "demo-control-2", "--yes")
			cutOff(c, "demo-control-2")
			c.Eventually("the machine to count as dead", func() error {
				if r := c.Run("plan"); !strings.Contains(r.Stdout, "answers neither") {
					return fmt.Errorf("plan: %s", r)
				}
				return nil
			})
			c.Apply()
			wantMembers(t, c, 3)
			wantReady(t, c, 3)
		}},
		{"a lost quorum is recovered from the survivor", func(t *testing.T, c *harness.Cluster) {
			remember(c, "second")
			names := c.Names("control-plane")
			c.Refused("has its quorum", "recover", "--from-machine", names[2], "--yes")
			c.DeleteServers(names[0])
			cutOff(c, names[1])
			wantText(t, c.Atoll("plan"), "atoll recover --from-machine "+names[2])
			c.Atoll("recover", "--from-machine", names[2], "--yes")
			wantMembers(t, c, 3)
			wantData(t, c, "first second")
		}},
		{"a restore keeps all three machines", func(t *testing.T, c *harness.Cluster) {
			names := c.Names("control-plane")
			c.Atoll("backup", "create")
			remember(c, "third")
			c.Atoll("backup", "restore", "latest", "--yes")
			wantData(t, c, "first second")
			if wantMembers(t, c, 3); !slices.Equal(c.Names("control-plane"), names) {
				t.Errorf("the machines were %q", names)
			}
		}},
	})
}

// cutOff leaves a machine running with no network.
func cutOff(c *harness.Cluster, name string) {
	c.SSH(name, `systemd-run --on-active=1 --timer-property=AccuracySec=10ms nft 'table inet cut { chain in { type filter hook input priority -500; iifname != "lo" meta l4proto tcp reject with tcp reset; iifname != "lo" drop; }; }'`)
	c.Eventually(name+" to be cut off", func() error {
		if c.Run("machine", "ssh", name, "--", "true").Code == 0 {
			return fmt.Errorf("%s still answers", name)
		}
		return nil
	})
}

func TestExpiredCertificatesAreRenewedWithTheAPIDown(t *testing.T) {
	c := harness.New(t, strings.Replace(specOn("1.34.3\n  certificateLifetime: 1m"), "count: 2", "count: 1", 1))
	c.Atoll("apply", "--yes")
	c.Login()
	remember(c, "first")
	for _, state := range []string{"; to renew them", "has expired"} {
		c.Eventually("status to say "+state, func() error {
			if r := c.Run("status"); !strings.Contains(r.Stdout, state) {
				return fmt.Errorf("status: %s", r)
			}
			return nil
		})
	}
	c.Eventually("the API's certificate to expire", func() error {
		if r := c.TryKubectl("get", "nodes"); !strings.Contains(r.Stderr, "expired") {
			return fmt.Errorf("kubectl: %s", r)
		}
		return nil
	})
	c.Edit("certificateLifetime: 1m", "certificateLifetime: 30d")
	c.Apply()
	wantReady(t, c, 2)
	wantData(t, c, "first")
	wantText(t, c.Atoll("status"), "in 29d")
}
