package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/atoll-project/atoll/internal/world"
)

// ownedAnnotation lists the labels and taints that Atoll has set on a Node, so
// that it removes its own and leaves everybody else's.
const ownedAnnotation = "atoll/owned"

// UninitializedTaint is what a kubelet registers with if it leaves its addresses to others.
const UninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

type owned struct {
	Format int      `json:"format"`
	Labels []string `json:"labels"`
	// Taints are each key:Effect.
	Taints []string `json:"taints"`
}

func ownedOn(node *corev1.Node) owned {
	var o owned
	// With a damaged list Atoll owns nothing, and sets its marks afresh.
	_ = json.Unmarshal([]byte(node.Annotations[ownedAnnotation]), &o)
	return o
}

func taintID(taint corev1.Taint) string { return taint.Key + ":" + string(taint.Effect) }

func (o owned) hasTaint(taint corev1.Taint) bool {
	return taint.Key == world.JoiningTaint || taint.Key == UninitializedTaint || slices.Contains(o.Taints, taintID(taint))
}

func (c *client) nodes(ctx context.Context) (map[string]world.Node, error) {
	list, err := c.typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	nodes := make(map[string]world.Node, len(list.Items))
	for i := range list.Items {
		nodes[list.Items[i].Name] = describe(&list.Items[i])
	}
	return nodes, nil
}

func describe(node *corev1.Node) world.Node {
	seen := world.Node{
		Problem: "the kubelet has not reported yet",
		Version: strings.TrimPrefix(node.Status.NodeInfo.KubeletVersion, "v"),
		Cordon:  cordonOf(node),
		Own:     metav1.HasAnnotation(node.ObjectMeta, ownedAnnotation) || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == world.JoiningTaint }),
		BootID:  node.Status.NodeInfo.BootID,
		Marks:   world.Marks{Labels: map[string]string{}, PodCIDR: node.Spec.PodCIDR},
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			seen.Problem, seen.Silent = condition.Message, condition.Status == corev1.ConditionUnknown
			if seen.Ready = condition.Status == corev1.ConditionTrue; seen.Ready {
				seen.Problem = ""
			}
		}
	}
	for _, address := range node.Status.Addresses {
		switch ip, _ := netip.ParseAddr(address.Address); address.Type {
		case corev1.NodeInternalIP:
			seen.Marks.InternalIP = ip
		case corev1.NodeExternalIP:
			seen.Marks.ExternalIP = ip
		}
	}
	own := ownedOn(node)
	for _, key := range own.Labels {
		if value, set := node.Labels[key]; set {
			seen.Marks.Labels[key] = value
		}
	}
	for _, taint := range node.Spec.Taints {
		if own.hasTaint(taint) {
			seen.Marks.Taints = append(seen.Marks.Taints, world.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)})
		}
	}
	return seen
}

// Addresses lists a Node's as its status has them.
func Addresses(hostname string, internal, external netip.Addr) (addresses []corev1.NodeAddress) {
	if internal.IsValid() {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: internal.String()})
	}
	if external.IsValid() {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: external.String()})
	}
	return append(addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: hostname})
}

// Mark gives a Node its addresses, and then its labels, taints and pod range in one write.
func (a *API) Mark(ctx context.Context, via []world.Server, name string, marks world.Marks) (world.Node, error) {
	if err := a.write(ctx, via, "set the Node's addresses", func(ctx context.Context, c *client) error {
		addresses, _ := json.Marshal(Addresses(name, marks.InternalIP, marks.ExternalIP)) // Plain data always marshals.
		_, err := c.typed.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"status": {"addresses": %s}}`, addresses), metav1.PatchOptions{FieldManager: fieldManager}, "status")
		return err
	}); err != nil {
		return world.Node{}, err
	}
	return a.updateNode(ctx, via, name, func(node *corev1.Node) { setMarks(node, marks) })
}

func (a *API) updateNode(ctx context.Context, via []world.Server, name string, edit func(*corev1.Node)) (world.Node, error) {
	var node *corev1.Node
	if err := a.write(ctx, via, "update the Node", func(ctx context.Context, c *client) (err error) {
		if node, err = c.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		edit(node)
		node, err = c.typed.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{FieldManager: fieldManager})
		return err
	}); err != nil {
		return world.Node{}, err
	}
	return describe(node), nil
}

func setMarks(node *corev1.Node, marks world.Marks) {
	before, now := ownedOn(node), owned{Format: 1, Labels: slices.Sorted(maps.Keys(marks.Labels))}
	for _, key := range before.Labels {
		delete(node.Labels, key)
	}
	for key, value := range marks.Labels {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
	var wanted []corev1.Taint
	for _, t := range marks.Taints {
		wanted = append(wanted, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
		now.Taints = append(now.Taints, taintID(wanted[len(wanted)-1]))
	}
	others := slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return before.hasTaint(t) || now.hasTaint(t) })
	node.Spec.Taints = append(others, wanted...)
	node.Spec.PodCIDR, node.Spec.PodCIDRs = marks.PodCIDR, []string{marks.PodCIDR}
	// A struct of strings always marshals.
	list, _ := json.Marshal(now)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, ownedAnnotation, string(list))
}
