// Package autoscale decides which pools pods need more machines of, and which machines they can do without. It is pure.
package autoscale

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	requests "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// bin is a Node, real or to come, with the pods that are put on it.
type bin struct {
	node *corev1.Node
	pods []*corev1.Pod
}

func needs(pods ...*corev1.Pod) corev1.ResourceList {
	total := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(len(pods)), resource.DecimalSI)}
	for _, pod := range pods {
		for name, amount := range requests.PodRequests(pod, requests.PodResourcesOptions{}) {
			amount.Add(total[name])
			total[name] = amount
		}
	}
	return total
}

// takes reports whether the scheduler would put a pod there. all is every bin, for the rules between pods.
func (b *bin) takes(pod *corev1.Pod, all []*bin) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(b.node) // A rule that cannot be read matches nothing.
	_, barred := scheduling.FindMatchingUntoleratedTaint(b.node.Spec.Taints, pod.Spec.Tolerations, func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule
	})
	return matches && !barred && !b.node.Spec.Unschedulable && b.hasRoom(pod) && b.hasPorts(pod) && b.suitsNeighbours(pod, all)
}

// hasRoom takes a Node of unknown size to hold anything, but no more than ordinary resources.
func (b *bin) hasRoom(pod *corev1.Pod) bool {
	has, total := b.node.Status.Allocatable, needs(append(slices.Clip(b.pods), pod)...)
	for name, own := range needs(pod) {
		limit, known := has[name]
		ordinary := name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourcePods || name == corev1.ResourceEphemeralStorage
		if !own.IsZero() && (known || !ordinary) && limit.Cmp(total[name]) < 0 {
			return false
		}
	}
	return true
}

func hostPorts(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				ports = append(ports, corev1.ContainerPort{HostPort: port.HostPort, Protocol: port.Protocol})
			}
		}
	}
	return ports
}

func (b *bin) hasPorts(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(hostPorts(pod), func(port corev1.ContainerPort) bool {
		return slices.ContainsFunc(b.pods, func(other *corev1.Pod) bool { return slices.Contains(hostPorts(other), port) })
	})
}

func selects(term corev1.PodAffinityTerm, owner, other *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	inScope := term.NamespaceSelector != nil || slices.Contains(term.Namespaces, other.Namespace) || (len(term.Namespaces) == 0 && owner.Namespace == other.Namespace)
	return err == nil && inScope && selector.Matches(labels.Set(other.Labels))
}

func affinities(pod *corev1.Pod) (attracting, repelling []corev1.PodAffinityTerm) {
	if rules := pod.Spec.Affinity; rules != nil && rules.PodAffinity != nil {
		attracting = rules.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if rules := pod.Spec.Affinity; rules != nil && rules.PodAntiAffinity != nil {
		repelling = rules.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return attracting, repelling
}

func (b *bin) near(other *bin, key string) bool {
	value, labelled := b.node.Labels[key]
	return labelled && other.node.Labels[key] == value
}

func (b *bin) suitsNeighbours(pod *corev1.Pod, all []*bin) bool {
	attracting, repelling := affinities(pod)
	met, exists := make([]bool, len(attracting)), make([]bool, len(attracting))
	for _, place := range all {
		for _, other := range place.pods {
			_, repelled := affinities(other)
			if slices.ContainsFunc(repelling, func(t corev1.PodAffinityTerm) bool { return b.near(place, t.TopologyKey) && selects(t, pod, other) }) ||
				slices.ContainsFunc(repelled, func(t corev1.PodAffinityTerm) bool { return b.near(place, t.TopologyKey) && selects(t, other, pod) }) {
				return false
			}
			for i, term := range attracting {
				found := selects(term, pod, other)
				exists[i], met[i] = exists[i] || found, met[i] || (found && b.near(place, term.TopologyKey))
			}
		}
	}
	for i, term := range attracting {
		// The first of a set of pods that attract each other may go anywhere.
		if !met[i] && (exists[i] || !selects(term, pod, pod)) {
			return false
		}
	}
	return true
}

func binsOf(nodes []*corev1.Node, pods []*corev1.Pod) (bins []*bin) {
	byName := map[string]*bin{}
	for _, node := range nodes {
		byName[node.Name] = &bin{node: node}
		bins = append(bins, byName[node.Name])
	}
	for _, pod := range pods {
		if b := byName[pod.Spec.NodeName]; b != nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			b.pods = append(b.pods, pod)
		}
	}
	return bins
}

// staysWithNode is true of the pods that every Node has, and that no drain moves.
func staysWithNode(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}
