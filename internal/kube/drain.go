package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubectl/pkg/drain"

	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	// drainAnnotation has the state of Atoll's drain, so that a later run can finish it or take it back.
	drainAnnotation = "atoll/drain"
	// keepCordonAnnotation marks a Node that somebody else had cordoned first.
	keepCordonAnnotation = "atoll/keep-cordon"
)

// cordonOf counts a Node that was uncordoned by hand as not drained, whatever its annotation says.
func cordonOf(node *corev1.Node) world.Cordon {
	if !node.Spec.Unschedulable {
		return world.Uncordoned
	}
	return world.Cordon(node.Annotations[drainAnnotation])
}

func setCordon(node *corev1.Node, cordon world.Cordon) {
	if cordon == world.Uncordoned {
		node.Spec.Unschedulable = node.Spec.Unschedulable && metav1.HasAnnotation(node.ObjectMeta, keepCordonAnnotation)
		delete(node.Annotations, drainAnnotation)
		delete(node.Annotations, keepCordonAnnotation)
		return
	}
	if !node.Spec.Unschedulable {
		delete(node.Annotations, keepCordonAnnotation)
	} else if cordonOf(node) == world.Uncordoned {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, keepCordonAnnotation, "true")
	}
	node.Spec.Unschedulable = true
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, drainAnnotation, string(cordon))
}

func (a *API) cordon(ctx context.Context, via []world.Server, name string, cordon world.Cordon) (world.Node, error) {
	return a.updateNode(ctx, via, name, func(node *corev1.Node) { setCordon(node, cordon) })
}

// Uncordon takes back Atoll's cordon.
func (a *API) Uncordon(ctx context.Context, via []world.Server, name string) (world.Node, error) {
	return a.cordon(ctx, via, name, world.Uncordoned)
}

// Drain cordons a Node and evicts all its pods but those of DaemonSets. When the
// time is up it names what is left, or with force counts the Node as drained.
func (a *API) Drain(ctx context.Context, via []world.Server, name string, timeout time.Duration, force bool, progress func(string)) (world.Node, error) {
	node, err := a.cordon(ctx, via, name, world.Cordoned)
	if err != nil {
		return world.Node{}, err
	}
	if err := a.awaitControllers(ctx, via); err != nil && !force {
		return world.Node{}, err
	}
	// An API that restarts in mid-drain only means another attempt.
	err = wait.For(ctx, "its pods to go", timeout, func(ctx context.Context) error {
		c, _, err := a.ready(ctx, via)
		if err != nil {
			return err
		}
		helper := c.drainer(ctx)
		if node.Silent {
			// Its kubelet may never confirm that a pod has stopped.
			helper.SkipWaitForDeleteTimeoutSeconds = 60
		}
		pods, errs := helper.GetPodsForDeletion(name)
		if len(errs) > 0 {
			return errors.Join(errs...)
		}
		progress(fmt.Sprint("draining; pods to evict: ", len(pods.Pods())))
		return helper.DeleteOrEvictPods(pods.Pods())
	})
	if err != nil && (ctx.Err() != nil || !force) {
		return world.Node{}, a.explainDrain(ctx, via, name, timeout, err)
	}
	if err != nil {
		progress("the drain has run out of time; going on, as onDrainTimeout says")
	}
	return a.cordon(ctx, via, name, world.Drained)
}

// awaitControllers waits for a controller manager that is at work. One that restarts
// keeps its lease until that runs out, and meanwhile an evicted pod stays in its Services.
func (a *API) awaitControllers(ctx context.Context, via []world.Server) error {
	// warmUp is how long a new leader takes to start its controllers.
	const warmUp = 4 * time.Second
	var first *metav1.MicroTime
	return wait.For(ctx, "a controller manager to lead", 2*time.Minute, func(ctx context.Context) error {
		c, _, err := a.ready(ctx, via)
		if err != nil {
			return err
		}
		lease, err := c.typed.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "kube-controller-manager", metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil // Leader election has been turned off.
		}
		if err != nil {
			return err
		}
		renewed, acquired := lease.Spec.RenewTime, lease.Spec.AcquireTime
		if first == nil {
			first = renewed
		}
		if renewed == nil || acquired == nil || renewed.Equal(first) || renewed.Sub(acquired.Time) < warmUp {
			return errors.New("its lease is not being renewed; see atoll machine logs NAME --unit kube-controller-manager")
		}
		return nil
	})
}

func (c *client) drainer(ctx context.Context) *drain.Helper {
	return &drain.Helper{
		Ctx: ctx, Client: c.typed, Out: io.Discard, ErrOut: io.Discard, GracePeriodSeconds: -1,
		// The machine is going down in any case, and bare pods and scratch data with it.
		Force: true, DeleteEmptyDirData: true, IgnoreAllDaemonSets: true,
	}
}

func (a *API) explainDrain(ctx context.Context, via []world.Server, name string, timeout time.Duration, cause error) error {
	c, _, err := a.ready(ctx, via)
	if err != nil {
		return cause
	}
	pods, errs := c.drainer(ctx).GetPodsForDeletion(name)
	budgets, err := c.typed.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	if len(errs) > 0 || err != nil || len(pods.Pods()) == 0 {
		return cause
	}
	var lines []string
	for _, pod := range pods.Pods() {
		lines = append(lines, fmt.Sprintf("  pod %s/%s %s", pod.Namespace, pod.Name, whyStill(&pod, budgets.Items)))
	}
	slices.Sort(lines)
	return fmt.Errorf("after %s the drain is still blocked by:\n%s\nlet these go, or set the pool's rollout.onDrainTimeout to force", timeout, strings.Join(lines, "\n"))
}

func whyStill(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) string {
	if pod.DeletionTimestamp != nil {
		return "is evicted, and has not stopped yet"
	}
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && budget.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels)) {
			return fmt.Sprintf("is held by the disruption budget %s, which wants %d healthy and has %d", budget.Name, budget.Status.DesiredHealthy, budget.Status.CurrentHealthy)
		}
	}
	return "could not be evicted"
}

// DeleteNode succeeds if the Node is gone already.
func (a *API) DeleteNode(ctx context.Context, via []world.Server, name string) error {
	return a.write(ctx, via, "delete the Node", func(ctx context.Context, c *client) error {
		if err := c.typed.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}
