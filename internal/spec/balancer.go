package spec

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
)

// Address is a floating address. It outlives the balancers that use it.
type Address struct {
	Provider    string     `json:"provider" required:"true" example:"here" doc:"The entry of providers that the address belongs to."`
	IP          netip.Addr `json:"ip,omitzero" doc:"An existing address to borrow. It is never deleted."`
	Family      string     `json:"family,omitempty" enum:"ipv4,ipv6" doc:"The family of an address that Atoll allocates. The default is ipv4."`
	Global      bool       `json:"global,omitempty" default:"false" doc:"Whether cloudscale allocates an address that can later serve in either region."`
	Keep        bool       `json:"keep,omitempty" default:"false" doc:"Whether the address survives its removal from the spec, and destroy."`
	RenamedFrom string     `json:"renamedFrom,omitempty" example:"old" doc:"The address's former name. Its IP stays."`
}

// IPv6 reports whether the address is, or is to be, an IPv6 one.
func (a Address) IPv6() bool { return a.IP.Is6() || a.Family == "ipv6" }

// Balancer has either Provider or Pools set.
type Balancer struct {
	Provider    string              `json:"provider,omitempty" example:"here" doc:"The provider whose own balancer this is."`
	Private     bool                `json:"private,omitempty" default:"false" doc:"Whether a provider's balancer is reached only from its own network."`
	Pools       []string            `json:"pools,omitempty" example:"[edge]" doc:"The pools whose machines run HAProxy. Any role will do."`
	Addresses   []string            `json:"addresses,omitempty" example:"[www]" doc:"The entries of addresses to listen on. With none, a balancer on pools listens on each machine's own."`
	Names       map[string]Name     `json:"names,omitempty" example:"{www.shop.example: {}}" doc:"The DNS names that lead to the balancer."`
	Listeners   map[string]Listener `json:"listeners,omitempty" example:"{https: {port: 443, to: {pools: [web], port: 30443}}}" doc:"The ports that the balancer serves, by name. One on pools that Services share may have none."`
	RenamedFrom string              `json:"renamedFrom,omitempty" example:"old" doc:"The balancer's former name. It stays as it is."`

	Custom Custom `json:"-"`
}

// Name is a DNS name of a balancer.
type Name struct {
	External bool `json:"external,omitempty" default:"false" doc:"Whether others run the name's DNS."`
	Priority int  `json:"priority,omitempty" default:"0" min:"0" max:"1000" doc:"Of the balancers that share a name, the healthy ones with the lowest number have it."`
}

// The protocols of listeners and checks.
const (
	TCP   = "tcp"
	UDP   = "udp"
	HTTP  = "http"
	HTTPS = "https"
)

// Listener is one port of a balancer.
type Listener struct {
	Port          int            `json:"port" required:"true" example:"443" min:"1" max:"65535" doc:"The port that clients connect to."`
	Protocol      string         `json:"protocol" default:"tcp" enum:"tcp,udp" doc:"The transport protocol."`
	To            Backends       `json:"to" required:"true" example:"{pools: [web], port: 30443}" doc:"Where traffic goes: a port on the machines of pools, or api for the Kubernetes API."`
	Algorithm     string         `json:"algorithm" default:"round-robin" enum:"round-robin,least-connections,source-ip" doc:"How a backend is chosen."`
	ProxyProtocol string         `json:"proxyProtocol,omitempty" enum:"v1,v2" doc:"The version of the PROXY header that tells backends the client's address."`
	Allow         []netip.Prefix `json:"allow,omitempty" example:"[203.0.113.0/24]" doc:"The clients that may connect. Left out, all may, or for the API those in access.apiFrom."`
	Check         *Check         `json:"check,omitempty" doc:"How backends are checked. Left out, TCP connects to them, the API is asked for /readyz, and UDP goes by the machine's health."`
	IdleTimeout   Duration       `json:"idleTimeout,omitzero" doc:"How long a silent connection is kept. The default is 10m, for the API 4h, and for UDP 1m."`

	// These are a Service's. Except lists machines that are no backends.
	Except []string `json:"except,omitempty"`
	Tuning Tuning   `json:"tuning,omitzero"`
}

// Backends is a port on the machines of some pools. Its zero value is the Kubernetes API, written as "api".
type Backends struct {
	Pools []string `json:"pools" required:"true" example:"[web]" doc:"The pools whose machines take the traffic."`
	Port  int      `json:"port" required:"true" example:"30443" min:"1" max:"65535" doc:"The port on those machines, such as a Service's node port."`
}

const apiBackends = "api"

// API reports whether the backends are the API servers.
func (b Backends) API() bool { return b.Port == 0 && len(b.Pools) == 0 }

type plainBackends Backends

// MarshalJSON writes the form that the loader reads.
func (b Backends) MarshalJSON() ([]byte, error) {
	if b.API() {
		return json.Marshal(apiBackends)
	}
	return json.Marshal(plainBackends(b))
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (b *Backends) UnmarshalJSON(data []byte) error {
	if *b = (Backends{}); string(data) == `"`+apiBackends+`"` {
		return nil
	}
	return json.Unmarshal(data, (*plainBackends)(b))
}

// Check is an active check of each backend, made every second.
type Check struct {
	Protocol string `json:"protocol" default:"tcp" enum:"tcp,http,https" doc:"tcp only connects. https does not verify the certificate."`
	Port     int    `json:"port,omitempty" example:"30254" min:"1" max:"65535" doc:"The port to check. Left out, it is the backends' own."`
	Path     string `json:"path,omitempty" example:"/healthz" doc:"The path to ask for. The default is /."`
	Status   int    `json:"status,omitempty" example:"200" min:"100" max:"599" doc:"The status of a healthy answer. Left out, any from 200 to 399."`
}

// APIListener returns the name of the balancer's first listener that leads to the API, or "".
func (b Balancer) APIListener() string {
	for _, name := range sortedKeys(b.Listeners) {
		if b.Listeners[name].To.API() {
			return name
		}
	}
	return ""
}

// Hostname is the name that a kubeconfig would use: of those that are no wildcard the first, or "".
func (b Balancer) Hostname() string {
	names := sortedKeys(b.Names)
	if i := slices.IndexFunc(names, func(name string) bool { return !strings.HasPrefix(name, "*.") }); i >= 0 {
		return names[i]
	}
	return ""
}
