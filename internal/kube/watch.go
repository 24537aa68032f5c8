package kube

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
)

type object interface {
	runtime.Object
	metav1.Object
}

// Watched is an up-to-date copy of all objects of one kind. They must not be changed.
type Watched[T object] struct{ store cache.Store }

// Watch returns once it has the whole list. changed gets nil for an object that is new or gone.
func Watch[T object](ctx context.Context, client kubernetes.Interface, resource string, kind T, only fields.Selector, changed func(before, after T)) (Watched[T], error) {
	var none T
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), resource, metav1.NamespaceAll, only), ObjectType: kind,
		Transform: func(o any) (any, error) {
			// These are most of an object's size.
			if typed, is := o.(T); is {
				typed.SetManagedFields(nil)
			}
			if node, is := o.(*corev1.Node); is {
				node.Status.Images = nil
			}
			return o, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(o any) { changed(none, o.(T)) },
			UpdateFunc: func(before, after any) { changed(before.(T), after.(T)) },
			DeleteFunc: func(o any) {
				if missed, is := o.(cache.DeletedFinalStateUnknown); is {
					o = missed.Obj
				}
				if last, is := o.(T); is {
					changed(last, none)
				}
			},
		},
	})
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return Watched[T]{}, errors.New("the API did not list the " + resource)
	}
	return Watched[T]{store}, nil
}

// All is sorted by name.
func (w Watched[T]) All() (all []T) {
	for _, o := range w.store.List() {
		all = append(all, o.(T))
	}
	slices.SortFunc(all, func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return all
}

// Readiness is the status of a Node's Ready condition, or empty for no Node or no condition.
func Readiness(node *corev1.Node) corev1.ConditionStatus {
	if node != nil {
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				return condition.Status
			}
		}
	}
	return ""
}

// NodeChanged is false for a mere heartbeat.
func NodeChanged(before, after *corev1.Node) bool {
	return before == nil || after == nil || Readiness(before) != Readiness(after) || !maps.Equal(before.Labels, after.Labels) || !reflect.DeepEqual(before.Spec, after.Spec)
}

// Events records them until ctx ends.
func Events(ctx context.Context, client kubernetes.Interface, component string) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedv1.EventSinkImpl{Interface: client.CoreV1().Events(metav1.NamespaceAll)})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: component})
}
