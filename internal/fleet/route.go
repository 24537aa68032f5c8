package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// Route says how the machines of one site are reached. With nothing set, they are dialled directly.
type Route struct {
	// Login is for static hosts, which have none of the cluster's SSH keys.
	Login func(context.Context, world.Server) (*remote.Client, error)
	// HostKeys is set if the cloud publishes those of a new server.
	HostKeys func(ctx context.Context, owner world.Owner, id string) ([]string, error)
	// Jump gives a jump host that others run, and Bastions lists the cluster's own.
	Jump     func(context.Context) (*remote.Client, error)
	Bastions func(context.Context) ([]world.Server, error)
}

// via returns the connection to go through, or nil.
func (f *Fleet) via(ctx context.Context, server world.Server) (*remote.Client, error) {
	site := server.Tags.Owner.Site
	switch route := f.Routes[site]; {
	case route.Jump != nil:
		return route.Jump(ctx)
	case route.Bastions == nil || (server.Tags.Role == string(spec.Bastion) && server.Address.IsValid()):
		return nil, nil
	}
	f.mu.Lock()
	last, known := f.bastions[site]
	f.mu.Unlock()
	if known {
		if client, err := f.Connect(ctx, last); err == nil {
			return client, nil
		}
	}
	bastions, err := f.Routes[site].Bastions(ctx)
	failures := []error{errors.New("no bastion answers"), err}
	for _, bastion := range slices.DeleteFunc(bastions, func(s world.Server) bool { return s.State != world.ServerRunning || !s.Address.IsValid() }) {
		client, err := f.Connect(ctx, bastion)
		if err == nil {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.bastions[site] = bastion
			return client, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", bastion.Tags.Machine, err))
	}
	return nil, errors.Join(failures...)
}

// Part ends the connection to a server that is about to go, with those that go
// through it. Once it has gone, nothing would tell either end.
func (f *Fleet) Part(server world.Server) {
	if server.SSH.IsValid() {
		return
	}
	f.mu.Lock()
	f.parted[server.ID] = true
	f.mu.Unlock()
	f.lines.Close(func(key lineKey) bool { return key.id == server.ID })
}
