package services

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
)

const (
	finalizer = "atoll/load-balancer"
	// formerFinalizer is a vendor's controller's, which is no longer there to remove it.
	formerFinalizer = "service.kubernetes.io/load-balancer-cleanup"
	// repeatAfter is within the hour for which Kubernetes keeps an Event.
	repeatAfter = 30 * time.Minute
)

// Outcome is a result with what the clouds have made of it.
type Outcome struct {
	Result
	// Addresses is empty until it serves, and while it is being changed.
	Addresses []netip.Addr
	// Lingers is set while something of it exists, or may.
	Lingers bool
}

// Reporter writes finalizers, statuses and Events. It belongs to one goroutine.
type Reporter struct {
	Client kubernetes.Interface
	Events record.EventRecorder
	warned map[string]time.Time
}

// Report writes only what differs. A Service that has changed since it was read is left to the call which that leads to.
func (r *Reporter) Report(ctx context.Context, outcomes []Outcome) (err error) {
	warned := map[string]time.Time{}
	for _, o := range outcomes {
		for _, warning := range o.Warnings {
			if warned[o.Key+warning] = r.warned[o.Key+warning]; time.Since(warned[o.Key+warning]) > repeatAfter {
				warned[o.Key+warning] = time.Now()
				r.Events.Event(o.Service, corev1.EventTypeWarning, "NotHonoured", warning)
			}
		}
		if failure := r.report(ctx, o); !apierrors.IsConflict(failure) && !apierrors.IsNotFound(failure) {
			err = errors.Join(err, failure)
		}
	}
	r.warned = warned
	return err
}

func (r *Reporter) report(ctx context.Context, o Outcome) (err error) {
	s, client := o.Service.DeepCopy(), r.Client.CoreV1().Services(o.Service.Namespace)
	if o.Exposure != nil && !slices.Contains(s.Finalizers, finalizer) {
		s.Finalizers = append(s.Finalizers, finalizer)
		if s, err = client.Update(ctx, s, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	over := o.Exposure == nil && !o.Lingers && slices.Contains(s.Finalizers, finalizer)
	if ingress := o.ingress(); (len(ingress) > 0 || over) && !reflect.DeepEqual(ingress, s.Status.LoadBalancer.Ingress) {
		s.Status.LoadBalancer.Ingress = ingress
		if s, err = client.UpdateStatus(ctx, s, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if over {
		s.Finalizers = slices.DeleteFunc(s.Finalizers, func(name string) bool { return name == finalizer || name == formerFinalizer })
		_, err = client.Update(ctx, s, metav1.UpdateOptions{})
	}
	return err
}

func (o Outcome) ingress() (ingress []corev1.LoadBalancerIngress) {
	if o.Exposure == nil || len(o.Addresses) == 0 {
		return nil
	} else if o.Hostname != "" {
		return []corev1.LoadBalancerIngress{{Hostname: o.Hostname}}
	}
	for _, ip := range o.Addresses {
		ingress = append(ingress, corev1.LoadBalancerIngress{IP: ip.String(), IPMode: &o.Mode})
	}
	return ingress
}

// AwaitAdoption warns of a Service whose annotation names a balancer that is not the cluster's.
func (r *Result) AwaitAdoption() {
	r.Warnings = append(slices.Clip(r.Warnings), fmt.Sprintf(
		"its annotation names the balancer %[1]s, which is not this cluster's; run `atoll adopt balancer %[1]s --service %[2]s/%[3]s`, or remove the annotation to get a new one",
		r.Exposure.Custom.Adopted, r.Service.Namespace, r.Service.Name))
}
