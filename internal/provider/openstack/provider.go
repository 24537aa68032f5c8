// Package openstack is the provider for OpenStack clouds.
package openstack

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/spec"
)

// changeLimit is how long the cloud may be at work on one thing.
const changeLimit = 8 * time.Minute

// Options configures a Provider.
type Options struct {
	// Site is the provider's name in the spec.
	Site    string
	Spec    spec.OpenStack
	Lent    *spec.ExistingNetwork
	Account *keystone.Account
	// Mine picks the clusters whose resources are listed in full. Of the others, Inventory gives only the owners.
	Mine func(clusterID string) bool
}

// Provider is one region of one OpenStack project.
type Provider struct {
	Options
	turns provider.Turns

	mu      sync.Mutex
	catalog *catalog
	// sites holds the networks that are known to be whole, by ID.
	sites map[string]site
	// joining counts, by server group, the servers that are being asked for.
	joining map[string]int
}

var (
	_ provider.Neighbourly = (*Provider)(nil)
	_ provider.Restarter   = (*Provider)(nil)
)

// New does no I/O.
func New(options Options) *Provider {
	return &Provider{Options: options, sites: map[string]site{}, joining: map[string]int{}}
}

// call is the provider once it has logged in.
type call struct {
	*Provider
	*keystone.Session
}

// with logs in, and names the work in any error.
func with[T any](ctx context.Context, p *Provider, what string, do func(call) (T, error)) (result T, err error) {
	session, err := p.Account.Session(ctx)
	if err != nil {
		return result, err
	}
	done, err := do(call{p, session})
	if err != nil {
		return result, fmt.Errorf("%s at OpenStack: %w", what, err)
	}
	return done, nil
}

func (p *Provider) do(ctx context.Context, what string, do func(call) error) error {
	_, err := with(ctx, p, what, func(c call) (struct{}, error) { return struct{}{}, do(c) })
	return err
}

// Project names the region too, since another one is as empty as another project.
func (p *Provider) Project(ctx context.Context) (string, error) {
	return with(ctx, p, "find the project", func(c call) (string, error) { return c.Session.Project + " in " + c.Region, nil })
}
