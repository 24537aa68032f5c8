//go:build linux

// Package harness runs the built atoll program as a user would, for the
// end-to-end tests and the benchmarks.
package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/internal/providertest/isolate"
	"github.com/atoll-project/atoll/internal/wait"
)

// Repo is the path of a file in the repository.
func Repo(path string) string {
	root, _ := os.Getwd()
	for ; root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, "go.mod")); err == nil {
			break
		}
	}
	return filepath.Join(root, path)
}

// Example is the smallest spec: cluster demo, with one control plane and two workers.
func Example() string {
	text, _ := os.ReadFile(Repo("examples/local.yaml"))
	return string(text)
}

// Prepare builds the programs and fetches what the specs need. It is all that uses the network.
func Prepare(ctx context.Context, specs ...string) error {
	run := func(argv ...string) error {
		if out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, out)
		}
		return nil
	}
	if err := run("make", "-C", Repo("."), "build", "workload", "kubectl"); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "atoll-fetch")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, text := range specs {
		file := filepath.Join(dir, "cluster.yaml")
		if err := errors.Join(os.WriteFile(file, []byte(text), 0o600), run(Repo("bin/atoll"), "fetch", "-f", file)); err != nil {
			return err
		}
	}
	return nil
}

// Cluster is a directory with a spec, and an Atoll home.
type Cluster struct {
	t         testing.TB
	Dir, Home string
	// Env is added to the environment of every command.
	Env []string
}

// New writes a spec. When the test ends, the cluster is destroyed and the host checked for leftovers.
func New(t testing.TB, spec string) *Cluster {
	c := &Cluster{t: t, Home: t.TempDir()}
	t.Cleanup(c.CheckNothingLeft)
	return c.Neighbour(spec)
}

// Neighbour is another cluster in the same home. Unless its spec speaks of the controller it has none, so that only the test's commands act.
func (c *Cluster) Neighbour(spec string) *Cluster {
	n := &Cluster{t: c.t, Dir: c.t.TempDir(), Home: c.Home}
	if !strings.Contains(spec, "\ncontroller:") {
		spec = strings.Replace(spec, "\nkind: Cluster\n", "\nkind: Cluster\ncontroller: {enabled: false}\n", 1)
	}
	n.Write("cluster.yaml", spec)
	c.t.Cleanup(func() {
		if _, err := os.Stat(filepath.Join(n.Dir, "cluster.identity.age")); err != nil {
			return
		}
		if r := n.Run("destroy", "--yes"); r.Code != 0 {
			c.t.Errorf("destroy: %s", r)
		}
	})
	return n
}

// In returns the cluster for use in a subtest.
func (c *Cluster) In(t testing.TB) *Cluster {
	sub := *c
	sub.t = t
	return &sub
}

// ctx outlives the test's own context, which has ended by the time of its clean-up.
func (c *Cluster) ctx() context.Context { return context.WithoutCancel(c.t.Context()) }

// CheckNothingLeft fails the test if the home's cloud still has anything on the host.
func (c *Cluster) CheckNothingLeft() {
	c.t.Helper()
	if left, err := isolate.Leftovers(c.ctx(), c.Home); err != nil || len(left) > 0 {
		c.t.Errorf("left on the host: %q, %v", left, err)
	}
}

// Read returns a file of the cluster's directory.
func (c *Cluster) Read(name string) string {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(c.Dir, name))
	if err != nil {
		c.t.Fatal(err)
	}
	return string(text)
}

// Write puts a file in the cluster's directory.
func (c *Cluster) Write(name, text string) {
	c.t.Helper()
	if err := os.WriteFile(filepath.Join(c.Dir, name), []byte(text), 0o600); err != nil {
		c.t.Fatal(err)
	}
}

// Edit replaces the first occurrence of a text in the spec.
func (c *Cluster) Edit(old, text string) {
	c.t.Helper()
	spec := c.Read("cluster.yaml")
	if !strings.Contains(spec, old) {
		c.t.Fatalf("the spec has no %q:\n%s", old, spec)
	}
	c.Write("cluster.yaml", strings.Replace(spec, old, text, 1))
}

// Eventually waits until a check passes.
func (c *Cluster) Eventually(what string, check func() error) {
	c.t.Helper()
	if err := wait.For(c.ctx(), what, 3*time.Minute, func(context.Context) error { return check() }); err != nil {
		c.t.Fatal(err)
	}
}

// JSON runs an atoll command with -o json, and decodes its result.
func JSON[T any](c *Cluster, args ...string) T {
	c.t.Helper()
	var result T
	out := c.Atoll(append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(out), &result); err != nil {
		c.t.Fatalf("atoll %v: %v:\n%s", args, err, out)
	}
	return result
}
