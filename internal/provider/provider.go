// Package provider defines what Atoll needs from a cloud. An implementation
// translates to one API and decides nothing: policy is the planner's.
package provider

import (
	"context"
	"errors"
	"net/netip"

	"github.com/atoll-project/atoll/internal/world"
)

// ErrNotOwned is wrapped by a call aimed at a resource of another owner.
var ErrNotOwned = errors.New("it does not carry this cluster's ID")

// Provider is one account of one cloud. Its methods are safe for concurrent use.
type Provider interface {
	Reader
	Servers
}

// Cloud is any provider but static hosts.
type Cloud interface {
	Provider
	Networks
	Addresses
	Balancers
}

// Reader observes a cloud and changes nothing in it.
type Reader interface {
	// Project names the account that the credentials lead to. An identity is
	// bound to it, so that a wrong credential cannot look like an empty cloud.
	// Another name is accepted while the inventory has the cluster's network.
	Project(ctx context.Context) (string, error)
	// Inventory is complete or an error, never partial.
	Inventory(ctx context.Context) (world.Inventory, error)
}

// Networks manages the private network of a site.
type Networks interface {
	// CreateNetwork returns the owner's network, made now or by an earlier call.
	CreateNetwork(ctx context.Context, req NetworkRequest) (world.Network, error)
	// DeleteNetwork succeeds if the network is gone already, and fails while it has servers, addresses or balancers.
	DeleteNetwork(ctx context.Context, owner world.Owner, id string) error
}

// NetworkRequest describes a network to create.
type NetworkRequest struct {
	Owner world.Owner
	// Avoid lists ranges that the subnet must not overlap.
	Avoid []netip.Prefix
	// Open is all that the cloud's firewall is to let in from outside the subnet, where it has one.
	Open []world.Opening
}

// Servers manages machines.
type Servers interface {
	// CreateServer returns once the cloud has accepted the server, which may still be starting.
	CreateServer(ctx context.Context, req ServerRequest) (world.Server, error)
	// StartServer boots a stopped server, and succeeds on a running one.
	StartServer(ctx context.Context, owner world.Owner, id string) (world.Server, error)
	// DeleteServer returns once the server is gone, and succeeds if it was already.
	DeleteServer(ctx context.Context, owner world.Owner, id string) error
}

// ServerRequest describes a server to create. Its host name is Tags.Machine.
type ServerRequest struct {
	Tags world.ServerTags
	// Nonce is the same for every attempt to create one machine. A cloud with
	// idempotency tokens answers a repeat with the first server.
	Nonce     string
	NetworkID string
	Size      string
	Image     string
	Zone      string
	// DiskGiB is the size of the root disk, or 0 for the cloud's default.
	DiskGiB  int
	DiskType string
	// Private asks for no public address. The server still reaches other sites, through NAT.
	Private bool
	// UserData is a cloud-config document. It may hold a key, so it is never logged.
	UserData []byte
}

// Addresses manages floating addresses.
type Addresses interface {
	// PutAddress retags the address with the request's ID. With none it borrows the
	// request's IP or allocates one, and a repeat returns the first.
	PutAddress(ctx context.Context, req AddressRequest) (world.Address, error)
	// DeleteAddress succeeds if the address is gone already, and fails while a balancer has it.
	DeleteAddress(ctx context.Context, owner world.Owner, id string) error
	// ReleaseAddress only takes the owner's tags off, so that the IP can be borrowed again.
	ReleaseAddress(ctx context.Context, owner world.Owner, id string) error
}

// AddressRequest describes a floating address.
type AddressRequest struct {
	world.Address
	// One of these two is set, as for a balancer.
	NetworkID, SubnetID string
	IPv6                bool
}

// Balancers manages a cloud's own balancers.
type Balancers interface {
	// PutBalancer changes the balancer with the request's ID, and drops no connection that
	// it still has a backend for. With no ID it creates one, and a repeat returns the first.
	PutBalancer(ctx context.Context, req BalancerRequest) (world.Balancer, error)
	// DeleteBalancer returns once the balancer is gone, and leaves its floating addresses.
	DeleteBalancer(ctx context.Context, owner world.Owner, id string) error
}

// BalancerRequest describes a balancer.
type BalancerRequest struct {
	ID        string
	Owner     world.Owner
	NetworkID string
	// SubnetID is set in place of NetworkID for a network that others have made.
	SubnetID string
	// Replace allows a new one to take the place of one that is broken.
	Replace bool
	world.BalancerSettings
}

// AddressRouter is a cloud whose floating addresses move only when it is asked.
type AddressRouter interface {
	// RouteAddress returns once the address's traffic goes to the server.
	RouteAddress(ctx context.Context, owner world.Owner, id, serverID string) error
}

// Restarter is a cloud that can reboot a server whose system does not answer.
type Restarter interface {
	// RestartServer returns once the cloud has accepted that, or may have. It never asks twice.
	RestartServer(ctx context.Context, owner world.Owner, id string) error
}

// Neighbourly is a cloud where Atoll can serve machines that others have made, and take over their balancers.
type Neighbourly interface {
	Cloud
	// AllServers lists every server of the project. Of its tags each has only its name, as Machine.
	AllServers(ctx context.Context) ([]world.Server, error)
	// IsGone asks for one server, and is true only if the cloud itself says that there is none.
	IsGone(ctx context.Context, id string) (bool, error)
	// AdoptBalancer marks a balancer as the owner's, with its addresses, and changes nothing that clients see. It can be repeated.
	AdoptBalancer(ctx context.Context, req Adoption) error
}

// Adoption describes a balancer to take over. It fails unless the balancer is as Private says.
type Adoption struct {
	BalancerRequest
	// Addresses are those that it is to have. One with no IP stands for the floating IP that it has now.
	Addresses []world.Address
}

// HostKeyReader is a cloud that publishes its servers' SSH host keys, so that user data need hold none.
type HostKeyReader interface {
	// HostKeys waits until there are some, and returns each as "TYPE BASE64".
	HostKeys(ctx context.Context, owner world.Owner, id string) ([]string, error)
}

// WriteChecker is a cloud that has read-only credentials.
type WriteChecker interface {
	// CheckWrite fails if the credentials may change nothing, and changes nothing itself.
	CheckWrite(ctx context.Context) error
}

// ImageFetcher is a provider whose machine images are kept on the operator's host.
type ImageFetcher interface {
	// FetchImage puts an image in the cache unless it is there, and describes
	// slow work to progress in short phrases.
	FetchImage(ctx context.Context, image string, progress func(status string)) error
}
