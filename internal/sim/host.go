package sim

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/client"
	"github.com/atoll-project/atoll/internal/localcloud/image"
	"github.com/atoll-project/atoll/internal/localcloud/process"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

// Host is a ground of real machines: a local cloud of the simulator's own, with one network as the public one.
type Host struct {
	*client.Client
	name, cache, temporary, public string
	subnet                         netip.Prefix
}

// NewHost keeps its machines in home or, with none, in a temporary directory. verb must make this program run localcloud.Main.
// Hosts with one home and different names can reach each other's public addresses.
func NewHost(name, home, verb string) (*Host, error) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return nil, errors.New("machines need Linux and root; run this with sudo")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	usual, _ := os.UserCacheDir() // With none, the image is reported missing.
	h := &Host{name: name}
	if h.cache, err = filepath.Abs(cmp.Or(os.Getenv("ATOLL_CACHE"), filepath.Join(usual, "atoll"))); err != nil {
		return nil, err
	}
	if home == "" {
		if home, err = os.MkdirTemp("", "atoll-sim"); err != nil {
			return nil, err
		}
		h.temporary = home
	}
	dir, err := state.In(home)
	h.Client = client.New(dir, process.Program{Path: self, Args: []string{self, verb}})
	return h, err
}

func (h *Host) network(ctx context.Context) (string, error) {
	if h.public != "" {
		return h.public, nil
	}
	// The simulated private networks may lie anywhere in 172.16.0.0/12.
	avoid := []netip.Prefix{netip.MustParsePrefix("172.16.0.0/12")}
	n, err := h.PutNetwork(ctx, api.NetworkRequest{Key: "public-" + h.name, Settings: api.NetworkSettings{MTU: 1500}, Avoid: avoid})
	h.public, h.subnet = n.ID, n.Subnet
	return n.ID, err
}

// Address is where both the machines and the host itself reach the host.
func (h *Host) Address(ctx context.Context) (netip.Addr, error) {
	_, err := h.network(ctx)
	return api.GatewayOf(h.subnet.Addr()).Next(), err
}

// CreateServer builds the image first if the cache lacks it.
func (h *Host) CreateServer(ctx context.Context, req api.ServerRequest) (s api.Server, err error) {
	if req.NetworkID, err = h.network(ctx); err != nil {
		return s, err
	}
	req.Cache = h.cache
	if s, err = h.Client.CreateServer(ctx, req); !api.Is(err, api.ImageMissing) {
		return s, err
	}
	found, err := image.Find(req.Image)
	if err == nil {
		err = found.Fetch(ctx, h.cache, func(string) {})
	}
	if err != nil {
		return s, err
	}
	return h.Client.CreateServer(ctx, req)
}

// PutAddress implements Ground.
func (h *Host) PutAddress(ctx context.Context, req api.Address) (a api.Address, err error) {
	if req.NetworkID, err = h.network(ctx); err != nil {
		return a, err
	}
	return h.Client.PutAddress(ctx, req)
}

// PutBalancer implements Ground.
func (h *Host) PutBalancer(ctx context.Context, req api.Balancer) (b api.Balancer, err error) {
	if req.NetworkID, err = h.network(ctx); err != nil {
		return b, err
	}
	return h.Client.PutBalancer(ctx, req)
}

// PutGateway implements Ground.
func (h *Host) PutGateway(ctx context.Context, req api.Gateway) error {
	if _, err := h.network(ctx); err != nil {
		return err
	}
	return h.Client.PutGateway(ctx, req)
}

// Close removes what this host has made, since the simulator's own records end with it.
func (h *Host) Close(ctx context.Context) error {
	all, err := h.Inventory(ctx)
	for _, s := range all.Servers {
		if s.NetworkID == h.public {
			err = errors.Join(err, h.DeleteServer(ctx, s.ID))
		}
	}
	for _, b := range all.Balancers {
		if b.NetworkID == h.public {
			err = errors.Join(err, h.DeleteBalancer(ctx, b.ID))
		}
	}
	for _, a := range all.Addresses {
		if a.NetworkID == h.public {
			err = errors.Join(err, h.DeleteAddress(ctx, a.ID))
		}
	}
	if h.public != "" {
		err = errors.Join(err, h.DeleteNetwork(ctx, h.public))
	}
	if err != nil || h.temporary == "" {
		return err
	}
	return os.RemoveAll(h.temporary)
}
