//go:build linux

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/atoll-project/atoll/e2e/harness"
)

func TestDestroyOfAHalfBuiltCluster(t *testing.T) {
	for _, point := range []string{"network here: creating", "creating machine", "starting containerd"} {
		t.Run(point, func(t *testing.T) {
			c := harness.New(t, harness.Example())
			c.SignalAt(point, syscall.SIGKILL, "apply", "--yes")
			c.Atoll("destroy", "--yes")
			c.CheckNothingLeft()
			if files, _ := os.ReadDir(c.Dir); len(files) != 2 || !strings.HasPrefix(files[0].Name(), "cluster.destroyed-") {
				t.Errorf("want the spec and the identity set aside, have %v", files)
			}
		})
	}
}

func TestPlanWritesNothing(t *testing.T) {
	c := harness.New(t, harness.Example())
	if r := c.Run("plan", "--exit-code"); r.Code != 2 {
		t.Errorf("plan: %s", r)
	}
	beside, _ := os.ReadDir(c.Dir)
	if home, _ := os.ReadDir(c.Home); len(home) > 0 || len(beside) > 1 {
		t.Errorf("plan wrote %v and %v", home, beside)
	}
}

func TestNamesakesSideBySide(t *testing.T) {
	first := harness.New(t, harness.Example())
	first.Atoll("apply", "--yes", "--only", "infrastructure")
	first.Atoll("plan", "--exit-code", "--only", "infrastructure")
	first.Refused("has not been set up yet", "machine", "ssh", control, "--", "true")
	before := first.Machines()

	second := first.Neighbour(strings.Replace(harness.Example(), "count: 2", "count: 0", 1))
	second.Refused("--new", "apply", "--yes")
	second.Atoll("apply", "--yes", "--new")
	wantReady(t, second, 1)
	second.SignalAt("deleting machine", syscall.SIGKILL, "destroy", "--yes")
	second.Atoll("destroy", "--yes")

	// The tags alone are enough to go on with.
	if err := os.Remove(first.Dir + "/cluster.record.json"); err != nil {
		t.Fatal(err)
	}
	first.Atoll("apply", "--yes", "--only", "infrastructure")
	for i, m := range first.Machines() {
		if m != before[i] || m.State != "created" {
			t.Errorf("%+v became %+v", before[i], m)
		}
	}
}
