package world

import "net/netip"

// TagFormat is the version of the tag layout on cloud resources.
const TagFormat = 1

// Owner says whose a cloud resource is. Only ClusterID proves ownership.
type Owner struct {
	ClusterID   string `json:"clusterID"`
	ClusterName string `json:"clusterName"`
	// Site is the provider's name in the spec.
	Site string `json:"site"`
}

// Inventory is a complete list of what carries Atoll's tags in one cloud project,
// for any cluster.
type Inventory struct {
	Networks  []Network
	Servers   []Server
	Addresses []Address
	Balancers []Balancer
	// Hosts has an entry for each static host in the spec that was asked, by name.
	Hosts map[string]Vacancy
	// Catalog is nil if the spec's own checks know all that the cloud offers.
	Catalog *Catalog
}

// Network is the private network of one site.
type Network struct {
	ID     string
	Owner  Owner
	Subnet netip.Prefix
	// SubnetID is the cloud's own, where subnets have one.
	SubnetID string
	MTU      int
	// Open is sorted, and lists what the cloud's firewall lets in from outside the subnet, where it has one.
	Open []Opening
	// Outdated says what differs from the spec, and is empty if nothing does.
	// Repeating CreateNetwork brings the network in line.
	Outdated string
}

// ServerState is a server's power state in its cloud.
type ServerState string

// The states that providers map their own to.
const (
	ServerStarting ServerState = "starting"
	ServerRunning  ServerState = "running"
	ServerStopped  ServerState = "stopped"
	ServerDeleting ServerState = "deleting"
	ServerFailed   ServerState = "failed"
	// ServerUnreachable is a static host that cannot be asked, and so may be in any state.
	ServerUnreachable ServerState = "unreachable"
)

// ServerTags is what Atoll writes on a server in the call that creates it. It is
// enough to rebuild the machine's entry in the record.
type ServerTags struct {
	Owner   Owner  `json:"owner"`
	Machine string `json:"machine"`
	Pool    string `json:"pool"`
	Role    string `json:"role"`
	Slot    int    `json:"slot"`
	// Shape is a hash of the settings that only a replacement can change.
	Shape string `json:"shape"`
}

// Server is a machine as its cloud reports it.
type Server struct {
	ID    string
	Tags  ServerTags
	State ServerState
	// Fault is the cloud's own explanation of a server that does not run.
	Fault string
	// Address is where Atoll and other sites reach the server. It is invalid if they cannot.
	Address netip.Addr
	// PrivateAddress is where machines of the same site reach it.
	PrivateAddress netip.Addr
	// SubnetID is set only for a server that others have made.
	SubnetID string
	// Translated is set if Address is not on the machine, and the cloud turns it into the private one.
	Translated bool
	// SSH is set for a static host, which Atoll logs in to as the spec says.
	SSH netip.AddrPort
	// ProviderID is the cloud's own form of a Node's provider ID.
	ProviderID   string
	Region, Zone string
	Size         string
	// VolumeGiB is the size of a root disk that counts against a quota of its own.
	VolumeGiB int
}

// Reach is the server's public address or, with none, its private one.
func (s Server) Reach() netip.Addr {
	if s.Address.IsValid() {
		return s.Address
	}
	return s.PrivateAddress
}

// OnLink is the address that the machine itself has on the link where Reach arrives.
func (s Server) OnLink() netip.Addr {
	if s.Translated {
		return s.PrivateAddress
	}
	return s.Reach()
}
