package ccm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/atoll-project/atoll/internal/kube"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/world"
)

// providedIP is where a kubelet puts its --node-ip.
const providedIP = "alpha.kubernetes.io/provided-node-ip"

// match is a Node with its server.
type match struct {
	node *corev1.Node
	// server is nil if there is none. id is then that of the one that the Node had, or else doubt says why none was found.
	server    *world.Server
	id, doubt string
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func (t *term) foreign(node *corev1.Node) bool {
	return node.Spec.ProviderID != "" && !strings.HasPrefix(node.Spec.ProviderID, t.Scheme+"://")
}

// listServers reports whether it has read them just now.
func (t *term) listServers(ctx context.Context, nodes []*corev1.Node) (bool, error) {
	due := listEvery
	for _, node := range nodes {
		switch ready := kube.Readiness(node) == corev1.ConditionTrue; {
		case t.foreign(node):
		case node.CreationTimestamp.Add(time.Second).After(t.listed):
			due = retryAfter
		case !ready || hasTaint(node, kube.UninitializedTaint):
			due = min(due, doubtEvery)
		}
	}
	if t.servers == nil {
		due = min(due, doubtEvery)
	}
	if time.Since(t.listed) < due {
		return false, nil
	}
	t.listed, t.servers = time.Now(), nil
	servers, err := t.lister.AllServers(ctx)
	if err == nil {
		t.servers = append([]world.Server{}, servers...)
	}
	return err == nil, err
}

// match leaves out the Nodes of other clouds. A name counts only where there is no provider ID, and only if it is exact and unique.
func (t *term) match(nodes []*corev1.Node) (matches []match) {
	for _, node := range nodes {
		if t.foreign(node) {
			continue
		}
		m := match{node: node, id: node.Spec.ProviderID[strings.LastIndex(node.Spec.ProviderID, "/")+1:]}
		found := pick.Where(t.servers, func(s world.Server) bool {
			return s.ID == m.id || (node.Spec.ProviderID == "" && s.Tags.Machine == node.Name)
		})
		if len(found) == 1 {
			m.server = &found[0]
		} else if node.Spec.ProviderID == "" {
			var ids []string
			for _, s := range found {
				ids = append(ids, s.ID)
			}
			m.doubt = fmt.Sprintf("the project has %d servers with exactly this name %v; rename one, or give the kubelet --provider-id %s://ID", len(found), ids, t.Scheme)
		}
		matches = append(matches, m)
	}
	return matches
}

func (t *term) tendNodes(ctx context.Context, matches []match, fresh bool) (err error) {
	for _, m := range matches {
		var failure error
		switch {
		case m.server != nil:
			failure = t.describe(ctx, m.node.DeepCopy(), *m.server)
		case !fresh:
		case m.doubt != "" && hasTaint(m.node, kube.UninitializedTaint):
			t.events.Event(m.node, corev1.EventTypeWarning, "NoServer", m.doubt)
		case m.id != "":
			failure = t.dropIfGone(ctx, m, matches)
		}
		if !apierrors.IsConflict(failure) && !apierrors.IsNotFound(failure) && failure != nil {
			err = errors.Join(err, fmt.Errorf("node %s: %w", m.node.Name, failure))
		}
	}
	return err
}

// dropIfGone takes the cloud's word only if it knows another Node of that region, since the wrong project has no server either.
func (t *term) dropIfGone(ctx context.Context, m match, all []match) error {
	region := m.node.Labels[corev1.LabelTopologyRegion]
	vouched := slices.ContainsFunc(all, func(other match) bool {
		return other.server != nil && other.id != "" && (region == "" || other.node.Labels[corev1.LabelTopologyRegion] == region)
	})
	if kube.Readiness(m.node) == corev1.ConditionTrue || !vouched {
		return nil
	}
	if gone, err := t.lister.IsGone(ctx, m.id); !gone {
		return err
	}
	t.Log.Info("deleting a Node, since its server is gone", "node", m.node.Name, "server", m.id)
	return t.Client.CoreV1().Nodes().Delete(ctx, m.node.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &m.node.UID}})
}

// describe leaves alone the addresses of a Node whose kubelet keeps them itself.
func (t *term) describe(ctx context.Context, node *corev1.Node, s world.Server) (err error) {
	client, internal := t.Client.CoreV1().Nodes(), cmp.Or(s.PrivateAddress, s.Address)
	if given, err := netip.ParseAddr(strings.Split(node.Annotations[providedIP], ",")[0]); err == nil {
		internal = given
	}
	external := hasTaint(node, kube.UninitializedTaint) || node.Annotations[providedIP] != "" || len(node.Status.Addresses) == 0 || node.Annotations[describedBy] != ""
	if addresses := kube.Addresses(node.Name, internal, s.Address); external && internal.IsValid() && !reflect.DeepEqual(addresses, node.Status.Addresses) {
		node.Status.Addresses = addresses
		if node, err = client.UpdateStatus(ctx, node, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	next := node.DeepCopy()
	if next.Spec.ProviderID = cmp.Or(node.Spec.ProviderID, s.ProviderID); external {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, describedBy, name)
	}
	for key, value := range render.Topology(s) {
		if value != "" {
			metav1.SetMetaDataLabel(&next.ObjectMeta, key, value)
		}
	}
	stopped := s.State == world.ServerStopped && kube.Readiness(node) != corev1.ConditionTrue
	next.Spec.Taints = slices.DeleteFunc(next.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == kube.UninitializedTaint || (taint.Key == world.ShutdownTaint && !stopped)
	})
	if stopped && !hasTaint(next, world.ShutdownTaint) {
		next.Spec.Taints = append(next.Spec.Taints, corev1.Taint{Key: world.ShutdownTaint, Effect: corev1.TaintEffectNoSchedule})
	}
	if !equality.Semantic.DeepEqual(next, node) {
		_, err = client.Update(ctx, next, metav1.UpdateOptions{})
	}
	return err
}

// describedBy marks a Node whose kubelet has left its addresses to the cloud.
const describedBy = "atoll/addresses-by"
