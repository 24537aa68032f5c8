package spec

import (
	"net"
	"net/netip"
	"strings"
)

// Zone is a DNS zone that exists already. Atoll writes only its balancers' names there.
type Zone struct {
	TTL      Duration `json:"ttl" default:"1m" doc:"The time to live of Atoll's records, which a removal waits out."`
	RFC2136  *RFC2136 `json:"rfc2136,omitempty" doc:"A server that takes dynamic updates, such as Knot or BIND."`
	Provider string   `json:"provider,omitempty" example:"geneva" doc:"The entry of providers whose DNS service has the zone: Designate on OpenStack."`
}

// RFC2136 is a name server that takes updates signed with TSIG.
type RFC2136 struct {
	Server    string `json:"server" required:"true" example:"198.51.100.53:53" doc:"The zone's primary server, as HOST or HOST:PORT. It is reached over TCP."`
	KeyName   string `json:"keyName" required:"true" example:"atoll" doc:"The name of the TSIG key."`
	Algorithm string `json:"algorithm" default:"hmac-sha256" enum:"hmac-sha256,hmac-sha384,hmac-sha512,hmac-sha224,hmac-sha1" doc:"The key's algorithm."`
	Secret    Secret `json:"secret" required:"true" example:"{env: TSIG_SECRET}" doc:"Where the key's secret, in base64, is found."`
}

// HostPort is the server with its port, which is 53 if none is given.
func (s RFC2136) HostPort() string {
	if _, _, err := net.SplitHostPort(s.Server); err == nil {
		return s.Server
	}
	return net.JoinHostPort(strings.Trim(s.Server, "[]"), "53")
}

// ZoneOf returns the longest of the spec's zones that holds a name, or "".
func (c *Cluster) ZoneOf(name string) string {
	for rest, more := name, true; more; _, rest, more = strings.Cut(rest, ".") {
		if _, exists := c.DNS[rest]; exists {
			return rest
		}
	}
	return ""
}

// NamesIn lists the names that Atoll is to publish in a zone.
func (c *Cluster) NamesIn(zone string) []string {
	names := map[string]bool{}
	for _, b := range c.Balancers {
		for name, settings := range b.Names {
			if !settings.External && c.ZoneOf(name) == zone {
				names[name] = true
			}
		}
	}
	return sortedKeys(names)
}

// longestDNSName leaves room for the labels of the record that says whose a name is.
const longestDNSName = maxDomainLength - 40

func domainFault(noun, name, bare string) *fault {
	if _, err := netip.ParseAddr(name); err != nil && isDomain(bare) && len(name) <= longestDNSName {
		return nil
	}
	return &fault{quote(name) + " is not a valid " + noun, "use lower-case letters, digits and hyphens between dots, with no dot at the end"}
}

func checkDNS(r *report, c *Cluster, root *place) {
	zonesSound := root.at("dns").usable()
	for _, name := range sortedKeys(c.DNS) {
		zone, at := c.DNS[name], root.at("dns", name)
		wrong := domainFault("zone", name, name)
		r.add(at.key, at, wrong)
		if zonesSound = zonesSound && wrong == nil; zone.TTL.Duration > day {
			r.refuse(at.at("ttl"), &fault{"every removal would wait for more than a day", "use at most 1d"})
		}
		checkService(r, c, zone, at, root)
	}
	for _, balancer := range sortedKeys(c.Balancers) {
		for _, name := range sortedKeys(c.Balancers[balancer].Names) {
			at := root.at("balancers", balancer, "names", name)
			wrong := domainFault("DNS name", name, strings.TrimPrefix(name, "*."))
			if wrong == nil && zonesSound && at.at("external").usable() && !c.Balancers[balancer].Names[name].External && c.ZoneOf(name) == "" {
				wrong = &fault{"the name " + quote(name) + " is outside every zone", "add its zone under dns, or set `external: true` if others run its DNS"}
			}
			r.add(at.key, at, wrong)
		}
	}
}

func checkService(r *report, c *Cluster, zone Zone, at, root *place) {
	switch provider := at.at("provider"); {
	case zone.RFC2136 != nil && provider.given:
		r.refuse(provider, &fault{"the zone names two DNS services", "keep one of provider and rfc2136"})
	case zone.RFC2136 != nil:
		checkRFC2136(r, *zone.RFC2136, at.at("rfc2136"))
	case provider.given:
		if checkReference(r, provider, root.at("providers"), "provider", zone.Provider, c.Providers) {
			if has, known := c.traitsOf(zone.Provider); known && !has.DNS {
				r.refuse(provider, &fault{"the provider " + quote(zone.Provider) + " has no DNS service", "use rfc2136, or an OpenStack provider"})
			}
		}
	case at.usable() && !at.hasStrayKey:
		r.add(at.key, at, &fault{"the zone names no DNS service", "add rfc2136, with its server, keyName and secret, or provider"})
	}
}

func checkRFC2136(r *report, s RFC2136, at *place) {
	host, port, err := net.SplitHostPort(s.HostPort())
	if _, notAddress := netip.ParseAddr(host); err != nil || port == "" || !isPort(port) || (notAddress != nil && !isDomain(strings.TrimSuffix(host, "."))) {
		r.refuse(at.at("server"), &fault{quote(s.Server) + " is not a server's address", "write HOST or HOST:PORT, with an IPv6 address in [brackets]"})
	}
	if !isDomain(strings.NewReplacer("_", "x").Replace(strings.ToLower(strings.TrimSuffix(s.KeyName, ".")))) {
		r.refuse(at.at("keyName"), &fault{quote(s.KeyName) + " is not a key's name", "write it as the server knows it"})
	}
	checkSecret(r, s.Secret, at.at("secret"))
}
