// Package local is the provider for the local cloud, whose machines run on the
// operator's own Linux host.
package local

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/client"
	"github.com/atoll-project/atoll/internal/localcloud/image"
	"github.com/atoll-project/atoll/internal/localcloud/process"
	"github.com/atoll-project/atoll/internal/localcloud/state"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const defaultMTU = 1500

// Options configures a Provider.
type Options struct {
	// Site is the provider's name in the spec.
	Site string
	Spec spec.Local
	// Home and Cache are ATOLL_HOME and ATOLL_CACHE.
	Home, Cache string
	// Command starts a process that passes its further arguments to localcloud.Main.
	Command []string
}

// Provider is one site of the local cloud in one Atoll home.
type Provider struct {
	site     string
	settings api.NetworkSettings
	dir      state.Dir
	cache    string
	cloud    *client.Client
	// project is set inside a machine.
	project string
}

var (
	_ provider.Cloud        = (*Provider)(nil)
	_ provider.ImageFetcher = (*Provider)(nil)
)

// New checks that the host can run machines, and writes nothing.
func New(options Options) (*Provider, error) {
	if err := checkHost(); err != nil {
		return nil, err
	}
	if len(options.Command) == 0 {
		return nil, errors.New("the local provider was given no command that runs the cloud")
	}
	path, err := exec.LookPath(options.Command[0])
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, fmt.Errorf("find the program that runs the local cloud: %w", err)
	}
	dir, err := state.In(options.Home)
	if err != nil {
		return nil, err
	}
	cache, err := cachePath(options.Cache)
	if err != nil {
		return nil, err
	}
	return &Provider{
		site:     options.Site,
		settings: networkSettings(options.Spec),
		dir:      dir,
		cache:    cache,
		cloud:    client.New(dir, process.Program{Path: path, Args: options.Command}),
	}, nil
}

func checkHost() error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("the local provider runs machines on the host's Linux kernel, and this is %s: run Atoll in a Linux virtual machine, or use another provider", runtime.GOOS)
	}
	if os.Geteuid() != 0 {
		return errors.New("the local provider needs root, to make namespaces, mounts and network links: run the command again with sudo")
	}
	return nil
}

func cachePath(cache string) (string, error) {
	if cache == "" {
		return "", errors.New("the local provider has no cache for its images: set ATOLL_CACHE")
	}
	return filepath.Abs(cache)
}

// Project names this host and this Atoll home.
func (p *Provider) Project(context.Context) (string, error) {
	if p.project != "" {
		return p.project, nil
	}
	host, _ := os.ReadFile("/etc/machine-id")
	if host = bytes.TrimSpace(host); len(host) == 0 {
		return string(p.dir), nil
	}
	// The machine ID itself is not to be published, and an identity may be.
	sum := sha256.Sum256(append([]byte("atoll local cloud\n"), host...))
	return fmt.Sprintf("%s on host %x", p.dir, sum[:6]), nil
}

// Inventory lists the resources of all clusters and sites in the home.
func (p *Provider) Inventory(ctx context.Context) (world.Inventory, error) {
	listed, err := p.cloud.Inventory(ctx)
	if err != nil {
		return world.Inventory{}, fmt.Errorf("list the local cloud: %w", err)
	}
	var inventory world.Inventory
	var errs [4]error
	inventory.Networks, errs[0] = atolls(listed.Networks, func(n api.Network) api.Tags { return n.Tags }, p.toNetwork)
	inventory.Servers, errs[1] = atolls(listed.Servers, func(s api.Server) api.Tags { return s.Tags }, toServer)
	inventory.Addresses, errs[2] = atolls(listed.Addresses, func(a api.Address) api.Tags { return a.Tags }, toAddress)
	inventory.Balancers, errs[3] = atolls(listed.Balancers, func(b api.Balancer) api.Tags { return b.Tags }, toBalancer)
	if err := errors.Join(errs[:]...); err != nil {
		return world.Inventory{}, err
	}
	return inventory, nil
}

// atolls translates the resources that carry Atoll's tags.
func atolls[From, To any](listed []From, tags func(From) api.Tags, translate func(From) (To, error)) (all []To, err error) {
	for _, resource := range listed {
		if tags(resource).IsAtolls() {
			translated, failure := translate(resource)
			all, err = append(all, translated), errors.Join(err, failure)
		}
	}
	return all, err
}

// find reports whether the owner has all of some resources, and fails if another has one.
func (p *Provider) find(ctx context.Context, owner world.Owner, ids ...string) (bool, error) {
	listed, err := p.cloud.Inventory(ctx)
	tags := map[string]api.Tags{}
	for _, n := range listed.Networks {
		tags[n.ID] = n.Tags
	}
	for _, s := range listed.Servers {
		tags[s.ID] = s.Tags
	}
	for _, a := range listed.Addresses {
		tags[a.ID] = a.Tags
	}
	for _, b := range listed.Balancers {
		tags[b.ID] = b.Tags
	}
	all := true
	for _, id := range ids {
		found, exists := tags[id]
		if all = all && exists; exists && err == nil {
			err = found.CheckOwner(owner)
		}
	}
	return all && err == nil, err
}

func (p *Provider) delete(ctx context.Context, owner world.Owner, kind, id string, remove func(context.Context, string) error) error {
	found, err := p.find(ctx, owner, id)
	if found {
		err = remove(ctx, id)
	}
	if err != nil {
		return fmt.Errorf("delete the local %s %s: %w", kind, id, err)
	}
	return nil
}

// FetchImage builds an image into the cache unless it is there.
func (p *Provider) FetchImage(ctx context.Context, name string, progress func(status string)) error {
	return FetchImage(ctx, p.cache, name, progress)
}

// FetchImage builds an image into a cache unless it is there. progress may be nil.
func FetchImage(ctx context.Context, cache, name string, progress func(status string)) error {
	if err := checkHost(); err != nil {
		return err
	}
	found, err := image.Find(name)
	if err != nil {
		return err
	}
	if cache, err = cachePath(cache); err != nil {
		return err
	}
	if progress == nil {
		progress = func(string) {}
	}
	return found.Fetch(ctx, cache, progress)
}

// key scopes an idempotency token to a cluster.
func key(owner world.Owner, name string) string { return strconv.Quote(owner.ClusterID) + name }
