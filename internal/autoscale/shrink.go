package autoscale

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/atoll-project/atoll/internal/pick"
)

// These have the meaning that they have for the Kubernetes Cluster Autoscaler.
const (
	safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	keepNode    = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// Underused lists those of the candidates that each could go: less than half of it is asked for, and its pods fit on the other Nodes.
func Underused(candidates []string, nodes []*corev1.Node, pods []*corev1.Pod, budgets []policyv1.PodDisruptionBudget) []string {
	return pick.Where(candidates, func(name string) bool {
		all := binsOf(nodes, pods)
		i := slices.IndexFunc(all, func(b *bin) bool { return b.node.Name == name })
		if i < 0 || all[i].node.Annotations[keepNode] == "true" {
			return false
		}
		has, moving := all[i].node.Status.Allocatable, pick.Where(all[i].pods, func(pod *corev1.Pod) bool { return !staysWithNode(pod) })
		if used := needs(moving...); 2*used.Cpu().MilliValue() >= has.Cpu().MilliValue() || 2*used.Memory().Value() >= has.Memory().Value() {
			return false
		}
		all = slices.Delete(all, i, i+1)
		for _, pod := range moving {
			home := pick.First(all, func(b *bin) bool { return b.takes(pod, all) })
			if home == nil || !mayMove(pod, budgets) {
				return false
			}
			(*home).pods = append((*home).pods, pod)
		}
		return true
	})
}

// mayMove is false for a pod that nothing would make again, or that would lose data on its Node.
func mayMove(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) bool {
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && budget.Namespace == pod.Namespace && budget.Status.DisruptionsAllowed < 1 && selector.Matches(labels.Set(pod.Labels)) {
			return false
		}
	}
	if said, given := pod.Annotations[safeToEvict]; given {
		return said == "true"
	}
	return metav1.GetControllerOf(pod) != nil && !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil || v.PersistentVolumeClaim != nil || v.Ephemeral != nil || (v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory)
	})
}
