package spec

import (
	"fmt"
	"net/netip"
	"slices"
)

// traitsOf reports false for a provider that is missing or names no one cloud, which is reported elsewhere.
func (c *Cluster) traitsOf(provider string) (Traits, bool) {
	return c.Providers[provider].Traits(), len(c.Providers[provider].clouds(cloudFields())) == 1
}

// checkReference reports whether name is a key of the section, and refuses it if not.
func checkReference[V any](r *report, at, section *place, noun, name string, among map[string]V) bool {
	_, exists := among[name]
	switch {
	case exists || !section.usable() || r.full():
	case len(among) == 0:
		r.refuse(at, &fault{"unknown " + noun + " " + quote(name), "add it under " + section.path()})
	default:
		r.refuse(at, notAmong(noun, name, sortedKeys(among)))
	}
	return exists && at.usable() && section.at(name).usable()
}

// checkReferences returns the indices of those in a list that are sound.
func checkReferences[V any](r *report, at, section *place, noun string, names []string, among map[string]V) (sound []int) {
	if at.given && len(names) == 0 {
		r.refuse(at, &fault{"the list is empty", "name at least one " + noun})
	}
	seen := map[string]bool{}
	for i, name := range names {
		if seen[name] {
			r.refuse(at.item(i), &fault{"the " + noun + " " + quote(name) + " is given twice", "remove one"})
		}
		if seen[name] = true; checkReference(r, at.item(i), section, noun, name, among) {
			sound = append(sound, i)
		}
	}
	return sound
}

func checkAddresses(r *report, c *Cluster, root *place) {
	borrowers := map[netip.Addr]string{}
	for _, name := range sortedKeys(c.Addresses) {
		address, at := c.Addresses[name], root.at("addresses", name)
		if r.full() || !at.usable() {
			continue
		}
		r.add(at.key, at, nameFault("address name", name))
		checkReference(r, at.at("provider"), root.at("providers"), "provider", address.Provider, c.Providers)
		has, known := c.traitsOf(address.Provider)
		if address.Global && known && (!has.GlobalAddresses || address.IP.IsValid()) {
			r.refuse(at.at("global"), &fault{"only an address that a cloud with global ones allocates can be global", "remove it"})
		}
		if address.IPv6() && has.Translates {
			r.refuse(firstGiven(at.at("ip"), at.at("family")), &fault{"the floating IPs of the provider " + quote(address.Provider) + " are IPv4", "use such an address"})
		}
		switch {
		case !at.at("ip").usable():
		case !address.IP.IsValid():
			if known && !has.Allocates {
				r.add(at.key, at, &fault{"the provider " + quote(address.Provider) + " cannot allocate an address", "give it one of the hosts' network with ip"})
			}
		case borrowers[address.IP] != "":
			r.refuse(at.at("ip"), &fault{"the address " + quote(borrowers[address.IP]) + " has this IP too", "keep one of them"})
		case address.Family != "" && address.IP.Is6() != (address.Family == "ipv6"):
			r.refuse(at.at("family"), &fault{address.IP.String() + " is of the other family", "leave family out"})
		default:
			borrowers[address.IP] = name
			r.refuse(at.at("ip"), c.ownRangeFault(address.IP))
		}
	}
}

func (c *Cluster) ownRangeFault(ip netip.Addr) *fault {
	for _, own := range []netip.Prefix{c.Network.Pods, c.Network.Services, c.Network.Mesh} {
		if own.Contains(ip) {
			return &fault{fmt.Sprintf("%s lies in %s, one of the cluster's own ranges", ip, own), "use another address, or before creation another range under network"}
		}
	}
	return nil
}

// portUse is a port that a balancer has taken on the own addresses of a pool's machines.
type portUse struct {
	pool, protocol string
	port           int
}

func checkBalancers(r *report, c *Cluster, root *place) {
	users, taken := map[string]string{}, map[portUse]*place{}
	for _, name := range sortedKeys(c.Balancers) {
		b, at := c.Balancers[name], root.at("balancers", name)
		if r.full() || !at.usable() {
			continue
		}
		r.add(at.key, at, nameFault("balancer name", name))
		sites := checkHome(r, c, b, at, root)
		for _, i := range checkReferences(r, at.at("addresses"), root.at("addresses"), "address", b.Addresses, c.Addresses) {
			address, item := b.Addresses[i], at.at("addresses").item(i)
			if site := c.Addresses[address].Provider; slices.ContainsFunc(sites, func(s string) bool { return s != site }) && root.at("addresses", address, "provider").usable() {
				r.refuse(item, &fault{
					fmt.Sprintf("the address belongs to the provider %s, and the balancer runs at %s", quote(site), series(sites, "and")),
					"keep both at one provider; two balancers can share a name",
				})
			}
			if users[address] != "" {
				r.refuse(item, &fault{"the balancer " + quote(users[address]) + " has this address too", "give each its own, or put all listeners on one"})
			}
			users[address] = name
			hidden := b.Private || slices.ContainsFunc(b.Pools, func(pool string) bool { return c.Pools[pool].Private() })
			switch has, _ := c.traitsOf(c.Addresses[address].Provider); {
			case b.Provider != "" && has.Translates && i > 0:
				r.refuse(item, &fault{"this provider's balancer takes only one floating address", "remove this one, or give it a balancer of its own"})
			case (hidden && has.RoutesAddresses) || (b.Private && has.Translates):
				r.refuse(item, &fault{"this provider leads a floating address only to what has a public one", "remove the address, or make the balancer or its pools public"})
			}
		}
		if listeners := at.at("listeners"); len(b.Listeners) == 0 && listeners.usable() && !at.hasStrayKey && (b.Provider != "" || !c.Services.share(name)) {
			r.add(at.key, listeners, &fault{`the required field "listeners" is missing or empty`, "add it, as in `listeners: {https: {port: 443, to: {pools: [web], port: 30443}}}`"})
		}
		checkListeners(r, c, b, at, root, taken)
	}
	checkAPIBalancer(r, c, root)
}

