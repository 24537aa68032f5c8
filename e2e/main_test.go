//go:build linux

// Package e2e tests the built programs on real local machines, in a network namespace with no route out.
package e2e

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/backup/seaweed"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
)

const (
	control = "demo-control-1"
	worker1 = "demo-workers-1"
	worker2 = "demo-workers-2"
)

func TestMain(m *testing.M) {
	os.Exit(isolate.Main(m, func(ctx context.Context) error {
		if err := harness.Prepare(ctx, append(longSpecs(), harness.Example(), minimalSpec)...); err != nil {
			return err
		}
		return errors.Join(recordRepository(ctx), seaweed.Install(ctx))
	}))
}

// part is one stage in the life of a cluster that several share.
type part struct {
	name string
	test func(*testing.T, *harness.Cluster)
}

// inTurn stops at the first failure, since each part builds on those before it.
func inTurn(t *testing.T, c *harness.Cluster, parts []part) {
	for _, part := range parts {
		if !t.Run(part.name, func(t *testing.T) { part.test(t, c.In(t)) }) {
			return
		}
	}
}

func wantText(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%s", want, got)
		}
	}
}

// wantReady checks that Atoll and Kubernetes agree on exactly this many Ready machines.
func wantReady(t *testing.T, c *harness.Cluster, count int) {
	t.Helper()
	machines := c.Machines()
	c.Login()
	nodes := c.Kubectl("get", "nodes", "--no-headers")
	if len(machines) != count || strings.Count(nodes, "\n") != count || strings.Count(nodes, " Ready ") != count {
		t.Fatalf("want %d Ready machines, have %+v and\n%s", count, machines, nodes)
	}
	for _, m := range machines {
		wantText(t, nodes, m.Name+" ")
	}
	if !harness.JSON[harness.Status](c, "status").Healthy {
		t.Errorf("the cluster is not healthy:\n%s", c.Atoll("status"))
	}
}
