// Package services turns Services of type LoadBalancer into balancers of the spec's model, and reports back to them.
package services

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const classPrefix = "atoll/"

// Site is what Services depend on at one provider.
type Site struct {
	SubnetID string
	Catalog  world.Catalog
	// Held lists the floating addresses that the spec has there.
	Held []netip.Addr
}

// Input is all that Compile goes by beside the Services.
type Input struct {
	Cluster *spec.Cluster
	Sites   map[string]Site
	Nodes   []*corev1.Node
	// Previous is by key. What a Service has, it keeps against other Services and through its own bad edits.
	Previous map[string]spec.Exposure
}

// Result is what becomes of one Service.
type Result struct {
	Service *corev1.Service
	Key     string
	// Exposure is nil if it is to have nothing. Leaving is set if it is no longer Atoll's to serve.
	Exposure *spec.Exposure
	Leaving  bool
	Warnings []string
	// Hostname takes the place of the addresses in its status.
	Hostname string
	Mode     corev1.LoadBalancerIPMode
}

// Key names a Service's balancer. The UID keeps a later Service of the same name from getting it.
func Key(s *corev1.Service) string {
	name, uid := s.Namespace+"_"+s.Name, strings.ReplaceAll(string(s.UID), "-", "")
	return spec.ServicePrefix + name[:min(len(name), 40)] + "_" + uid[:min(len(uid), 12)]
}

// Exposures lists the results by key.
func Exposures(results []Result) map[string]spec.Exposure {
	all := map[string]spec.Exposure{}
	for _, r := range results {
		if r.Exposure != nil {
			all[r.Key] = *r.Exposure
		}
	}
	return all
}

// Compile returns a result for each Service that is Atoll's, or has been, the oldest first.
func Compile(in Input, all []*corev1.Service) (results []Result) {
	all = slices.SortedFunc(slices.Values(all), func(a, b *corev1.Service) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(Key(a), Key(b)))
	})
	for _, s := range all {
		d := &draft{Input: in, Result: Result{Service: s, Key: Key(s), Mode: corev1.LoadBalancerIPModeProxy}, read: map[string]bool{}}
		if class, ours := d.class(); ours && s.Spec.Type == corev1.ServiceTypeLoadBalancer && s.DeletionTimestamp == nil {
			d.compile(class)
		} else if d.Leaving = true; !slices.Contains(s.Finalizers, finalizer) {
			continue
		}
		results = append(results, d.Result)
	}
	settleClaims(in.Previous, results)
	return results
}

// draft is one Service on its way to a result.
type draft struct {
	Input
	Result
	// exposure and listener gather its settings. All its ports share the listener's.
	exposure spec.Exposure
	listener spec.Listener
	check    *spec.Check
	selector labels.Selector
	// read holds the annotations that have been looked at, and unsafe is set if going on would expose what is not meant to be.
	read   map[string]bool
	unsafe bool
}

func (d *draft) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

func (d *draft) refuse(format string, args ...any) {
	d.unsafe = true
	d.warn(format+"; until then its balancer is not made or changed", args...)
}

func (d *draft) class() (spec.Class, bool) {
	given := d.Service.Spec.LoadBalancerClass
	if given == nil {
		return d.Cluster.DefaultClass()
	}
	name, ours := strings.CutPrefix(*given, classPrefix)
	class, exists := d.Cluster.Services.Classes[name]
	if ours && !exists {
		d.refuse("the spec has no class %q; add it under services.classes", name)
	}
	return class, ours
}

// provider is empty for HAProxy.
func (d *draft) provider() string {
	return cmp.Or(d.exposure.Provider, d.Cluster.Balancers[d.exposure.Balancer].Provider)
}

func (d *draft) site() Site { return d.Sites[d.provider()] }

func (d *draft) compile(class spec.Class) {
	d.exposure, d.listener, d.selector = spec.Exposure{Class: class, Listeners: map[string]spec.Listener{}}, spec.Listener{Algorithm: "round-robin"}, labels.Everything()
	if d.Service.Spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		d.listener.Algorithm = "source-ip"
	}
	d.readSourceRanges()
	if ip := d.Service.Spec.LoadBalancerIP; ip != "" {
		d.borrow("loadBalancerIP", ip)
	}
	d.readCloudscale()
	d.readOpenStack()
	d.readOwn()
	d.warnOfUnread()
	d.fit()
	for _, port := range d.Service.Spec.Ports {
		d.addPort(port)
	}
	if previous, had := d.Previous[d.Key]; d.unsafe && had {
		d.Exposure = &previous
	} else if !d.unsafe {
		d.Exposure = &d.exposure
	}
}

