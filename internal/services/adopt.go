package services

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// adoptedAt changes once a balancer has its tags, which makes the controller list the cloud again.
const adoptedAt = classPrefix + "adopted-at"

// Adopter takes over balancers that others have made. An annotation alone never does, since any tenant can write one.
type Adopter struct {
	Input
	Client kubernetes.Interface
	// Place returns a provider, with the owner and the network of its balancers.
	Place func(site string) (provider.Provider, provider.BalancerRequest)
	// Expected, if set, returns once the controller would keep a balancer with that key and ID.
	Expected func(ctx context.Context, key, id string) error
}

// Adopt gives a balancer to the Service NAMESPACE/NAME. If it fails, the Service is as it was.
func (a Adopter) Adopt(ctx context.Context, id, service string) error {
	namespace, name, named := strings.Cut(service, "/")
	if !named || namespace == "" || name == "" {
		return fmt.Errorf("%q names no Service; write it as NAMESPACE/NAME", service)
	}
	s, err := a.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read the Service %s: %w; create it first", service, err)
	}
	results := Compile(a.Input, []*corev1.Service{s})
	if len(results) == 0 || results[0].Leaving {
		return fmt.Errorf("the Service %s is not Atoll's to serve; give it the type LoadBalancer and a class of Atoll's", service)
	} else if results[0].Exposure == nil {
		return fmt.Errorf("the Service %s can have no balancer: %s", service, strings.Join(results[0].Warnings, "; "))
	}
	key, e := results[0].Key, results[0].Exposure
	place, request := a.Place(e.Provider)
	cloud, can := place.(provider.Neighbourly)
	annotation := map[string]string{cloudscale: cloudscalePrefix + "uuid", openStack: openStackPrefix + "load-balancer-id"}[a.Cluster.Providers[e.Provider].Kind()]
	if !can || annotation == "" {
		return fmt.Errorf("the class of the Service %s gives it no balancer of its own at cloudscale or OpenStack; use another class", service)
	}
	request.ID, request.Name, request.Private, request.Title = id, key, e.Private, e.Custom.Title
	adoption := provider.Adoption{BalancerRequest: request}
	for name, address := range e.Addresses(key) {
		adoption.Addresses = append(adoption.Addresses, world.Address{Owner: request.Owner, Name: name, IP: address.IP, Borrowed: address.IP.IsValid(), Keep: address.Keep})
	}
	if err = a.annotate(ctx, s, annotation, id); err == nil && a.Expected != nil {
		err = a.Expected(ctx, key, id)
	}
	if err == nil {
		err = cloud.AdoptBalancer(ctx, adoption)
	}
	if err != nil {
		return errors.Join(err, a.annotate(context.WithoutCancel(ctx), s, annotation, s.Annotations[annotation]))
	}
	return a.annotate(ctx, s, adoptedAt, time.Now().UTC().Format(time.RFC3339Nano))
}

// annotate removes an annotation if the value is empty.
func (a Adopter) annotate(ctx context.Context, s *corev1.Service, key, value string) error {
	change := map[string]*string{key: &value}
	if value == "" {
		change[key] = nil
	}
	text, _ := json.Marshal(change) // Plain data always marshals.
	_, err := a.Client.CoreV1().Services(s.Namespace).Patch(ctx, s.Name, types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"annotations": %s}}`, text), metav1.PatchOptions{})
	return err
}

// NewlyAdopted reports whether a Service's change is the end of an adoption.
func NewlyAdopted(before, after *corev1.Service) bool {
	return before.Annotations[adoptedAt] != after.Annotations[adoptedAt]
}
