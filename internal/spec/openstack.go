package spec

import (
	"net/netip"
	"regexp"
)

// OpenStack is one region of a project in an OpenStack cloud.
type OpenStack struct {
	Cloud             string       `json:"cloud,omitempty" example:"geneva" doc:"An entry of clouds.yaml. Left out, OS_CLOUD names one, or the other OS_ variables hold the credentials."`
	Region            string       `json:"region,omitempty" example:"RegionOne" doc:"The region, if the credentials name none or another. It cannot change."`
	ExternalNetwork   string       `json:"externalNetwork,omitempty" example:"public" doc:"The name or ID of the network that floating IPs come from. It may be left out if there is only one."`
	Nameservers       []netip.Addr `json:"nameservers,omitempty" example:"[198.51.100.53]" doc:"The resolvers of the subnet that Atoll makes. Left out, they are the cloud's."`
	ServerGroups      string       `json:"serverGroups" default:"soft-anti-affinity" enum:"soft-anti-affinity,anti-affinity,none" doc:"How the new machines of a pool are kept on different hosts."`
	BalancerProvider  string       `json:"balancerProvider,omitempty" example:"ovn" doc:"Octavia's provider for new balancers. Left out, it is amphora where there is one."`
	RequestsPerSecond int          `json:"requestsPerSecond" default:"25" min:"1" max:"10000" doc:"The budget of all providers that share these credentials."`
}

// AnyZone leaves the choice of a zone to OpenStack.
const AnyZone = "default"

// ProviderNetwork says which network a provider's machines are in.
type ProviderNetwork struct {
	Existing *ExistingNetwork `json:"existing,omitempty" doc:"A network to borrow. It is never changed or deleted."`
}

// ExistingNetwork is a network that others have made.
type ExistingNetwork struct {
	ID     string `json:"id" required:"true" example:"shop-net" doc:"The network's name or ID."`
	Subnet string `json:"subnet,omitempty" example:"shop-subnet" doc:"The name or ID of an IPv4 subnet in it. It may be left out if there is only one."`
}

func (*OpenStack) traits() Traits {
	return Traits{Allocates: true, Balances: true, Translates: true, Firewall: true, LendsNetworks: true, DiskTypes: true, DNS: true}
}

func (*OpenStack) fillPool(pool *Pool, at *place) {
	if !at.at("zones").given {
		pool.Zones = []string{AnyZone}
	}
}

var printable = regexp.MustCompile(`^[^\p{C}]{1,255}$`)

func checkCloudName(r *report, at *place, value string) {
	if at.given && !printable.MatchString(value) {
		r.refuse(at, &fault{quote(value) + " is neither a name nor an ID", "write it on one line, as the cloud lists it"})
	}
}

func (o *OpenStack) check(r *report, at *place, pools []placedPool) {
	checkCloudName(r, at.at("cloud"), o.Cloud)
	checkCloudName(r, at.at("region"), o.Region)
	checkCloudName(r, at.at("externalNetwork"), o.ExternalNetwork)
	checkCloudName(r, at.at("balancerProvider"), o.BalancerProvider)
	for _, pool := range pools {
		for _, wanted := range []field{{name: "size", example: "m1.large"}, {name: "image", example: "debian-12"}} {
			if given := pool.at.at(wanted.name); !given.given {
				r.refuse(given, missing(wanted))
			}
		}
		checkCloudName(r, pool.at.at("size"), pool.Size)
		checkCloudName(r, pool.at.at("image"), pool.Image)
		checkCloudName(r, pool.at.at("disk", "type"), pool.Disk.Type)
		if pool.Disk.Type != "" && !pool.at.at("disk", "size").given {
			r.refuse(pool.at.at("disk", "type"), &fault{"only a volume has a type, and a machine gets one only if its disk has a size", "add size, as in `size: 50Gi`"})
		}
	}
}

// checkLentNetwork also refuses the settings that only a network of Atoll's own can follow.
func checkLentNetwork(r *report, p Provider, at *place) {
	existing := p.Network.Existing
	switch {
	case existing == nil:
	case !p.Traits().LendsNetworks:
		r.refuse(at.at("network", "existing"), &fault{"a " + p.Kind() + " provider cannot borrow a network", "remove it"})
	case p.OpenStack != nil && len(p.OpenStack.Nameservers) > 0:
		r.refuse(at.at("openstack", "nameservers"), &fault{"a borrowed subnet is never changed", "remove it, and set the resolvers on the subnet"})
	default:
		checkCloudName(r, at.at("network", "existing", "id"), existing.ID)
		checkCloudName(r, at.at("network", "existing", "subnet"), existing.Subnet)
	}
}

func (*OpenStack) template() string {
	return `# A Kubernetes cluster on OpenStack. Name an entry of clouds.yaml below, or source your openrc file.
# "atoll plan" shows what this file would change, and lists the flavors and images if these are unknown.
apiVersion: atoll/v1
kind: Cluster
name: {{name}}

kubernetes:
  version: {{version}}
  api: {balancer: api}

# SSH and the API are open to all, unless you say:
# access:
#   sshFrom: [203.0.113.0/24]
#   apiFrom: [203.0.113.0/24]

providers:
  main:
    openstack:
      # cloud: geneva             # an entry of clouds.yaml
      # externalNetwork: public   # needed if there are several
      serverGroups: soft-anti-affinity
    # network: {existing: {id: shop-net}}   # borrowed, and never deleted

pools:
  control:
    provider: main
    role: control-plane
    count: 3                # 1, 3 or 5
    size: m1.medium         # a flavor's name or ID, with at least 4 GB and 2 CPUs
    image: debian-12        # an image's name or ID: Debian 12 or 13, or Ubuntu 24.04
    # zones: [az1, az2, az3]
  workers:
    provider: main
    count: 2
    size: m1.medium
    image: debian-12
    # disk: {size: 50Gi}    # boots from a volume

addresses:
  api: {provider: main}     # a floating IP, which outlives the balancer

balancers:
  api:
    provider: main          # Octavia; with none, write "pools: [control]" instead
    addresses: [api]
    listeners:
      kubernetes: {port: 6443, to: api}
`
}