// fit drops what the balancer cannot do, unless that would let in more than is meant.
func (d *draft) fit() {
	catalog, l := d.site().Catalog, &d.listener
	if catalog.NoBalancer != "" {
		d.refuse("provider %s %s; use a class with a shared balancer on pools", d.provider(), catalog.NoBalancer)
	}
	if l.Tuning != (spec.Tuning{}) && catalog.Tuning == (world.Tuning{}) {
		l.Tuning = spec.Tuning{}
		d.warn("its balancer has fixed settings for checks and for connecting to backends, so the annotations for those are ignored")
	}
	if l.Tuning = spec.Tuning(world.Tuning(l.Tuning).Without(catalog.Tuning)); int64(l.Tuning.BackendIdleMS) == l.IdleTimeout.Milliseconds() {
		l.Tuning.BackendIdleMS = 0
	}
	if d.Cluster.Providers[d.provider()].Traits().Translates {
		if len(l.Allow) > 0 && !slices.ContainsFunc(l.Allow, func(p netip.Prefix) bool { return p.Addr().Is4() }) {
			d.refuse("its balancer is IPv4, so no client would be allowed; add an IPv4 range")
		}
		if len(d.exposure.Floating) > 1 || (d.exposure.Private && len(d.exposure.Floating) > 0) {
			d.refuse("its balancer takes one floating IP, and none if it is private; name fewer")
		}
	}
	if d.exposure.Private {
		d.exposure.Keep = false
	}
	if catalog.PacketBalancer == "" {
		return
	}
	if slices.ContainsFunc(l.Allow, func(p netip.Prefix) bool { return p.Bits() == 0 && p.Addr().Is4() }) {
		l.Allow = nil
	}
	if len(l.Allow) > 0 || l.ProxyProtocol != "" {
		d.refuse("a balancer of %s has no source ranges and no PROXY header; remove those, or use another class", catalog.PacketBalancer)
	}
	if l.Algorithm == "least-connections" {
		l.Algorithm = "round-robin"
		d.warn("a balancer of %s cannot count connections, so it spreads them evenly", catalog.PacketBalancer)
	}
}

func (d *draft) addPort(port corev1.ServicePort) {
	l := d.listener
	l.Port, l.Protocol, l.To.Port, l.Except = int(port.Port), strings.ToLower(string(cmp.Or(port.Protocol, corev1.ProtocolTCP))), int(port.NodePort), d.excluded()
	if (l.Protocol != spec.TCP && l.Protocol != spec.UDP) || port.NodePort == 0 {
		d.warn("port %d is left out: a balancer needs TCP or UDP, and a node port", port.Port)
		return
	}
	if l.Check = d.check; l.Protocol == spec.UDP {
		if l.ProxyProtocol = ""; l.Check != nil && l.Check.Protocol != "ping" {
			l.Check = nil
		}
	}
	if local := d.Service.Spec.HealthCheckNodePort; local != 0 {
		// kube-proxy answers there with 200 only on a Node that has one of the pods.
		l.Check = &spec.Check{Protocol: spec.HTTP, Port: int(local), Path: "/healthz"}
	}
	if l.Check != d.check || l.Check == nil || !strings.HasPrefix(l.Check.Protocol, spec.HTTP) {
		l.Tuning.Method, l.Tuning.Host, l.Tuning.Version, l.Tuning.Codes = "", "", "", ""
	}
	if shared := d.exposure.Balancer; shared != "" {
		if why := d.Cluster.PortTaken(shared, l); why != "" {
			d.warn("%s port %d is left out: %s; use another port", l.Protocol, l.Port, why)
			return
		}
	}
	d.exposure.Listeners[fmt.Sprint(d.Key, "_", l.Protocol, l.Port)] = l
}

// excluded leaves out Atoll's own control plane, which is a backend only where there is no worker.
func (d *draft) excluded() (names []string) {
	for _, node := range d.Nodes {
		_, barred := node.Labels[corev1.LabelNodeExcludeBalancers]
		_, controlPlane := node.Labels["node-role.kubernetes.io/control-plane"]
		if (barred && (!controlPlane || node.Labels["atoll/pool"] == "")) || !d.selector.Matches(labels.Set(node.Labels)) {
			names = append(names, node.Name)
		}
	}
	slices.Sort(names)
	return names
}

// claims lists what only one Service can have, each with the way to give it up.
func claims(e *spec.Exposure) map[string]func() {
	all := map[string]func(){}
	for name, l := range e.Listeners {
		if e.Balancer != "" {
			all[fmt.Sprintf("%s port %d of balancer %s", l.Protocol, l.Port, e.Balancer)] = func() { delete(e.Listeners, name) }
		}
	}
	for _, ip := range e.Floating {
		all["the floating IP "+ip.String()] = func() {
			e.Floating = slices.DeleteFunc(slices.Clone(e.Floating), func(other netip.Addr) bool { return other == ip })
		}
	}
	for _, name := range e.Names {
		all["the name "+name] = func() {
			e.Names = slices.DeleteFunc(slices.Clone(e.Names), func(other string) bool { return other == name })
		}
	}
	return all
}

// settleClaims gives each to the Service that has it already, or else to the oldest.
func settleClaims(previous map[string]spec.Exposure, results []Result) {
	holders := map[string]*Result{}
	for _, onlyHeld := range []bool{true, false} {
		for i := range results {
			r := &results[i]
			if r.Exposure == nil {
				continue
			}
			r.Exposure.Listeners = maps.Clone(r.Exposure.Listeners)
			wanted, had := claims(r.Exposure), claims(new(previous[r.Key]))
			for _, what := range slices.Sorted(maps.Keys(wanted)) {
				switch holder := holders[what]; {
				case onlyHeld && had[what] == nil:
				case holder == nil:
					holders[what] = r
				case holder != r && !onlyHeld:
					wanted[what]()
					r.Warnings = append(r.Warnings, fmt.Sprintf("%s is left out: the Service %s/%s has it; use another", what, holder.Service.Namespace, holder.Service.Name))
				}
			}
			if len(r.Exposure.Listeners) == 0 && !onlyHeld {
				r.Exposure = nil
			}
		}
	}
}
