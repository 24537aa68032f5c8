package spec

import (
	"fmt"
	"net/netip"
)

const (
	// Kubernetes 1.32 refuses a service range of more than 20 host bits.
	widestServices = 12
	// A narrower range has no tenth address for DNS.
	narrowestServices = 28
)

func parseRange(text string) (netip.Prefix, *fault) {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil:
		return prefix, &fault{quote(text) + " is not an address range", "write an address and a prefix length, as in 10.128.0.0/13"}
	case prefix != prefix.Masked():
		return prefix, &fault{text + " does not start at the first address of its range", "write " + prefix.Masked().String()}
	}
	return prefix, nil
}

func parseAddress(text string) (netip.Addr, *fault) {
	address, err := netip.ParseAddr(text)
	if err != nil || address.Zone() != "" || address.Is4In6() || address.IsUnspecified() || address.IsMulticast() || address.IsLinkLocalUnicast() {
		return netip.Addr{}, &fault{quote(text) + " is not the IP address of one host", "write it in digits, with no prefix length or port, as in 198.51.100.11"}
	}
	return address, nil
}

func checkNetwork(r *report, c *Cluster, root *place) {
	n, at := c.Network, root.at("network")
	type namedRange struct {
		prefix netip.Prefix
		at     *place
	}
	ranges := []namedRange{{n.Pods, at.at("pods")}, {n.Services, at.at("services")}, {n.Mesh, at.at("mesh")}}
	for _, each := range ranges {
		r.refuse(each.at, rangeFault(each.prefix))
	}
	r.refuse(at.at("services"), servicesSizeFault(n.Services))
	for i, first := range ranges {
		for _, second := range ranges[i+1:] {
			if !first.at.usable() || !second.at.usable() || !first.prefix.Overlaps(second.prefix) {
				continue
			}
			blamed, other := second, first
			if !second.at.given {
				blamed, other = first, second
			}
			r.add(blamed.at.value, blamed.at, &fault{
				fmt.Sprintf("%s overlaps %s (%s)", blamed.prefix, other.at.path(), other.at.describe(other.prefix)),
				"give pods, services and mesh separate ranges",
			})
		}
	}
	checkPodPrefixLength(r, n, at)
	if !isDomain(n.Domain) {
		r.refuse(at.at("domain"), &fault{
			quote(n.Domain) + " is not a valid domain",
			"use lower-case letters, digits and hyphens between dots, with no dot at the end, as in cluster.local",
		})
	}
}

func rangeFault(prefix netip.Prefix) *fault {
	const remedy = "choose a private range, such as a part of 10.0.0.0/8"
	if !prefix.Addr().Is4() {
		return &fault{prefix.String() + " is not an IPv4 range, and the cluster's own ranges must be", remedy}
	}
	for _, special := range []struct{ prefix, use string }{
		{"0.0.0.0/8", "unspecified"},
		{"127.0.0.0/8", "loopback"},
		{"169.254.0.0/16", "link-local"},
		{"224.0.0.0/4", "multicast"},
		{"255.255.255.255/32", "broadcast"},
	} {
		if prefix.Overlaps(netip.MustParsePrefix(special.prefix)) {
			return &fault{fmt.Sprintf("%s overlaps the %s range %s", prefix, special.use, special.prefix), remedy}
		}
	}
	return nil
}

func servicesSizeFault(services netip.Prefix) *fault {
	remedy := fmt.Sprintf("use a prefix length from /%d to /%d", widestServices, narrowestServices)
	switch {
	case services.Bits() < widestServices:
		return &fault{services.String() + " is larger than Kubernetes accepts for Services", remedy}
	case services.Bits() > narrowestServices:
		return &fault{services.String() + " is too small to hold the cluster's DNS address, its tenth", remedy}
	}
	return nil
}

func checkPodPrefixLength(r *report, n Network, at *place) {
	pods, length := at.at("pods"), at.at("podPrefixLength")
	if !pods.usable() || !length.usable() || n.PodPrefixLength >= n.Pods.Bits() {
		return
	}
	r.refuse(firstGiven(length, pods), &fault{
		fmt.Sprintf("each machine's pod range (/%d) is larger than the whole of %s", n.PodPrefixLength, n.Pods),
		"widen network.pods or raise network.podPrefixLength",
	})
}

// checkCapacity makes sure that a rollout of every pool at once still finds free slots.
func checkCapacity(r *report, c *Cluster, root *place) {
	machines, surge := 0, 0
	for name, pool := range c.Pools {
		if root.at("pools", name, "count").usable() {
			machines += max(pool.Count, pool.Max)
			surge += pool.Rollout.Surge
		}
	}
	if machines == 0 {
		return
	}
	need := fmt.Sprintf("the pools need %d (%d, and %d more during a rollout)", machines+surge, machines, surge)
	n, at := c.Network, root.at("network")
	pods, length, mesh := at.at("pods"), at.at("podPrefixLength"), at.at("mesh")
	if pods.usable() && length.usable() && n.podCapacity() < machines+surge {
		r.refuse(firstGiven(pods, length), &fault{
			fmt.Sprintf("%s has room for %s with a /%d each, but %s", n.Pods, Counted(n.podCapacity(), "machine"), n.PodPrefixLength, need),
			"widen network.pods, raise network.podPrefixLength or lower the counts",
		})
	}
	if n.meshCapacity() < machines+surge {
		r.refuse(mesh, &fault{
			fmt.Sprintf("%s has room for %s, but %s", n.Mesh, Counted(n.meshCapacity(), "machine"), need),
			"widen network.mesh or lower the counts",
		})
	}
}
