// Package ccm is a cloud controller manager for a cluster that Atoll did not build: it looks after Nodes and Services, and nothing else.
package ccm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"

	"github.com/atoll-project/atoll/internal/election"
	"github.com/atoll-project/atoll/internal/kube"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/services"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	name = "atoll-ccm"
	// listEvery is the pace of a cluster that is well. A Node that needs its server has the list read every doubtEvery.
	listEvery, doubtEvery = 10 * time.Minute, 20 * time.Second
	// retryAfter is the least time between two lists, and the first wait after a failure.
	retryAfter = 3 * time.Second
	callLimit  = 2 * time.Minute
)

// Manager serves one cluster in one cloud project.
type Manager struct {
	Client kubernetes.Interface
	Log    *slog.Logger
	// Scheme begins the cloud's provider IDs.
	Scheme string
	// Open returns the provider for a region, or with none any that can list the servers.
	Open func(region, clusterID string) (provider.Neighbourly, spec.Provider)
}

// term is the work of one leader. It belongs to one goroutine.
type term struct {
	Manager
	clusterID string
	events    record.EventRecorder
	// lister lists the servers, which it last tried at listed. They are nil until that has succeeded, and after it has failed.
	lister  provider.Neighbourly
	servers []world.Server
	listed  time.Time
	// sites is by region.
	sites map[string]*site
	// previous is by key, and jobs holds the balancers that are being changed or have failed to be.
	previous map[string]spec.Exposure
	jobs     map[string]*job
	ended    chan func()
	working  sync.WaitGroup
}

// Run returns when ctx ends. candidate tells this process from the others.
func (m Manager) Run(ctx context.Context, candidate string) error {
	for ctx.Err() == nil {
		if err := election.Term(ctx, m.Client, name, candidate, m.lead); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// newTerm takes the UID of kube-system for the cluster's ID, which is random and lasts as long as the cluster.
func (m Manager) newTerm(ctx context.Context) (*term, error) {
	system, err := m.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the namespace kube-system: %w; check the kubeconfig and its rights", err)
	}
	t := &term{Manager: m, clusterID: string(system.UID), sites: map[string]*site{}, jobs: map[string]*job{}, ended: make(chan func())}
	t.lister, _ = m.Open("", t.clusterID)
	return t, nil
}

func (m Manager) lead(ctx context.Context) error {
	t, err := m.newTerm(ctx)
	if err != nil {
		return err
	}
	m.Log.Info("leading", "clusterID", t.clusterID)
	defer t.working.Wait()
	wake, adopted := make(chan struct{}, 1), make(chan struct{}, 1)
	tell := func(to chan struct{}, is bool) {
		if is {
			select {
			case to <- struct{}{}:
			default:
			}
		}
	}
	nodes, nodesErr := kube.Watch(ctx, m.Client, "nodes", &corev1.Node{}, fields.Everything(), func(before, after *corev1.Node) { tell(wake, kube.NodeChanged(before, after)) })
	all, err := kube.Watch(ctx, m.Client, "services", &corev1.Service{}, fields.Everything(), func(before, after *corev1.Service) {
		tell(adopted, before != nil && after != nil && services.NewlyAdopted(before, after))
		tell(wake, true)
	})
	if nodesErr != nil || err != nil {
		return cmp.Or(nodesErr, err)
	}
	t.events = kube.Events(ctx, m.Client, name)
	reporter := services.Reporter{Client: m.Client, Events: t.events}
	for ticks := time.Tick(retryAfter); ; {
		if err := t.pass(ctx, nodes.All(), all.All(), &reporter); err != nil && ctx.Err() == nil {
			m.Log.Error("pass failed", "error", err)
		}
		select {
		case <-wake:
		case <-ticks:
		case <-adopted:
			t.forgetBalancers()
		case end := <-t.ended:
			end()
		case <-ctx.Done():
			return nil
		}
	}
}

func (t *term) pass(ctx context.Context, nodes []*corev1.Node, all []*corev1.Service, reporter *services.Reporter) error {
	limited, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	fresh, err := t.listServers(limited, nodes)
	if t.servers == nil {
		return err
	}
	matches := t.match(nodes)
	err = t.tendNodes(limited, matches, fresh)
	in, listErr := t.input(limited, matches)
	if listErr != nil {
		return errors.Join(err, listErr)
	}
	return errors.Join(err, reporter.Report(limited, t.serve(ctx, in, matches, all)))
}

// Adopt gives a balancer to the Service NAMESPACE/NAME.
func (m Manager) Adopt(ctx context.Context, id, service string) error {
	t, err := m.newTerm(ctx)
	if err != nil {
		return err
	}
	listed, err := m.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var nodes []*corev1.Node
	for i := range listed.Items {
		nodes = append(nodes, &listed.Items[i])
	}
	if _, err := t.listServers(ctx, nodes); err != nil {
		return err
	}
	in, err := t.input(ctx, t.match(nodes))
	if err != nil {
		return err
	}
	return services.Adopter{Input: in, Client: m.Client, Place: func(region string) (provider.Provider, provider.BalancerRequest) {
		s := t.sites[region]
		return s.cloud, provider.BalancerRequest{Owner: s.owner, SubnetID: s.subnetID}
	}}.Adopt(ctx, id, service)
}
