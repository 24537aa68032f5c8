package cloudscale

import (
	"net/netip"

	"github.com/atoll-project/atoll/internal/provider"
)

// The API's collections.
const (
	serversPath   = "/servers"
	groupsPath    = "/server-groups"
	networksPath  = "/networks"
	subnetsPath   = "/subnets"
	routersPath   = "/routers"
	floatingPath  = "/floating-ips"
	balancersPath = "/load-balancers"
	poolsPath     = balancersPath + "/pools"
	listenersPath = balancersPath + "/listeners"
	monitorsPath  = balancersPath + "/health-monitors"
)

func membersPath(pool string) string { return poolsPath + "/" + pool + "/members" }

const changing = "changing"

// object is what all resources have. A request leaves the UUID out.
type object struct {
	UUID string        `json:"uuid,omitempty"`
	Name string        `json:"name,omitempty"`
	Tags provider.Tags `json:"tags,omitempty"`
}

func (o object) tags() provider.Tags { return o.Tags }

type tagged interface{ tags() provider.Tags }

type stub struct {
	UUID string `json:"uuid"`
}

type slug struct {
	Slug string `json:"slug"`
}

type region struct {
	slug
	Zones []slug `json:"zones"`
}

// offer is a flavor or an image.
type offer struct {
	region
	UUID     string `json:"uuid"`
	Cores    int    `json:"vcpu_count"`
	MemoryGB int    `json:"memory_gb"`
}

type subnet struct {
	UUID string       `json:"uuid"`
	CIDR netip.Prefix `json:"cidr"`
}

type network struct {
	object
	Zone    slug     `json:"zone"`
	MTU     int      `json:"mtu"`
	Subnets []subnet `json:"subnets"`
}

type networkRequest struct {
	object
	Zone       string `json:"zone"`
	MTU        int    `json:"mtu"`
	AutoSubnet bool   `json:"auto_create_ipv4_subnet"`
}

type subnetRequest struct {
	object
	Network string       `json:"network"`
	CIDR    netip.Prefix `json:"cidr"`
}

type address struct {
	Address netip.Addr `json:"address"`
	Subnet  stub       `json:"subnet"`
}

type addressRequest struct {
	Subnet  string     `json:"subnet"`
	Address netip.Addr `json:"address,omitzero"`
}

type nic struct {
	UUID      string    `json:"uuid"`
	Type      string    `json:"type"`
	Network   stub      `json:"network"`
	Addresses []address `json:"addresses"`
}

type nicRequest struct {
	Network   string           `json:"network"`
	Addresses []addressRequest `json:"addresses,omitempty"`
}

type router struct {
	object
	Status     string `json:"status"`
	Interfaces []nic  `json:"interfaces"`
}

type routerRequest struct {
	object
	Zone            string `json:"zone"`
	InternetGateway bool   `json:"internet_gateway"`
}

type server struct {
	object
	Status     string   `json:"status"`
	Zone       slug     `json:"zone"`
	Flavor     slug     `json:"flavor"`
	Interfaces []nic    `json:"interfaces"`
	HostKeys   []string `json:"ssh_host_keys"`
}

type serverRequest struct {
	object
	Flavor     string       `json:"flavor"`
	Image      string       `json:"image"`
	Zone       string       `json:"zone"`
	VolumeGB   int          `json:"volume_size_gb,omitempty"`
	Interfaces []nicRequest `json:"interfaces"`
	Groups     []string     `json:"server_groups"`
	// SSHKeys must be a list, even an empty one.
	SSHKeys  []string `json:"ssh_keys"`
	UserData string   `json:"user_data,omitempty"`
}

type group struct {
	object
	Servers []stub `json:"servers"`
}

type groupRequest struct {
	object
	Zone string `json:"zone"`
	Type string `json:"type"`
}

type floatingIP struct {
	object
	Network  netip.Prefix `json:"network"`
	Type     string       `json:"type"`
	Server   stub         `json:"server"`
	Balancer stub         `json:"load_balancer"`
}

type floatingRequest struct {
	object
	Version int    `json:"ip_version"`
	Type    string `json:"type"`
	Region  string `json:"region,omitempty"`
}

type retarget struct {
	Server   string `json:"server,omitempty"`
	Balancer string `json:"load_balancer,omitempty"`
}

// retag sends its map even if that is empty, which clears the tags.
type retag struct {
	Tags provider.Tags `json:"tags"`
}

type balancer struct {
	object
	Status string    `json:"status"`
	Zone   slug      `json:"zone"`
	VIPs   []address `json:"vip_addresses"`
}

type balancerRequest struct {
	object
	Zone   string           `json:"zone"`
	Flavor string           `json:"flavor"`
	VIPs   []addressRequest `json:"vip_addresses,omitempty"`
}

// poolSettings cannot be changed.
type poolSettings struct {
	Algorithm string `json:"algorithm"`
	Protocol  string `json:"protocol"`
}

type pool struct {
	object
	poolSettings
	Balancer stub `json:"load_balancer"`
}

type poolRequest struct {
	object
	poolSettings
	Balancer string `json:"load_balancer"`
}

// memberSettings cannot be changed.
type memberSettings struct {
	Address     netip.Addr `json:"address"`
	Port        int        `json:"protocol_port"`
	MonitorPort int        `json:"monitor_port"`
}

type member struct {
	object
	memberSettings
	Enabled bool `json:"enabled"`
}

type memberRequest struct {
	member
	Subnet string `json:"subnet"`
}

// listenerPort cannot be changed, unlike listenerSettings.
type listenerPort struct {
	Protocol string `json:"protocol"`
	Port     int    `json:"protocol_port"`
}

type listenerSettings struct {
	Allowed      []string `json:"allowed_cidrs"`
	ClientIdleMS int64    `json:"timeout_client_data_ms"`
	ConnectMS    int64    `json:"timeout_member_connect_ms"`
	MemberIdleMS int64    `json:"timeout_member_data_ms"`
}

type listener struct {
	object
	listenerPort
	listenerSettings
	Pool     stub `json:"pool"`
	Balancer stub `json:"load_balancer"`
}

type listenerChange struct {
	object
	listenerSettings
}

type listenerRequest struct {
	listenerChange
	listenerPort
	Pool string `json:"pool"`
}

type monitorHTTP struct {
	Codes   []string `json:"expected_codes"`
	Path    string   `json:"url_path"`
	Version string   `json:"version,omitempty"`
	Method  string   `json:"method"`
	Host    string   `json:"host,omitempty"`
}

type monitor struct {
	object
	monitorChange
	Type string `json:"type"`
	Pool stub   `json:"pool"`
}

type monitorChange struct {
	DelayS   int          `json:"delay_s"`
	TimeoutS int          `json:"timeout_s"`
	Up       int          `json:"up_threshold"`
	Down     int          `json:"down_threshold"`
	HTTP     *monitorHTTP `json:"http,omitempty"`
}

type monitorRequest struct {
	object
	monitorChange
	Type string `json:"type"`
	Pool string `json:"pool"`
}
