package simulation

import (
	"context"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.checks": "600", "rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	// A history makes much garbage, keeps almost nothing, and does one thing at a time.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(500)
	os.Exit(m.Run())
}

// tally shows that the histories reach what they are meant to.
type tally struct {
	steps                          map[string]int
	histories, converged, compared int
}

func (t *tally) add(steps []plan.Header) {
	for _, step := range steps {
		t.steps[string(step.Action)+" "+string(step.Kind)]++
	}
}

func TestHistories(t *testing.T) {
	first, err := spec.Parse("first.yaml", []byte(firstSpec))
	if err != nil {
		t.Fatal(err)
	}
	counts := &tally{steps: map[string]int{}}
	rapid.Check(t, func(t *rapid.T) {
		h := histories().Draw(t, "history")
		rapid.SyncTest(t, func(t *rapid.T) { play(t, h, first, counts) })
	})
	t.Logf("%d histories, of which %d kept their data and converged; %d plans compared with their runs; steps: %v", counts.histories, counts.converged, counts.compared, counts.steps)
	for _, step := range []string{"create etcd", "update etcd", "delete etcd", "delete machine", "update machine", "delete node", "create backup", "update pool",
		"update traffic", "delete balancer", "delete address", "delete dns", "update endpoint", "update address"} {
		if counts.histories >= 500 && counts.steps[step] == 0 {
			t.Errorf("no history had the step %q", step)
		}
	}
}

// TestACrashAtEveryWrite kills one command at each of its writes in turn: before it, after it, and with it in flight.
func TestACrashAtEveryWrite(t *testing.T) {
	first, err := spec.Parse("first.yaml", []byte(firstSpec))
	if err != nil {
		t.Fatal(err)
	}
	for name, events := range map[string][]event{
		"create":  nil,
		"replace": {{Kind: "size"}, {Kind: "control size", Command: "apply"}},
		"upgrade": {{Kind: "version", N: 1, Command: "apply"}},
		"balance": {{Kind: "balancer"}, {Kind: "endpoint", Command: "apply"}, {Kind: "balancer", N: 21, Command: "apply"}},
		"restore": {{Command: "backup"}, {Kind: "blow", N: int(deleted), Command: "restore"}},
	} {
		t.Run(name, func(t *testing.T) {
			for at, crashed := 1, true; crashed; at++ {
				for _, crash := range []timing{before, after, inFlight} {
					h := history{ControlPlanes: 1, Workers: 1, Balancer: -1, Events: slices.Clone(events)}
					f := &h.First
					if len(events) > 0 {
						f = &h.Events[len(events)-1].Faults
					}
					*f = faults{CrashAt: at, Crash: crash}
					synctest.Test(t, func(t *testing.T) {
						crashed = play(t, h, first, &tally{steps: map[string]int{}}) > 0
					})
				}
				if !crashed && at < 10 {
					t.Fatalf("the command has only %d writes", at)
				}
			}
		})
	}
}

type reporter interface {
	Fatalf(format string, args ...any)
}

