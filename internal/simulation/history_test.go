package simulation

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// history is data, so that a failure can be shrunk and printed.
type history struct {
	// Addresses says how the cloud's floating addresses move.
	Addresses              string
	Seed                   uint64
	ControlPlanes, Workers int
	Namesake               bool
	// Balancer is the number of the one that the cluster starts with, or negative.
	Balancer int
	First    faults
	Events   []event
	Destroy  faults
}

// event is something that happens, and then perhaps a command with its faults.
type event struct {
	Kind    string
	N       int
	Command string
	Faults  faults
}

type blow int

const (
	cutOff blow = iota
	deleted
	stopped
	hostRestart
)

func faultsOf(t *rapid.T) (f faults) {
	// Rapid favours small numbers, and a fault is as likely late in a run as early.
	position := func(label string) int {
		return 1 + rapid.IntRange(0, 7).Draw(t, label)*8 + rapid.IntRange(0, 7).Draw(t, label)
	}
	for _, kind := range rapid.SliceOfN(rapid.SampledFrom([]string{"crash", "lose", "reads", "blow"}), 0, 2).Draw(t, "faults") {
		switch kind {
		case "crash":
			f.CrashAt, f.Crash = position("crash at"), timing(rapid.IntRange(0, 2).Draw(t, "timing"))
		case "lose":
			f.LoseAt, f.Late = position("lose at"), rapid.Bool().Draw(t, "late")
		case "reads":
			f.FailedReads = rapid.SampledFrom([]int{3, 10, 30}).Draw(t, "failed reads")
		default:
			f.BlowAt, f.Victim, f.Blow = position("blow at"), rapid.IntRange(0, 9).Draw(t, "victim"), blow(rapid.IntRange(0, 2).Draw(t, "blow"))
		}
	}
	return f
}

func histories() *rapid.Generator[history] {
	events := rapid.Custom(func(t *rapid.T) event {
		return event{
			Kind: rapid.SampledFrom([]string{
				"workers", "control planes", "blow", "size", "control size", "version", "flag", "second site", "rollout", "zones", "labels", "rename",
				"budget", "stock", "months pass", "orphan member", "foreign node", "delete node", "nothing",
				"balancer", "balancer", "no balancer", "edge", "name", "address", "endpoint", "hosts",
			}).Draw(t, "kind"),
			N:       rapid.IntRange(0, 39).Draw(t, "n"),
			Command: rapid.SampledFrom([]string{"apply", "apply", "apply", "none", "replace", "reboot", "backup", "restore", "infrastructure"}).Draw(t, "command"),
			Faults:  faultsOf(t),
		}
	})
	return rapid.Custom(func(t *rapid.T) history {
		return history{
			Seed:          rapid.Uint64().Draw(t, "seed"),
			ControlPlanes: rapid.SampledFrom([]int{1, 3, 3, 5}).Draw(t, "control planes"),
			Workers:       rapid.IntRange(0, 3).Draw(t, "workers"),
			Namesake:      rapid.Bool().Draw(t, "namesake"),
			Balancer:      rapid.IntRange(-8, 15).Draw(t, "balancer"),
			First:         faultsOf(t),
			Events:        rapid.SliceOfN(events, 0, 5).Draw(t, "events"),
			Destroy:       faultsOf(t),
			Addresses:     rapid.SampledFrom([]string{"elected", "routed", "translated"}).Draw(t, "addresses"),
		}
	})
}

const firstSpec = `
apiVersion: atoll/v1
kind: Cluster
name: sim
kubernetes: {version: 1.32.3}
providers: {a: {local: {}}, b: {local: {mtu: 1400}}, rack: {static: {}}}
dns: {sim.example: {rfc2136: {server: 192.0.2.53, keyName: key, secret: {env: KEY}}}}
pools:
  control: {provider: a, role: control-plane, count: 1, zones: [x, y, z]}
  web: {provider: a, count: 1, zones: [x, y], rollout: {drainTimeout: 1m}}
`

// edit changes a copy, because a request that is still on its way may hold the old spec.
func (r *reality) edit(change func(*spec.Cluster)) {
	next := &spec.Cluster{}
	if data, err := json.Marshal(r.spec); err != nil || json.Unmarshal(data, next) != nil {
		r.violate("the spec does not survive JSON: %v", err)
	}
	change(next)
	// An edit that validate would refuse, such as a balancer on an empty pool, is not made.
	if data, _ := json.Marshal(next); len(next.Balancers) > 0 || next.Kubernetes.API.Balancer != "" {
		if _, err := spec.Parse("edited.json", data); err != nil {
			return
		}
	}
	r.spec = next
}

