// Package sim has what the simulators of all clouds share: the ground that their resources stand on, and their faults.
package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"

	"github.com/atoll-project/atoll/internal/localcloud/api"
)

// Ground makes a simulated cloud's resources real, or only pretends to. It fills in the network
// of each request, which is the public one. Its methods must not run concurrently.
type Ground interface {
	Inventory(ctx context.Context) (api.Inventory, error)
	CreateServer(ctx context.Context, req api.ServerRequest) (api.Server, error)
	StartServer(ctx context.Context, id string) (api.Server, error)
	StopServer(ctx context.Context, id string) error
	DeleteServer(ctx context.Context, id string) error
	HostKeys(ctx context.Context, id string) ([]string, error)
	PutAddress(ctx context.Context, req api.Address) (api.Address, error)
	DeleteAddress(ctx context.Context, id string) error
	PutBalancer(ctx context.Context, req api.Balancer) (api.Balancer, error)
	DeleteBalancer(ctx context.Context, id string) error
	PutGateway(ctx context.Context, req api.Gateway) error
}

// Addresses hands out addresses from the ranges for benchmarks and documentation, which the internet does not route.
type Addresses struct{ v4, v6 netip.Addr }

// NewAddresses starts at a random place in 198.HALF.0.0/16, so that two simulators on one host seldom meet. half is 18 or 19.
func NewAddresses(half byte) *Addresses {
	start := byte(rand.N(200))
	return &Addresses{netip.AddrFrom4([4]byte{198, half, start, 0}), netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, half, start})}
}

// Next never returns an address twice.
func (a *Addresses) Next(ipv6 bool) netip.Addr {
	if ipv6 {
		a.v6 = a.v6.Next()
		return a.v6
	}
	for a.v4 = a.v4.Next(); a.v4.As4()[3] == 0 || a.v4.As4()[3] == 255; {
		a.v4 = a.v4.Next()
	}
	return a.v4
}

// NewUUID returns a random one.
func NewUUID() string {
	high, low := rand.Uint64(), rand.Uint64()
	return fmt.Sprintf("%08x-%04x-4%03x-8%03x-%012x", high>>32, high>>16&0xffff, high&0xfff, low>>52, low&(1<<48-1))
}