func play(t reporter, h history, first *spec.Cluster, counts *tally) (crashes int) {
	o := &operator{reality: &reality{seed: h.Seed, spec: first, asked: map[string]bool{}, condemned: map[string]bool{}}, well: true, tally: counts}
	o.names, o.cached = world.Zone{foreignName: {Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.25")}}}, map[netip.Addr]time.Time{}
	defer o.late.Wait()
	check := func() {
		o.Lock()
		defer o.Unlock()
		if len(o.violations) > 0 {
			var trace strings.Builder
			for _, line := range o.trace {
				trace.WriteString(line() + "\n")
			}
			t.Fatalf("%s\n%s", trace.String(), o.violations[0])
		}
	}
	counts.histories++
	o.editPool("control", func(p *spec.Pool) { p.Count = h.ControlPlanes })
	o.editPool("web", func(p *spec.Pool) { p.Count = h.Workers })
	switch h.Addresses {
	case "routed":
		o.edit(routeAddresses)
	case "translated":
		o.edit(translateAddresses)
	}
	if h.Balancer >= 0 {
		o.happen(event{Kind: "balancer", N: h.Balancer})
		o.happen(event{Kind: "endpoint", N: int(h.Seed % 3)})
	}
	if h.Namesake {
		o.addNamesake()
	}
	if h.Seed%8 == 1 {
		o.command(event{Command: "infrastructure"})
	}
	o.command(event{Command: "apply", Faults: h.First})
	for _, e := range h.Events {
		check()
		o.happen(e)
		if e.Kind == "months pass" {
			_ = pause(context.Background(), time.Duration(pick(e.N, 250, 400))*24*time.Hour)
		}
		if slices.Contains([]string{"blow", "months pass", "delete node"}, e.Kind) {
			o.well = false
			_ = pause(context.Background(), time.Duration(e.N%2)*time.Minute)
		}
		o.command(e)
	}
	check()

	o.late.Wait()
	o.budgetBlocks, o.outOfStock = false, false
	o.edit(func(c *spec.Cluster) { c.Kubernetes.Flags.APIServer = nil })
	if slices.Contains(o.spec.NamesIn(zoneName), foreignName) {
		o.happen(event{Kind: "name"})
	}
	if o.settle() {
		counts.converged++
		o.checkConverged()
	}
	check()

	_ = o.run("destroy", h.Destroy, plan.Goal{Destroy: true}, nil)
	if o.late.Wait(); o.hostIsDown() && o.identity != nil {
		o.repairHosts()
	}
	if err := o.run("destroy", faults{}, plan.Goal{Destroy: true}, nil); err != nil {
		o.violate("destroy: %v", err)
	}
	if foreign := len(o.servers); len(o.own()) > 0 || o.identity != nil || o.localRecord != nil || len(o.networks) != foreign/2 || (foreign == 2) != h.Namesake {
		o.violate("destroy left %d servers and the networks %v", len(o.servers), o.networks)
	}
	if len(o.addresses)+len(o.balancers) > 0 || len(o.names) != 1 {
		o.violate("destroy left %+v", o.entrances)
	}
	check()
	return o.crashes
}

// checkConverged judges by reality, and then asks Atoll.
func (o *operator) checkConverged() {
	o.advanced = time.Time{}
	o.advance()
	db, own, wanted, nodes := o.live(), o.own(), 0, 0
	for _, pool := range o.spec.Pools {
		if wanted += pool.Count; pool.Role.IsNode() {
			nodes += pool.Count
		}
	}
	if db == nil || len(own) != wanted || len(db.members) != o.spec.ControlPlaneCount() {
		o.violate("there are %d servers for %d machines, and etcd is %+v", len(own), wanted, db)
		return
	}
	for _, s := range own {
		name, pool, _ := o.poolOf(s)
		n := db.nodes[s.name()].seen()
		if !s.isNode() && o.wanted(s) && s.runs("atoll-mesh") && len(s.roster.Peers) == wanted {
			continue
		}
		if !o.wanted(s) || !s.runs("kubelet") || !s.trusted() || s.doc.version != o.spec.Kubernetes.Version || (s.controlPlane() && !o.servesAPI(s)) ||
			!n.Ready || n.Cordon != world.Uncordoned || n.Marks.Labels["atoll/pool"] != name || n.Marks.Labels["n"] != pool.Labels["n"] || len(s.roster.Peers) != wanted {
			o.violate("%s is not as specified: %+v with the Node %+v", s.name(), s.Server, n)
		}
	}
	if delete(db.nodes, foreignNode); len(db.nodes) != nodes {
		o.violate("there are %d Nodes for %d machines", len(db.nodes), nodes)
	}
	o.checkEntrances()
	before := o.writes
	if err := o.run("apply again", faults{}, plan.Goal{}, func(goal *plan.Goal, w *world.World) error {
		if p, err := plan.Predict(goal, w, time.Now()); err != nil || !p.Empty() {
			return fmt.Errorf("the plan is %+v: %w", p, err)
		}
		return nil
	}); err != nil || o.writes != before {
		o.violate("a second apply made %d writes: %v", o.writes-before, err)
	}
}
