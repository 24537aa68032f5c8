package autoscale

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/atoll-project/atoll/internal/pick"
)

// Pool is one that may grow.
type Pool struct {
	Name string
	// Room is how many more machines it may have.
	Room int
	// Template returns the Node that its nth further machine would be. Its size may be unknown.
	Template func(n int) *corev1.Node
	// Sample names a Node whose daemons a new one would run too, if there is one.
	Sample string
	// Tried holds the pods that it has been grown for in vain.
	Tried map[types.UID]bool
}

// Growth is what one pool is to get, and for which pods.
type Growth struct {
	Machines int
	Pods     []*corev1.Pod
}

// Unschedulable reports whether the scheduler has given up on a pod.
func Unschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && pod.Status.NominatedNodeName == "" && !staysWithNode(pod) &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable
		})
}

// Grow packs the unschedulable pods, largest first, onto new machines of the first pools that suit them.
func Grow(pools []Pool, nodes []*corev1.Node, pods []*corev1.Pod) map[string]Growth {
	all, waiting := binsOf(nodes, pods), pick.Where(pods, Unschedulable)
	slices.SortStableFunc(waiting, func(a, b *corev1.Pod) int {
		first, second := needs(a), needs(b)
		return cmp.Or(second.Cpu().Cmp(*first.Cpu()), second.Memory().Cmp(*first.Memory()))
	})
	growth, added := map[string]Growth{}, map[string][]*bin{}
	place := func(pod *corev1.Pod, pool Pool, b *bin) bool {
		if pool.Tried[pod.UID] || !b.takes(pod, all) {
			return false
		}
		if !slices.Contains(all, b) {
			all, added[pool.Name] = append(all, b), append(added[pool.Name], b)
		}
		// What fits beside the first pod on a machine of unknown size is a guess, so it does not count as tried.
		if _, sized := b.node.Status.Allocatable[corev1.ResourceCPU]; sized || len(growth[pool.Name].Pods) == 0 {
			growth[pool.Name] = Growth{Pods: append(growth[pool.Name].Pods, pod)}
		}
		b.pods, growth[pool.Name] = append(b.pods, pod), Growth{len(added[pool.Name]), growth[pool.Name].Pods}
		return true
	}
	for _, pod := range waiting {
		placed := slices.ContainsFunc(pools, func(pool Pool) bool {
			return slices.ContainsFunc(added[pool.Name], func(b *bin) bool { return place(pod, pool, b) })
		})
		for _, pool := range pools {
			if n := len(added[pool.Name]); !placed && n < pool.Room {
				daemons := pick.Where(pods, func(p *corev1.Pod) bool {
					return staysWithNode(p) && pool.Sample != "" && p.Spec.NodeName == pool.Sample
				})
				placed = place(pod, pool, &bin{pool.Template(n), daemons})
			}
		}
	}
	return growth
}
