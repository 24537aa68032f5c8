package services

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/atoll-project/atoll/internal/spec"
)

// vendor is the annotations with one prefix.
type vendor struct {
	*draft
	prefix string
}

// on calls take for an annotation that has a value. take returns why that cannot be honoured, or "".
func (v vendor) on(name string, take func(value string) (fault string)) {
	key := v.prefix + name
	v.read[key] = true
	if value := strings.TrimSpace(v.Service.Annotations[key]); value != "" {
		if fault := take(value); fault != "" {
			v.warn("the annotation %s is ignored: %s", key, fault)
		}
	}
}

// guard is on for an annotation that keeps clients out, or says where the balancer is.
func (v vendor) guard(name string, take func(value string) (fault string)) {
	v.on(name, func(value string) string {
		if fault := take(value); fault != "" {
			v.refuse("the annotation %s%s cannot be honoured: %s", v.prefix, name, fault)
		}
		return ""
	})
}

func (v vendor) number(name string, into *int, least, most int) {
	v.on(name, func(value string) string {
		n, err := strconv.Atoi(value)
		if err != nil || n < least || n > most {
			return "use a number from " + strconv.Itoa(least) + " to " + strconv.Itoa(most)
		}
		*into = n
		return ""
	})
}

// longestIdleMS is what HAProxy can count.
const longestIdleMS = 24 * 24 * 60 * 60 * 1000

func (v vendor) timeouts(client, connect, member string) {
	idle := 0
	if v.number(client, &idle, 1, longestIdleMS); idle != 0 {
		v.listener.IdleTimeout.Duration = time.Duration(idle) * time.Millisecond
	}
	v.number(connect, &v.listener.Tuning.ConnectMS, 1, longestIdleMS)
	if v.number(member, &v.listener.Tuning.BackendIdleMS, 1, longestIdleMS); v.listener.IdleTimeout.Duration == 0 {
		v.listener.IdleTimeout.Duration = time.Duration(v.listener.Tuning.BackendIdleMS) * time.Millisecond
	}
}

func choice(into *string, meanings map[string]string) func(string) string {
	return func(value string) string {
		meaning, known := meanings[value]
		if !known {
			return "use one of " + strings.Join(slices.Sorted(maps.Keys(meanings)), ", ")
		}
		*into = meaning
		return ""
	}
}

func only(allowed, fault string) func(string) string {
	return func(value string) string {
		if value == allowed {
			return ""
		}
		return fault
	}
}

// own reports whether the Service has a balancer to itself, at a kind of cloud.
func (d *draft) own(kind string) bool { return d.Cluster.Providers[d.exposure.Provider].Kind() == kind }

// ownOnly is for an annotation that means nothing at another cloud, or on a shared balancer.
func (d *draft) ownOnly(kind string, take func(string) string) func(string) string {
	if d.own(kind) {
		return take
	}
	return func(string) string { return "its class gives it no balancer of its own at " + kind }
}

func (d *draft) setHostname(value string) string { d.Hostname = value; return "" }
func (d *draft) setAdopted(value string) string  { d.exposure.Custom.Adopted = value; return "" }

func (d *draft) setMode(value string) string {
	return choice((*string)(&d.Mode), map[string]string{"proxy": "Proxy", "vip": "VIP"})(strings.ToLower(value))
}

func (d *draft) setSelector(value string) string {
	selector, err := labels.Parse(value)
	if err != nil {
		return "it is no label selector: " + err.Error()
	}
	if d.selector = selector; !slices.ContainsFunc(d.Nodes, func(n *corev1.Node) bool { return selector.Matches(labels.Set(n.Labels)) }) {
		d.warn("no Node matches its node-selector, so its balancer has no backend")
	}
	return ""
}

// narrow lets in only the clients that are in some of the ranges too.
func (d *draft) narrow(texts []string) string {
	var ranges, both []netip.Prefix
	for _, text := range texts {
		allowed, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return strconv.Quote(text) + " is no address range; write it as in 203.0.113.0/24"
		}
		ranges = append(ranges, allowed.Masked())
	}
	for _, a := range ranges {
		for _, b := range d.listener.Allow {
			if a.Overlaps(b) && a.Bits() >= b.Bits() {
				both = append(both, a)
			} else if a.Overlaps(b) {
				both = append(both, b)
			}
		}
	}
	if len(ranges) == 0 || len(d.listener.Allow) == 0 {
		both = slices.Concat(ranges, d.listener.Allow)
	} else if len(both) == 0 {
		return "it has no client in common with loadBalancerSourceRanges; remove one of them"
	}
	d.listener.Allow = slices.Compact(slices.SortedFunc(slices.Values(both), netip.Prefix.Compare))
	return ""
}

func (d *draft) readSourceRanges() {
	ranges := d.Service.Spec.LoadBalancerSourceRanges
	if older := strings.TrimSpace(d.Service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]); len(ranges) == 0 && older != "" {
		ranges = strings.Split(older, ",")
	}
	if fault := d.narrow(ranges); fault != "" {
		d.refuse("its source ranges cannot be honoured: %s", fault)
	}
}

func (d *draft) borrow(source, text string) {
	ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimSuffix(text, "/32"), "/128"))
	switch {
	case err != nil:
		d.refuse("%s has %q, which is no single address; correct it", source, text)
	case d.exposure.Provider == "":
		d.warn("%s is ignored: a shared balancer has the addresses that the spec gives it", source)
	case d.Cluster.Borrows(ip) || slices.Contains(d.site().Held, ip):
		d.refuse("%s asks for %s, which is an address of the spec; use another", source, ip)
	case !slices.Contains(d.exposure.Floating, ip):
		d.exposure.Floating = append(d.exposure.Floating, ip)
	}
}

// readOwn reads the annotations that mean the same on every kind of balancer.
func (d *draft) readOwn() {
	v := vendor{d, classPrefix}
	v.on("algorithm", choice(&d.listener.Algorithm, map[string]string{"round-robin": "round-robin", "least-connections": "least-connections", "source-ip": "source-ip"}))
	v.guard("proxy-protocol", choice(&d.listener.ProxyProtocol, map[string]string{"v1": "v1", "v2": "v2"}))
	v.on("ip-mode", d.setMode)
	v.on("node-selector", d.setSelector)
	v.on("idle-timeout", func(value string) string {
		var idle spec.Duration
		if idle.UnmarshalText([]byte(value)) != nil || idle.Milliseconds() < 1 || idle.Milliseconds() > longestIdleMS {
			return "write a duration of up to 24d, as in 1h"
		}
		d.listener.IdleTimeout = idle
		return ""
	})
	v.on("dns-names", func(value string) string {
		for _, name := range strings.FieldsFunc(strings.ToLower(value), func(r rune) bool { return r == ',' || r == ' ' }) {
			if name = strings.TrimSuffix(name, "."); d.Cluster.NameFault(name) != "" {
				d.warn("the name %q is left out: %s", name, d.Cluster.NameFault(name))
			} else if !slices.Contains(d.exposure.Names, name) {
				d.exposure.Names = append(d.exposure.Names, name)
			}
		}
		return ""
	})
	d.read[adoptedAt] = true
}

func (d *draft) warnOfUnread() {
	for _, key := range slices.Sorted(maps.Keys(d.Service.Annotations)) {
		for _, prefix := range []string{classPrefix, cloudscalePrefix, openStackPrefix} {
			if strings.HasPrefix(key, prefix) && !d.read[key] {
				d.warn("the annotation %s is ignored: Atoll has no such setting", key)
			}
		}
	}
}
