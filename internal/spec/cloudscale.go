package spec

import (
	"fmt"
	"net/netip"
	"net/url"
)

// Cloudscale is one region of a project at cloudscale.ch.
type Cloudscale struct {
	Token             Secret `json:"token" required:"true" example:"{env: CLOUDSCALE_API_TOKEN}" doc:"Where the project's API token is found. It needs write access."`
	Region            string `json:"region" required:"true" example:"rma" doc:"The region, rma or lpg. It cannot change."`
	URL               string `json:"url,omitempty" example:"https://api.cloudscale.ch" doc:"The API's address, with or without /v1."`
	RequestsPerSecond int    `json:"requestsPerSecond" default:"25" min:"1" max:"10000" doc:"The budget of all providers that share this token."`
}

const cloudscaleSmallestDisk = 10

// Zone is the one zone that a region has.
func (c Cloudscale) Zone() string { return c.Region + "1" }

func (*Cloudscale) traits() Traits {
	return Traits{Allocates: true, Balances: true, RoutesAddresses: true, GlobalAddresses: true, RigidBalancers: true, Arch: "amd64"}
}

func (c *Cloudscale) fillPool(pool *Pool, at *place) {
	if !at.at("size").given {
		pool.Size = "flex-4-2"
	}
	if !at.at("image").given {
		pool.Image = "debian-12"
	}
	if !at.at("zones").given && isLabelWord(c.Zone()) {
		pool.Zones = []string{c.Zone()}
	}
}

func (c *Cloudscale) check(r *report, at *place, pools []placedPool) {
	if at.at("token").usable() {
		checkSecret(r, c.Token, at.at("token"))
	}
	r.refuse(at.at("region"), nameFault("region", c.Region))
	r.refuse(at.at("url"), apiURLFault(c.URL))
	for _, pool := range pools {
		if size := pool.Disk.Size.Count; size != 0 && size < cloudscaleSmallestDisk {
			r.refuse(pool.at.at("disk", "size"), &fault{"cloudscale has no root disk this small", fmt.Sprintf("use at least %dGi", cloudscaleSmallestDisk)})
		}
	}
}

// apiURLFault keeps a credential from crossing the internet in the clear.
func apiURLFault(text string) *fault {
	if wrong := mirrorFault(text); wrong != nil || text == "" {
		return wrong
	}
	parsed, _ := url.Parse(text) // mirrorFault has parsed it.
	if ip, _ := netip.ParseAddr(parsed.Hostname()); parsed.Scheme == "http" && parsed.Hostname() != "localhost" && !ip.IsValid() {
		return &fault{"the token would be sent unencrypted to whoever has this name", "use https, or for a server of your own its IP address"}
	}
	return nil
}

func (*Cloudscale) template() string {
	return `# A Kubernetes cluster at cloudscale.ch. Put an API token with write access in CLOUDSCALE_API_TOKEN.
# "atoll plan" shows what this file would change, and "atoll apply" does it.
apiVersion: atoll/v1
kind: Cluster
name: {{name}}

kubernetes:
  version: {{version}}
  api: {balancer: api}

# cloudscale has no firewall. The machines' own leaves SSH and the API open to all, unless you say:
# access:
#   sshFrom: [203.0.113.0/24]
#   apiFrom: [203.0.113.0/24]

providers:
  zurich:
    cloudscale:
      token: {env: CLOUDSCALE_API_TOKEN}
      region: rma           # or lpg

pools:
  control:
    provider: zurich
    role: control-plane
    count: 3                # 1, 3 or 5
    size: flex-4-2          # 4 GB and 2 CPUs
    disk: {size: 30Gi}
  workers:
    provider: zurich
    count: 2
    size: flex-8-4
    disk: {size: 50Gi}
    # image: debian-12

addresses:
  api: {provider: zurich}   # a floating IP, which outlives the balancer

balancers:
  api:
    provider: zurich
    addresses: [api]
    listeners:
      kubernetes: {port: 6443, to: api}
`
}
