// Package client calls the local cloud's API, and starts its server when there is none.
package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/process"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

// Client reaches the cloud in one directory. Its methods are safe for concurrent
// use. Only PutNetwork starts a server for a cloud that holds nothing, and the
// call that leaves the cloud empty returns after the server has exited.
type Client struct {
	dir     state.Dir
	program process.Program
	// starting lets one call at a time start a server.
	starting chan struct{}
	// inside is set in place of the rest for a client on a machine, which can start no server.
	inside *api.Access
}

// New does no I/O. program must lead to localcloud.Main.
func New(dir state.Dir, program process.Program) *Client {
	return &Client{dir: dir, program: program, starting: make(chan struct{}, 1)}
}

// Inside returns a client for a process on one of the cloud's machines.
func Inside(access api.Access) *Client { return &Client{inside: &access} }

// Access returns what Inside takes.
func (c *Client) Access(ctx context.Context) (api.Access, error) {
	return post[api.Access](ctx, c, request{path: api.AccessPath, ifEmpty: noNetwork("")}, struct{}{})
}

// Inventory lists all that the cloud holds.
func (c *Client) Inventory(ctx context.Context) (api.Inventory, error) {
	return call[api.Inventory](ctx, c, request{method: http.MethodGet, path: api.InventoryPath})
}

// PutNetwork creates a network, or brings the one with the request's key in line.
func (c *Client) PutNetwork(ctx context.Context, req api.NetworkRequest) (api.Network, error) {
	return post[api.Network](ctx, c, request{path: api.NetworksPath, foundsCloud: true}, req)
}

// DeleteNetwork succeeds if the network is gone already.
func (c *Client) DeleteNetwork(ctx context.Context, id string) error {
	return c.delete(ctx, api.NetworksPath, id)
}

// CreateServer returns once the cloud has accepted the server.
func (c *Client) CreateServer(ctx context.Context, req api.ServerRequest) (api.Server, error) {
	return post[api.Server](ctx, c, request{path: api.ServersPath, ifEmpty: noNetwork(req.NetworkID)}, req)
}

// StartServer boots a server unless it is running.
func (c *Client) StartServer(ctx context.Context, id string) (api.Server, error) {
	return call[api.Server](ctx, c, request{
		method:  http.MethodPost,
		path:    api.ServersPath + "/" + url.PathEscape(id) + api.StartSuffix,
		ifEmpty: api.Errorf(api.NotFound, "the server %q does not exist", id),
	})
}

// StopServer cuts a server's power.
func (c *Client) StopServer(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodPost, path: api.ServersPath + "/" + url.PathEscape(id) + api.StopSuffix})
	return err
}

// HostKeys returns a server's public SSH keys, or none while its first boot has not ended.
func (c *Client) HostKeys(ctx context.Context, id string) ([]string, error) {
	return call[[]string](ctx, c, request{method: http.MethodGet, path: api.ServersPath + "/" + url.PathEscape(id) + api.HostKeysSuffix})
}

// PutGateway opens or closes a segment's way out.
func (c *Client) PutGateway(ctx context.Context, req api.Gateway) error {
	_, err := post[struct{}](ctx, c, request{path: api.GatewaysPath}, req)
	return err
}

// DeleteServer returns once the server is gone.
func (c *Client) DeleteServer(ctx context.Context, id string) error {
	return c.delete(ctx, api.ServersPath, id)
}

// PutAddress retags the address with the request's ID or key, or else makes one.
func (c *Client) PutAddress(ctx context.Context, req api.Address) (api.Address, error) {
	return post[api.Address](ctx, c, request{path: api.AddressesPath, ifEmpty: noNetwork(req.NetworkID)}, req)
}

// DeleteAddress succeeds if the address is gone already.
func (c *Client) DeleteAddress(ctx context.Context, id string) error {
	return c.delete(ctx, api.AddressesPath, id)
}

// PutBalancer changes the balancer with the request's ID or key, or else makes one.
func (c *Client) PutBalancer(ctx context.Context, req api.Balancer) (api.Balancer, error) {
	return post[api.Balancer](ctx, c, request{path: api.BalancersPath, ifEmpty: noNetwork(req.NetworkID)}, req)
}

// DeleteBalancer returns once the balancer is gone.
func (c *Client) DeleteBalancer(ctx context.Context, id string) error {
	return c.delete(ctx, api.BalancersPath, id)
}

func (c *Client) delete(ctx context.Context, collection, id string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: collection + "/" + url.PathEscape(id)})
	return err
}

func noNetwork(id string) error {
	return api.Errorf(api.NotFound, "there is no network %q: create it first", id)
}
