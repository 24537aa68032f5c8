package nodedoc

import "net/netip"

// Mesh is one machine's own mesh settings, kept at MeshPath.
type Mesh struct {
	Format  int          `json:"format"`
	Machine string       `json:"machine"`
	Address netip.Prefix `json:"address"`
	// Routes are the further ranges that leave through the mesh.
	Routes []netip.Prefix `json:"routes"`
	MTU    int            `json:"mtu"`
	// ServeRoster is set on control-plane machines, which the others pull from.
	ServeRoster bool `json:"serveRoster,omitempty"`
}

// Roster lists every machine of the mesh. It is apart from the documents, so
// that adding a machine updates no other.
type Roster struct {
	Format    int    `json:"format"`
	ClusterID string `json:"clusterID"`
	// Revision only grows; an agent keeps the highest it has seen.
	Revision int64  `json:"revision"`
	Peers    []Peer `json:"peers"`
}

// Peer is one machine in the roster.
type Peer struct {
	Name string `json:"name"`
	// Site is shared by machines that reach each other's private addresses.
	Site string `json:"site"`
	Key  string `json:"key"`
	// Address is invalid for a machine that other sites cannot reach.
	Address        netip.Addr   `json:"address"`
	PrivateAddress netip.Addr   `json:"privateAddress"`
	MeshAddress    netip.Addr   `json:"meshAddress"`
	Pods           netip.Prefix `json:"pods"`
	// ControlPlane marks the peers that serve the API and the roster.
	ControlPlane bool `json:"controlPlane,omitempty"`
	// RelayRank orders the peers that could pass on packets between two machines behind NAT, lowest first.
	RelayRank int `json:"relayRank,omitempty"`
}
