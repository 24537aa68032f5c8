//go:build linux

package harness

import (
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// The JSON results are declared again here, so that a renamed field fails a test.

// Machine is an entry of "machine list".
type Machine struct{ Name, Pool, Role, Provider, ID, State, Address, MeshAddress, Version string }

// Step is a step of "plan".
type Step struct {
	Action, Kind, Name, Reason, Disruption string
	Destructive                            bool
	Changes                                []struct{ Path, From, To string }
}

// Plan is the result of "plan" and "apply".
type Plan struct {
	Steps    []Step
	Held     []struct{ Kind, Name, Reason string }
	Warnings []string
}

// Status is the result of "status".
type Status struct {
	Healthy   bool
	Etcd      struct{ Members []struct{ Name string } }
	Addresses map[string]struct {
		IP     netip.Addr
		Holder string
	}
	Balancers  map[string]struct{ Addresses []netip.Addr }
	Controller Controller
}

// Controller is a part of Status.
type Controller struct {
	Leader, Commit string
	LastPass       time.Time
	Paused         bool
	Problems       []string
}

// Titles lists a plan's distinct steps, sorted, each as in "create machine demo-control-1".
func (p Plan) Titles() []string {
	var titles []string
	for _, s := range p.Steps {
		titles = append(titles, strings.Join([]string{s.Action, s.Kind, s.Name}, " "))
	}
	slices.Sort(titles)
	return slices.Compact(titles)
}

// Machines lists the cluster's machines.
func (c *Cluster) Machines() []Machine {
	c.t.Helper()
	return JSON[[]Machine](c, "machine", "list")
}

// Apply applies the spec, and checks that it did what the plan said and left nothing to do.
func (c *Cluster) Apply() Plan {
	c.t.Helper()
	planned, r := JSON[Plan](c, "plan"), c.Run("apply", "--yes", "-o", "json")
	var done Plan
	if err := errors.Join(r.Err(), json.Unmarshal([]byte(r.Stdout), &done)); err != nil {
		c.t.Fatalf("apply: %v", err)
	}
	if !slices.Equal(done.Titles(), planned.Titles()) {
		c.t.Errorf("the plan said\n%s\nbut apply did\n%s\n%s", strings.Join(planned.Titles(), "\n"), strings.Join(done.Titles(), "\n"), r.Stderr)
	}
	c.Atoll("plan", "--exit-code")
	return planned
}

// Deploy starts the sample workload: two replicas behind the Service hello, with a disruption budget.
func (c *Cluster) Deploy() {
	c.t.Helper()
	c.Atoll("image", "load", Repo("bin/workload.tar"))
	c.Login()
	c.Kubectl("apply", "-f", Repo("e2e/workload/hello.yaml"))
	c.Kubectl("rollout", "status", "deployment/hello", "--timeout=3m")
}

// StartPod runs the sample workload as a bare pod on one node, with a Service of the same name.
func (c *Cluster) StartPod(name, node string) {
	c.t.Helper()
	// The service account appears a moment after its namespace.
	c.Eventually("the default service account", func() error { return c.TryKubectl("get", "serviceaccount", "default").Err() })
	c.Kubectl("run", name, "--image=atoll.invalid/workload:1", "--expose", "--port=8080",
		`--overrides={"spec": {"nodeName": "`+node+`", "terminationGracePeriodSeconds": 1}}`, "--", "serve")
	c.Kubectl("wait", "--for=condition=Ready", "--timeout=3m", "pod/"+name)
}

// Get fetches a URL from inside a pod, once Services have reached the pod's node.
func (c *Cluster) Get(pod, url string) (body string) {
	c.t.Helper()
	c.Eventually(url+" to answer in "+pod, func() error {
		r := c.TryKubectl("exec", pod, "--", "/workload", "get", url)
		body = r.Stdout
		return r.Err()
	})
	return body
}
