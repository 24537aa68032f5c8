package cloudscale

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	groupSize = 4
	nonceTag  = "atoll-nonce"
)

// groups counts the places in anti-affinity groups while servers are being made, which no list shows yet.
type groups struct {
	mu     sync.Mutex
	byName map[string]*family
}

// family is the groups of one pool, or of the whole control plane.
type family struct {
	taken   []*places
	pending int
}

type places struct {
	group string
	count int
}

func (g *groups) family(key string) (f *family, idle bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byName == nil {
		g.byName = map[string]*family{}
	}
	if g.byName[key] == nil {
		g.byName[key] = &family{}
	}
	f = g.byName[key]
	f.pending++
	return f, f.pending == 1
}

func (g *groups) done(f *family) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f.pending--
}

// takePlace finds a group with room, or makes one. done must be called once the server exists or has failed.
func (p *Provider) takePlace(ctx context.Context, tags world.ServerTags) (id string, done func(), err error) {
	owner, name := tags.Owner, tags.Pool
	if tags.Role == string(spec.ControlPlane) {
		name = tags.Role
	}
	key := "groups " + owner.ClusterID + " " + name
	release, err := p.turns.Take(ctx, key)
	if err != nil {
		return "", nil, err
	}
	defer release()
	f, idle := p.groups.family(key)
	done = func() { p.groups.done(f) }
	if id, err = p.placeIn(ctx, f, idle, owner, name); err != nil {
		done()
	}
	return id, done, err
}

func (p *Provider) placeIn(ctx context.Context, f *family, idle bool, owner world.Owner, name string) (string, error) {
	if idle {
		listed, err := owned[group](ctx, p, groupsPath, owner)
		if err != nil {
			return "", err
		}
		f.taken = nil
		for _, g := range listed {
			if g.Tags[provider.NameTag] == name {
				f.taken = append(f.taken, &places{g.UUID, len(g.Servers)})
			}
		}
	}
	// The fullest group keeps a newcomer apart from the most.
	var best *places
	for _, g := range f.taken {
		if g.count < groupSize && (best == nil || g.count > best.count) {
			best = g
		}
	}
	if best == nil {
		nonce := rand.Text()
		request := groupRequest{object{Name: nameFor(owner, name), Tags: provider.OwnerTags(owner).With(provider.Tags{provider.NameTag: name, nonceTag: nonce})}, p.Spec.Zone(), "anti-affinity"}
		made, err := cloudhttp.Create(ctx, p.api, groupsPath, request, amongOwn(p, groupsPath, owner, func(g group) bool { return g.Tags[nonceTag] == nonce }))
		if err != nil {
			return "", err
		}
		best = &places{group: made.UUID}
		f.taken = append(f.taken, best)
	}
	best.count++
	return best.group, nil
}

func (p *Provider) deleteGroups(ctx context.Context, owner world.Owner) error {
	all, err := owned[group](ctx, p, groupsPath, owner)
	for _, g := range all {
		if err := p.delete(ctx, groupsPath, g.UUID); err != nil {
			return err
		}
	}
	return err
}
