package services

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/atoll-project/atoll/internal/spec"
)

const (
	cloudscalePrefix = "k8s.cloudscale.ch/loadbalancer-"
	cloudscale       = "cloudscale"
)

func withJSON[T any](take func(T) string) func(string) string {
	return func(value string) string {
		var parsed T
		if err := json.Unmarshal([]byte(value), &parsed); err != nil {
			return "it is not the JSON that it takes: " + err.Error()
		}
		return take(parsed)
	}
}

type vip struct {
	Subnet  string
	Address netip.Addr
}

type httpCheck struct {
	Codes                 []string `json:"expected_codes"`
	Path                  string   `json:"url_path"`
	Method, Version, Host string
}

// readCloudscale reads the annotations of cloudscale.ch's own controller.
func (d *draft) readCloudscale() {
	v, l := vendor{d, cloudscalePrefix}, &d.listener
	v.on("zone", d.ownOnly(cloudscale, d.setZone))
	v.on("uuid", d.ownOnly(cloudscale, d.setAdopted))
	v.on("config-version", only("1", "only the defaults of version 1 are known"))
	v.on("name", d.ownOnly(cloudscale, func(name string) string { d.exposure.Custom.Title = name; return "" }))
	v.on("flavor", only("lb-standard", "the only flavor is lb-standard"))
	v.guard("vip-addresses", withJSON(d.setVIPs))
	v.guard("floating-ips", withJSON(func(ips []string) string {
		for _, ip := range ips {
			d.borrow("the annotation floating-ips", ip)
		}
		return ""
	}))
	v.on("pool-algorithm", choice(&l.Algorithm, map[string]string{"round_robin": "round-robin", "least_connections": "least-connections", "source_ip": "source-ip"}))
	v.guard("pool-protocol", choice(&l.ProxyProtocol, map[string]string{"tcp": "", "proxy": "v1", "proxyv2": "v2"}))
	v.on("force-hostname", d.setHostname)
	v.on("ip-mode", d.setMode)
	v.number("health-monitor-delay-s", &l.Tuning.EveryS, 1, 86400)
	v.number("health-monitor-timeout-s", &l.Tuning.TimeoutS, 1, 86400)
	v.number("health-monitor-up-threshold", &l.Tuning.Rise, 1, 10)
	v.number("health-monitor-down-threshold", &l.Tuning.Fall, 1, 10)
	v.on("health-monitor-type", d.ownOnly(cloudscale, func(kind string) string {
		if !slices.Contains([]string{spec.TCP, spec.HTTP, spec.HTTPS, "ping", "tls-hello"}, kind) {
			return "use one of tcp, http, https, ping, tls-hello"
		}
		if d.check = (&spec.Check{Protocol: kind}); strings.HasPrefix(kind, spec.HTTP) {
			d.check.Status = 200
		}
		return ""
	}))
	v.on("health-monitor-http", withJSON(d.setHTTPCheck))
	v.on("listener-protocol", only(spec.TCP, "a listener has the protocol of its port"))
	v.guard("listener-allowed-cidrs", withJSON(d.narrow))
	v.on("listener-allowed-subnets", withJSON(func(subnets []string) string {
		if len(subnets) > 0 && !slices.Contains(subnets, d.site().SubnetID) {
			return "it lacks the subnet that the Nodes are in"
		}
		return ""
	}))
	v.timeouts("timeout-client-data-ms", "timeout-member-connect-ms", "timeout-member-data-ms")
	v.on("node-selector", d.setSelector)
}

func (d *draft) setZone(zone string) string {
	for _, name := range append([]string{d.exposure.Provider}, slices.Sorted(maps.Keys(d.Sites))...) {
		if settings := d.Cluster.Providers[name].Cloudscale; settings != nil && settings.Zone() == zone && d.Sites[name].SubnetID != "" {
			d.exposure.Provider = name
			return ""
		}
	}
	return "the cluster has no machine in that zone"
}

func (d *draft) setVIPs(vips []vip) string {
	switch {
	case len(vips) == 0:
	case !d.own(cloudscale):
		return "its class gives it no balancer of its own at cloudscale; remove it, and use a private class"
	case len(vips) > 1 || vips[0].Subnet != d.site().SubnetID:
		return "a private balancer has one address, in the Nodes' subnet " + d.site().SubnetID + "; name that"
	default:
		d.exposure.Private, d.exposure.Custom.Inside = true, vips[0].Address
	}
	return ""
}

func (d *draft) setHTTPCheck(given httpCheck) string {
	if d.check == nil || !strings.HasPrefix(d.check.Protocol, spec.HTTP) {
		if len(given.Codes) == 0 && given.Path+given.Method+given.Version+given.Host == "" {
			return ""
		}
		return "health-monitor-type is neither http nor https"
	}
	tuning, codes := &d.listener.Tuning, cmp.Or(strings.Join(given.Codes, ","), "200")
	d.check.Path, tuning.Method, tuning.Version = given.Path, given.Method, given.Version
	if given.Version != "1.0" {
		tuning.Host = given.Host
	}
	if d.check.Status, _ = strconv.Atoi(codes); d.check.Status == 0 && codes != "200-399" {
		tuning.Codes = codes
	}
	return ""
}