func (r *reality) editPool(name string, change func(*spec.Pool)) {
	r.edit(func(c *spec.Cluster) {
		if _, exists := c.Pools[name]; !exists {
			name = "apps"
		}
		pool := c.Pools[name]
		change(&pool)
		c.Pools[name] = pool
	})
}

func pick[T any](n int, choices ...T) T { return choices[n%len(choices)] }

func (r *reality) happen(e event) {
	r.Lock()
	defer r.Unlock()
	r.advance()
	r.log("== %s %d", e.Kind, e.N)
	db := r.live()
	switch e.Kind {
	case "workers":
		r.editPool("web", func(p *spec.Pool) { p.Count = e.N % 5 })
	case "control planes":
		r.editPool("control", func(p *spec.Pool) { p.Count = pick(e.N, 1, 3, 1, 3, 5) })
	case "size":
		r.editPool("web", func(p *spec.Pool) { p.Size = pick(e.N, "small", "unlimited", "large") })
	case "control size":
		r.editPool("control", func(p *spec.Pool) { p.Size = pick(e.N, "large", "unlimited") })
	case "zones":
		r.editPool("web", func(p *spec.Pool) { p.Zones = pick(e.N, []string{"x"}, []string{"x", "y"}, []string{"y", "z"}) })
	case "labels":
		r.editPool("web", func(p *spec.Pool) { p.Labels = map[string]string{"n": fmt.Sprint(e.N)} })
	case "rollout":
		r.editPool("web", func(p *spec.Pool) {
			p.Size, p.Rollout.Surge, p.Rollout.Unavailable = "medium", pick(e.N, 0, 2, 1, 0), pick(e.N, 1, 0, 1, 2)
			p.Rollout.OnDrainTimeout = pick(e.N/4, "hold", spec.ForceDrain)
		})
	case "blow":
		r.strike(blow(e.N%4), e.N/4)
	case "budget":
		r.budgetBlocks = !r.budgetBlocks
	case "stock":
		r.outOfStock = !r.outOfStock
	case "orphan member":
		if db != nil && r.born() && !slices.ContainsFunc(db.members, func(m world.EtcdMember) bool { return m.Learner }) {
			db.members = append(db.members, world.EtcdMember{ID: uint64(r.next()), Name: "stray", PeerURL: fmt.Sprint("https://stray-", r.serial), Learner: len(db.members) < 3})
		}
	case "foreign node":
		if db != nil {
			db.nodes[foreignNode] = node{}
		}
	case "delete node":
		if own := r.own(); db != nil && len(own) > 0 {
			delete(db.nodes, pick(e.N, own...).name())
		}
	default:
		r.edit(func(c *spec.Cluster) {
			editCluster(c, e)
			editTraffic(c, e)
		})
	}
}

func editCluster(c *spec.Cluster, e event) {
	switch e.Kind {
	case "version":
		known := spec.KnownVersions()
		if next := pick(e.N, known[1], known[2], spec.Version{Major: 1, Minor: c.Kubernetes.Version.Minor, Patch: e.N}); next.Minor >= c.Kubernetes.Version.Minor {
			c.Kubernetes.Version = next
		}
	case "flag":
		good := spec.FlagSet{"v": {fmt.Sprint(e.N)}}
		c.Kubernetes.Flags = pick(e.N, spec.Flags{APIServer: spec.FlagSet{badFlag: {"true"}}}, spec.Flags{Kubelet: good}, spec.Flags{Etcd: good}, spec.Flags{})
	case "second site":
		if _, exists := c.Pools["far"]; exists {
			delete(c.Pools, "far")
		} else {
			c.Pools["far"] = spec.Pool{Provider: "b", Role: spec.Worker, Count: 1 + e.N%2, Size: "small", Image: "debian-12", Zones: []string{"x"}, Rollout: spec.DefaultRollout()}
		}
	case "rename":
		if pool, exists := c.Pools["web"]; exists {
			delete(c.Pools, "web")
			pool.RenamedFrom = "web"
			c.Pools["apps"] = pool
		}
	}
}

func (r *reality) strike(kind blow, victim int) {
	own := r.own()
	if len(own) == 0 {
		return
	}
	r.lastBlow, r.wounded = time.Now(), true
	if kind != hostRestart {
		own = []*server{pick(victim, own...)}
	}
	for _, s := range own {
		r.log("blow %d to %s", kind, s.name())
		switch s.loseVote(); {
		case kind == cutOff || (s.SSH.IsValid() && kind != deleted):
			s.cutOff = true
		case kind == deleted:
			r.remove(s)
		case s.State != world.ServerFailed:
			s.State = world.ServerStopped
		}
	}
}
