// Package cloudscale is the provider for cloudscale.ch.
package cloudscale

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const defaultURL = "https://api.cloudscale.ch"

// MoveTime is how long the vendor's own tests give a floating IP to arrive at its new target.
const MoveTime = 20 * time.Second

// Options configures a Provider.
type Options struct {
	// Site is the provider's name in the spec.
	Site string
	Spec spec.Cloudscale
	// Token is called at the first request, so that a command that makes none needs none.
	Token    func() (string, error)
	Accounts *cloudhttp.Accounts
	// MoveTime is waited out after a floating IP has left a target, since the API does not show when traffic has.
	MoveTime time.Duration
	// Mine picks the clusters whose resources are listed in full. Of the others, Inventory gives only the owners.
	Mine func(clusterID string) bool
}

// Provider is one region of one cloudscale project.
type Provider struct {
	Options
	api    *cloudhttp.Client
	turns  provider.Turns
	groups groups

	mu sync.Mutex
	// catalog is read once, and so is each of the networks that servers are made in.
	catalog  *world.Catalog
	networks map[string]network
}

var (
	_ provider.Restarter     = (*Provider)(nil)
	_ provider.Neighbourly   = (*Provider)(nil)
	_ provider.AddressRouter = (*Provider)(nil)
	_ provider.HostKeyReader = (*Provider)(nil)
	_ provider.WriteChecker  = (*Provider)(nil)
)

// New does no I/O.
func New(options Options) *Provider {
	base := strings.TrimSuffix(strings.TrimRight(cmp.Or(options.Spec.URL, defaultURL), "/"), "/v1") + "/v1"
	options.Token = sync.OnceValues(options.Token)
	// The vendor states no limit.
	limits := cloudhttp.Limits{PerSecond: float64(options.Spec.RequestsPerSecond), Burst: 4 * options.Spec.RequestsPerSecond, Writes: 32}
	return &Provider{
		Options: options, networks: map[string]network{},
		api: &cloudhttp.Client{Base: base, Token: options.Token, Budget: options.Accounts.Budget(fmt.Sprint(base, options.Spec.Token), limits)},
	}
}

// Project goes by the token, since the API does not name the project that it belongs to.
func (p *Provider) Project(context.Context) (string, error) {
	token, err := p.Token()
	sum := sha256.Sum256([]byte("atoll cloudscale project\n" + token))
	return fmt.Sprintf("%x (its token's fingerprint)", sum[:5]), err
}

// CheckWrite asks to delete a thing that cannot exist.
func (p *Provider) CheckWrite(ctx context.Context) error {
	err := p.delete(ctx, groupsPath, "00000000-0000-4000-8000-000000000000")
	if cloudhttp.HasStatus(err, http.StatusBadRequest) {
		return nil
	}
	return failed(err, "check", "for write access")
}

// Inventory takes the same number of requests whatever the number of servers.
func (p *Provider) Inventory(ctx context.Context) (world.Inventory, error) {
	inventory, err := p.inventory(ctx)
	if err != nil {
		return world.Inventory{}, failed(err, "list", "the project")
	}
	return inventory, nil
}

func (p *Provider) inventory(ctx context.Context) (inventory world.Inventory, err error) {
	// One request alone finds out about a wrong token.
	networks, err := withTag[network](ctx, p, networksPath, provider.ClusterIDTag, "")
	if err != nil {
		return inventory, err
	}
	var (
		servers   []server
		floating  []floatingIP
		balancers []balancer
		parts     balancerParts
	)
	reads, reading := errgroup.WithContext(ctx)
	reads.Go(func() (err error) { inventory.Catalog, err = p.readCatalog(reading); return err })
	reads.Go(func() (err error) {
		servers, err = withTag[server](reading, p, serversPath, provider.ClusterIDTag, "")
		return err
	})
	reads.Go(func() (err error) {
		floating, err = withTag[floatingIP](reading, p, floatingPath, provider.ClusterIDTag, "")
		return err
	})
	reads.Go(func() (err error) {
		if balancers, err = withTag[balancer](reading, p, balancersPath, provider.ClusterIDTag, ""); err == nil {
			parts, err = p.readParts(reading, slices.DeleteFunc(slices.Clone(balancers), func(b balancer) bool { return !p.inFull(b.Tags) }))
		}
		return err
	})
	if err := reads.Wait(); err != nil {
		return inventory, err
	}
	var errs [4]error
	inventory.Networks, errs[0] = translate(p, networks, p.toNetwork)
	inventory.Servers, errs[1] = translate(p, servers, toServer)
	inventory.Addresses, errs[2] = translate(p, floating, toAddress)
	inventory.Balancers, errs[3] = translate(p, balancers, func(b balancer) (world.Balancer, error) { return toBalancer(b, parts, floating) })
	return inventory, errors.Join(errs[:]...)
}

func (p *Provider) inFull(tags provider.Tags) bool {
	owner, _ := tags.Owner() // translate reports it.
	return tags.IsAtolls() && owner.Site == p.Site && p.Mine(owner.ClusterID)
}

// translate leaves out another cluster's thing that this Atoll cannot read, so that no neighbour can stop it.
func translate[From tagged, To any](p *Provider, listed []From, to func(From) (To, error)) (all []To, err error) {
	for _, o := range listed {
		if !o.tags().IsAtolls() {
			continue
		}
		if translated, failure := to(o); failure == nil {
			all = append(all, translated)
		} else if p.Mine(o.tags()[provider.ClusterIDTag]) {
			err = errors.Join(err, failure)
		}
	}
	return all, err
}
