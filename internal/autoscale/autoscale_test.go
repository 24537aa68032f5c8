package autoscale

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func node(name, pool string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool, corev1.LabelHostname: name}}}
	n.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("8Gi")}
	if pool == "tainted" {
		n.Spec.Taints = []corev1.Taint{{Key: "batch", Effect: corev1.TaintEffectNoSchedule}}
	}
	return n
}

// pod is unschedulable if it has no node.
func pod(on, cpu string) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "a"}, OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}}}
	p.Spec.NodeName, p.Spec.Containers = on, []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}}}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	return p
}

func TestGrowthForThreePods(t *testing.T) {
	apart := &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
		{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "a"}}},
	}}}
	for name, c := range map[string]struct {
		cpu  string
		edit func(*corev1.Pod)
		// want is for the pools tainted, small and large.
		want [3]int
	}{
		"that share a machine":       {"1", func(*corev1.Pod) {}, [3]int{0, 1, 0}},
		"past the first pool's room": {"3", func(*corev1.Pod) {}, [3]int{0, 1, 2}},
		"that fit nowhere":           {"5", func(*corev1.Pod) {}, [3]int{}},
		"that tolerate a taint":      {"2", func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Key: "batch"}} }, [3]int{2, 0, 0}},
		"with a selector":            {"1", func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"pool": "large"} }, [3]int{0, 0, 1}},
		"that repel each other":      {"1", func(p *corev1.Pod) { p.Spec.Affinity = apart }, [3]int{0, 1, 2}},
		"with one host port":         {"1", func(p *corev1.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }, [3]int{0, 1, 2}},
		"that need a GPU":            {"1", func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests["gpu"] = resource.MustParse("1") }, [3]int{}},
		"that were tried":            {"1", func(p *corev1.Pod) { p.UID = "tried" }, [3]int{}},
		"not yet seen by scheduling": {"1", func(p *corev1.Pod) { p.Status.Conditions = nil }, [3]int{}},
	} {
		var pools []Pool
		var pods []*corev1.Pod
		for i, pool := range []string{"tainted", "small", "large"} {
			pools = append(pools, Pool{Name: pool, Room: []int{9, 1, 9}[i], Tried: map[types.UID]bool{"tried": true}, Template: func(n int) *corev1.Node { return node(fmt.Sprint(pool, n), pool) }})
			pods = append(pods, pod("", c.cpu))
			c.edit(pods[i])
		}
		growth := Grow(pools, nil, pods)
		if got := [3]int{growth["tainted"].Machines, growth["small"].Machines, growth["large"].Machines}; got != c.want {
			t.Errorf("%s: the pools grow by %v, want %v", name, got, c.want)
		}
	}
}

func TestWhichNodeCanGo(t *testing.T) {
	spent := []policyv1.PodDisruptionBudget{{Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}}}
	withData := func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	for name, c := range map[string]struct {
		own, other string
		edit       func(*corev1.Pod)
		budgets    []policyv1.PodDisruptionBudget
		goes       bool
	}{
		"a small pod":                  {own: "1", other: "1", goes: true},
		"a pod of half its size":       {own: "2", other: "1"},
		"a pod with no room elsewhere": {own: "1", other: "3500m"},
		"a spent budget":               {own: "1", other: "1", budgets: spent},
		"a bare pod":                   {own: "1", other: "1", edit: func(p *corev1.Pod) { p.OwnerReferences = nil }},
		"local data":                   {own: "1", other: "1", edit: withData},
		"data that may go":             {own: "1", other: "1", goes: true, edit: func(p *corev1.Pod) { withData(p); p.Annotations = map[string]string{safeToEvict: "true"} }},
		"a large daemon":               {own: "3", other: "4", goes: true, edit: func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "DaemonSet" }},
	} {
		own := pod("a", c.own)
		if c.edit != nil {
			c.edit(own)
		}
		if got := Underused([]string{"a"}, []*corev1.Node{node("a", "p"), node("b", "p")}, []*corev1.Pod{own, pod("b", c.other)}, c.budgets); slices.Contains(got, "a") != c.goes {
			t.Errorf("with %s, the underused are %v", name, got)
		}
	}
}
