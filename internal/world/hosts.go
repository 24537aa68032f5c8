package world

import "net/netip"

// Claim is how to find a static host that may carry the cluster's marker. The
// identity keeps it, since the host must be found after it has left the spec, and with no record.
type Claim struct {
	Site           string         `json:"site"`
	Pool           string         `json:"pool"`
	Role           string         `json:"role"`
	SSH            netip.AddrPort `json:"ssh"`
	PrivateAddress netip.Addr     `json:"privateAddress,omitzero"`
	// Private is set if other sites cannot reach the address in SSH.
	Private bool   `json:"private,omitempty"`
	HostKey string `json:"hostKey,omitempty"`
}

// Server is the host of a claim as a running server.
func (c Claim) Server(tags ServerTags) Server {
	server := Server{
		ID: "host-" + tags.Machine, Tags: tags, State: ServerRunning, SSH: c.SSH, Address: c.SSH.Addr(), PrivateAddress: c.PrivateAddress,
		ProviderID: "static://" + c.Site + "/" + tags.Machine, Region: c.Site, Size: "static",
	}
	if c.Private {
		if server.Address = (netip.Addr{}); !c.PrivateAddress.IsValid() {
			server.PrivateAddress = c.SSH.Addr()
		}
	}
	return server
}

// Vacancy is what was found at the address of a static host in the spec.
type Vacancy struct {
	// Problem says why it could not be asked, or cannot be used.
	Problem string
	// ClaimedBy is from its marker, if it has one.
	ClaimedBy Owner
}
