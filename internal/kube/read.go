package kube

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/world"
)

// Read lists the Nodes, and compares the add-ons with what they should be.
func (a *API) Read(ctx context.Context, via []world.Server, addons []render.Addon) (world.API, map[string]world.Node, error) {
	c, server, err := a.ready(ctx, via)
	if err != nil {
		return world.API{}, nil, err
	}
	api := world.API{Through: server.Tags.Machine, Addons: map[string]world.Seen[bool]{}}
	var nodes map[string]world.Node
	states := make([]world.Seen[bool], len(addons))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		nodes, err = c.nodes(ctx)
		return err
	})
	group.Go(func() (err error) {
		api.DNSProblem, err = c.dnsProblem(ctx)
		api.DNSReady = api.DNSProblem == ""
		return err
	})
	group.Go(func() (err error) {
		api.Controller, err = ReadStatus(ctx, c.typed)
		return err
	})
	for i, addon := range addons {
		group.Go(func() (err error) {
			states[i], err = c.addonState(ctx, addon)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return world.API{}, nil, fmt.Errorf("read the API on %s: %w", server.Tags.Machine, err)
	}
	for i, addon := range addons {
		api.Addons[addon.Name] = states[i]
	}
	return api, nodes, nil
}

// dnsProblem is empty once a DNS pod is ready.
func (c *client) dnsProblem(ctx context.Context) (string, error) {
	pods, err := c.typed.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"})
	if err != nil {
		return "", err
	}
	problem := "waiting for the controller manager to create the CoreDNS pods"
	for _, pod := range pods.Items {
		why := podProblem(&pod)
		if why == "" {
			return "", nil
		}
		problem = fmt.Sprintf("waiting for pod %s/%s: %s", pod.Namespace, pod.Name, why)
	}
	return problem, nil
}

func podProblem(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "it is being deleted"
	}
	for _, status := range pod.Status.ContainerStatuses {
		if waiting := status.State.Waiting; waiting != nil {
			return strings.TrimSpace(waiting.Reason + " " + waiting.Message)
		}
	}
	for _, condition := range pod.Status.Conditions {
		switch isTrue := condition.Status == corev1.ConditionTrue; {
		case condition.Type == corev1.PodReady && isTrue:
			return ""
		case condition.Type == corev1.PodScheduled && !isTrue:
			return condition.Message
		}
	}
	return "it is not ready"
}
