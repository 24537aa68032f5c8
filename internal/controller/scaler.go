package controller

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/atoll-project/atoll/internal/autoscale"
	"github.com/atoll-project/atoll/internal/kube"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	// restockAfter is how long a pool is passed over once its cloud has failed to give it a machine.
	restockAfter = 10 * time.Minute
	// scheduleWithin is how long the scheduler gets to use new machines.
	scheduleWithin = 10 * time.Second
	// Pods are listed this often while some wait, and otherwise seldom.
	podsSoon, podsSeldom = 3 * time.Second, time.Minute
)

// workload is a list of all pods. It is not watched, since that would cost memory in proportion to the cluster.
type workload struct {
	at      time.Time
	pods    []*corev1.Pod
	budgets []policyv1.PodDisruptionBudget
}

// scaler keeps the counts of the autoscaled pools.
type scaler struct {
	counts map[string]int
	spare  []string
	// changed is when a pool was last seen growing or shrinking. An older list of pods says nothing.
	changed   time.Time
	exhausted map[string]time.Time
	tried     map[string]map[types.UID]bool
	underused map[string]time.Time
}

// restart goes on from the record.
func (s *scaler) restart(recorded spec.Overlay) {
	if s.counts, s.spare = maps.Collect(maps.All(recorded.Counts)), recorded.Spare; s.tried == nil {
		s.tried, s.exhausted = map[string]map[types.UID]bool{}, map[string]time.Time{}
	}
}

func (s *scaler) exhaust(pool string, now time.Time) {
	s.exhausted[pool] = now
	delete(s.tried, pool)
}

