package services

import "strings"

const (
	openStackPrefix = "loadbalancer.openstack.org/"
	openStack       = "openstack"
)

func flag(into *bool) func(string) string {
	return func(value string) string {
		if *into = *into || value == "true"; value != "true" && value != "false" {
			return "write true or false"
		}
		return ""
	}
}

// readOpenStack reads the annotations of cloud-provider-openstack. One that it does not list gets a warning.
func (d *draft) readOpenStack() {
	v, l := vendor{d, openStackPrefix}, &d.listener
	vendor{d, "service.beta.kubernetes.io/"}.guard("openstack-internal-load-balancer", func(value string) string {
		if value == "true" && d.exposure.Provider == "" {
			return "its class is a shared balancer; use another class"
		}
		return flag(&d.exposure.Private)(value)
	})
	v.on("load-balancer-id", d.ownOnly(openStack, d.setAdopted))
	v.on("keep-floatingip", d.ownOnly(openStack, flag(&d.exposure.Keep)))
	for _, name := range strings.Fields("subnet-id member-subnet-id") {
		v.on(name, only(d.site().SubnetID, "a balancer and its members are in the Nodes' subnet"))
	}
	for _, name := range strings.Fields("floating-network-id floating-subnet floating-subnet-id floating-subnet-tags") {
		v.on(name, only("", "floating IPs come from the provider's externalNetwork"))
	}
	v.on("lb-method", choice(&l.Algorithm, map[string]string{
		"ROUND_ROBIN": "round-robin", "SOURCE_IP_PORT": "round-robin", "LEAST_CONNECTIONS": "least-connections", "SOURCE_IP": "source-ip",
	}))
	v.guard("proxy-protocol", choice(&l.ProxyProtocol, map[string]string{"false": "", "true": "v1", "v1": "v1", "v2": "v2"}))
	v.on("x-forwarded-for", only("false", "listeners pass TCP on as it is; use proxy-protocol"))
	// Without it, clients that expect TLS would be sent to a port that speaks none.
	v.guard("default-tls-container-ref", only("", "listeners pass TCP on as it is; end TLS in the cluster"))
	v.on("connection-limit", d.ownOnly(openStack, func(string) string {
		v.number("connection-limit", &l.Tuning.MaxConnections, -1, 1<<31-1)
		return ""
	}))
	v.timeouts("timeout-client-data", "timeout-member-connect", "timeout-member-data")
	v.on("timeout-tcp-inspect", only("0", "listeners inspect nothing"))
	v.on("enable-health-monitor", only("true", "backends are always checked"))
	v.number("health-monitor-delay", &l.Tuning.EveryS, 1, 86400)
	v.number("health-monitor-timeout", &l.Tuning.TimeoutS, 1, 86400)
	v.number("health-monitor-max-retries", &l.Tuning.Rise, 1, 10)
	v.number("health-monitor-max-retries-down", &l.Tuning.Fall, 1, 10)
	v.on("hostname", d.setHostname)
	v.on("node-selector", d.setSelector)
	// The vendor's controller writes this, and it asks for nothing.
	d.read[openStackPrefix+"load-balancer-address"] = true
}