// checkHome returns the providers that a balancer runs at.
func checkHome(r *report, c *Cluster, b Balancer, at, root *place) (sites []string) {
	switch onProvider := at.at("provider").given; {
	case onProvider == at.at("pools").given:
		if !at.hasStrayKey {
			r.add(at.key, at, &fault{"a balancer is either a provider's own or runs on pools", "give it exactly one of provider and pools"})
		}
		return nil
	case onProvider:
		if !checkReference(r, at.at("provider"), root.at("providers"), "provider", b.Provider, c.Providers) {
			return nil
		}
		if has, known := c.traitsOf(b.Provider); known && !has.Balances {
			r.refuse(at.at("provider"), &fault{"the provider " + quote(b.Provider) + " has no balancer of its own", "use pools, to run HAProxy on the cluster's machines"})
		}
		return []string{b.Provider}
	case b.Private:
		r.refuse(at.at("private"), &fault{"only a provider's balancer can be private", "limit the clients with allow, or use a pool with `publicAddress: false`"})
	}
	sound := checkReferences(r, at.at("pools"), root.at("pools"), "pool", b.Pools, c.Pools)
	empty := len(sound) == len(b.Pools)
	for _, i := range sound {
		pool := c.Pools[b.Pools[i]]
		empty = empty && pool.Count == 0 && root.at("pools", b.Pools[i], "count").usable()
		sites = append(sites, pool.Provider)
	}
	if empty {
		r.refuse(at.at("pools"), &fault{"these pools have no machine to run the balancer", "raise a count, or remove the balancer"})
	}
	slices.Sort(sites)
	return slices.Compact(sites)
}

func checkAPIBalancer(r *report, c *Cluster, root *place) {
	name, at := c.Kubernetes.API.Balancer, root.at("kubernetes", "api", "balancer")
	if name == "" || !checkReference(r, at, root.at("balancers"), "balancer", name, c.Balancers) {
		return
	}
	switch b := c.Balancers[name]; {
	case b.APIListener() == "" && root.at("balancers", name, "listeners").usable():
		r.refuse(at, &fault{"no listener of the balancer " + quote(name) + " leads to the API", "add one, as in `kubernetes: {port: 6443, to: api}`"})
	case b.Provider == "" && len(b.Addresses) == 0 && b.Hostname() == "":
		r.refuse(at, &fault{"the balancer " + quote(name) + " has nothing that a kubeconfig could keep pointing at", "give it an address or a name"})
	}
}

func checkRanges(r *report, ranges []netip.Prefix, at *place) {
	if at.given && len(ranges) == 0 {
		r.refuse(at, &fault{"the list is empty, which could mean all or none", "name a range, or leave " + at.name + " out to allow all"})
	}
}

// checkRenamed is for any section whose entries have a renamedFrom.
func checkRenamed[V any](r *report, section *place, noun string, entries map[string]V, former func(V) string) {
	claimed := map[string]string{}
	for _, name := range sortedKeys(entries) {
		from, at := former(entries[name]), section.at(name, "renamedFrom")
		_, exists := entries[from]
		switch {
		case from == "":
		case exists:
			r.refuse(at, &fault{"the " + noun + " " + quote(from) + " is still in the spec", "remove that " + noun + ", or this line"})
		case claimed[from] != "":
			r.refuse(at, &fault{fmt.Sprintf("the %s %s is also renamed from %s", noun, quote(claimed[from]), quote(from)), "keep the line in one of them"})
		default:
			claimed[from] = name
			r.refuse(at, nameFault(noun+" name", from))
		}
	}
}

func checkRenames(r *report, c *Cluster, root *place) {
	checkRenamed(r, root.at("pools"), "pool", c.Pools, func(p Pool) string { return p.RenamedFrom })
	checkRenamed(r, root.at("addresses"), "address", c.Addresses, func(a Address) string { return a.RenamedFrom })
	checkRenamed(r, root.at("balancers"), "balancer", c.Balancers, func(b Balancer) string { return b.RenamedFrom })
}