func (l *leader) listPods(ctx context.Context) {
	for listed := (time.Time{}); after(ctx, time.Second); {
		applied := l.shared.view().spec
		if applied == nil || !slices.ContainsFunc(slices.Collect(maps.Values(applied.Pools)), func(p spec.Pool) bool { return p.Max > 0 }) {
			continue
		}
		waiting := slices.ContainsFunc(l.pending.All(), autoscale.Unschedulable)
		if age := time.Since(listed); age < podsSoon || (!waiting && age < min(podsSeldom, applied.Controller.ShrinkAfter.Duration/4)) {
			continue
		}
		listed = time.Now()
		pods, podsErr := l.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{ResourceVersion: "0", FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
		budgets, err := l.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		if podsErr != nil || err != nil {
			continue
		}
		load := &workload{at: listed, budgets: budgets.Items}
		for i := range pods.Items {
			load.pods = append(load.pods, &pods.Items[i])
		}
		l.shared.workload.Store(load)
	}
}

// members lists the machines of a pool that are to stay and whose cloud has given them a server, and reports whether any is on its way in or out.
func members(w *world.World, pool string, spare []string) (names []string, changing bool) {
	for name, entry := range w.Record.Value.Machines {
		if entry.Pool != pool {
			continue
		}
		server, exists := w.Server(name)
		changing = changing || entry.Stage != world.InService
		if entry.Stage != world.Leaving && !slices.Contains(spare, name) && (entry.Enrolled() || (exists && server.State != world.ServerFailed)) {
			names = append(names, name)
		} else if exists && server.State == world.ServerFailed {
			changing = true
		}
	}
	slices.SortFunc(names, world.CompareNames)
	return names, changing
}

func (l *leader) scale(cluster *spec.Cluster, nodes []*corev1.Node) {
	s, now := &l.scaler, time.Now()
	s.spare = pick.Where(s.spare, func(name string) bool { _, listed := l.w.Entry(name); return listed })
	maps.DeleteFunc(s.counts, func(pool string, _ int) bool { return cluster.Pools[pool].Max == 0 })
	l.keepUndrainable()
	var pools []autoscale.Pool
	var candidates []string
	for _, name := range slices.Sorted(maps.Keys(cluster.Pools)) {
		pool := cluster.Pools[name]
		if pool.Max == 0 {
			continue
		}
		have, changing := members(l.w, name, s.spare)
		if l.hasFailedServer(name) {
			s.exhaust(name, now)
		}
		out := now.Sub(s.exhausted[name]) < restockAfter
		// A pool that has only now got a range keeps its machines.
		if _, known := s.counts[name]; !known || out {
			s.counts[name] = len(have)
		}
		if s.counts[name] = min(max(s.counts[name], pool.Count), pool.Max); (changing || len(have) != s.counts[name]) && !out {
			s.changed = now
		}
		if !out {
			pools = append(pools, autoscale.Pool{Name: name, Room: pool.Max - s.counts[name], Template: template(cluster, l.w, name, nodes), Sample: cmp.Or(have...), Tried: s.tried[name]})
		}
		if s.counts[name] > pool.Count {
			candidates = append(candidates, have...)
		}
	}
	load := l.shared.workload.Swap(nil)
	if load == nil || load.at.Before(s.changed.Add(scheduleWithin)) || len(s.spare) > 0 || len(l.triage.silence) > 0 {
		return
	}
	nodes = pick.Where(nodes, func(n *corev1.Node) bool { return kube.Readiness(n) == corev1.ConditionTrue })
	if !l.grow(pools, nodes, load) {
		l.shrink(cluster, autoscale.Underused(candidates, nodes, load.pods, load.budgets))
	}
}

func (l *leader) hasFailedServer(pool string) bool {
	for name, entry := range l.w.Record.Value.Machines {
		if server, _ := l.w.Server(name); entry.Pool == pool && server.State == world.ServerFailed && !entry.Enrolled() {
			return true
		}
	}
	return false
}

func (l *leader) grow(pools []autoscale.Pool, nodes []*corev1.Node, load *workload) bool {
	s := &l.scaler
	for _, tried := range s.tried {
		maps.DeleteFunc(tried, func(uid types.UID, _ bool) bool {
			return !slices.ContainsFunc(load.pods, func(p *corev1.Pod) bool { return p.UID == uid && p.Spec.NodeName == "" })
		})
	}
	growth := autoscale.Grow(pools, nodes, load.pods)
	for pool, more := range growth {
		if s.counts[pool] += more.Machines; s.tried[pool] == nil {
			s.tried[pool] = map[types.UID]bool{}
		}
		l.Log.Info("a pool grows", "pool", pool, "count", s.counts[pool], "pods", len(more.Pods))
		for _, pod := range more.Pods {
			s.tried[pool][pod.UID] = true
			l.events.Eventf(pod, corev1.EventTypeNormal, "PoolGrows", "pool %s grows to %s for it", pool, spec.Counted(s.counts[pool], "machine"))
		}
	}
	return len(growth) > 0
}

// shrink lets one machine go at a time, since the pods of two may count on the same room.
func (l *leader) shrink(cluster *spec.Cluster, underused []string) {
	s, since := &l.scaler, map[string]time.Time{}
	for _, name := range slices.Backward(underused) {
		if since[name] = cmp.Or(s.underused[name], time.Now()); len(s.spare) == 0 && time.Since(since[name]) >= cluster.Controller.ShrinkAfter.Duration {
			entry, _ := l.w.Entry(name)
			s.spare, s.counts[entry.Pool] = []string{name}, s.counts[entry.Pool]-1
			l.Log.Info("a pool shrinks", "pool", entry.Pool, "count", s.counts[entry.Pool], "machine", name)
		}
	}
	s.underused = since
}

// keepUndrainable calls a machine's removal off once its drain has failed.
func (l *leader) keepUndrainable() {
	s := &l.scaler
	s.spare = pick.Where(s.spare, func(name string) bool {
		drain := plan.Header{Action: plan.Update, Kind: plan.KindNode, Name: name}.Title() + " drain"
		failed := slices.ContainsFunc(slices.Collect(maps.Keys(l.w.Failed)), func(key string) bool { return strings.HasPrefix(key, drain) })
		if entry, _ := l.w.Entry(name); failed {
			s.counts[entry.Pool]++
			delete(s.underused, name)
		}
		return !failed
	})
}
