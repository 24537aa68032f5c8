//go:build linux

package cloud

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

// ListenInside listens where the machines reach it, at any site's gateway.
func (c *Cloud) ListenInside(ctx context.Context) (listener net.Listener, err error) {
	err = c.router.Do(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp4", fmt.Sprint(":", api.InsidePort))
		return err
	})
	return listener, err
}

// InsideToken is empty until somebody has asked for access.
func (c *Cloud) InsideToken() string { return c.snapshot().InsideToken }

// Access returns what a machine needs to call the API. The token lasts until the cloud is empty.
func (c *Cloud) Access(context.Context, struct{}) (access api.Access, err error) {
	err = c.update(func(next *state.State) error {
		if len(next.Networks) == 0 {
			return api.Errorf(api.NotFound, "the cloud has no network: create one first")
		}
		if next.InsideToken == "" {
			next.InsideToken = rand.Text()
		}
		access = api.Access{Gateway: api.GatewayOf(next.Networks[0].Subnet.Addr()), Token: next.InsideToken}
		return nil
	})
	return access, err
}
