package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const agentBootLimit = 5 * time.Minute

// work is a step's I/O. It has copied what it needs, and its facts count only if it succeeds.
type work func(context.Context) ([]world.Fact, error)

// expecting is the work of a step whose outcome is exactly what it predicts.
func (r *run) expecting(step plan.Step, do func(context.Context) error) work {
	facts := step.Predict(r.w)
	return func(ctx context.Context) ([]world.Fact, error) { return facts, do(ctx) }
}

func (r *run) work(step plan.Step) work {
	h := step.Header()
	progress := func(note string) { r.observer.StepProgress(h, note) }
	switch s := step.(type) {
	case plan.Note:
		return r.expecting(s, func(context.Context) error { return nil })
	case plan.CreateIdentity:
		return func(ctx context.Context) ([]world.Fact, error) {
			identity, err := r.Vault.CreateIdentity(ctx, h.Name, s.Projects)
			return []world.Fact{world.IdentitySeen{Identity: world.Have(identity)}}, err
		}
	case plan.UpdateIdentity:
		return r.expecting(s, func(ctx context.Context) error { return r.updateIdentity(ctx, s.Identity) })
	case plan.RetireIdentity:
		return r.expecting(s, r.Vault.RetireIdentity)
	case plan.EnsureNetwork:
		return func(ctx context.Context) ([]world.Fact, error) {
			network, err := r.Providers[s.Owner.Site].CreateNetwork(ctx, provider.NetworkRequest{Owner: s.Owner, Avoid: s.Avoid})
			return []world.Fact{world.NetworkSeen{Site: s.Owner.Site, Network: world.Have(network)}}, err
		}
	case plan.DeleteNetwork:
		return r.expecting(s, func(ctx context.Context) error {
			return r.Providers[s.Network.Owner.Site].DeleteNetwork(ctx, s.Network.Owner, s.Network.ID)
		})
	case plan.CreateServer:
		return r.createServer(s)
	case plan.StartServer:
		return r.startServer(s, progress)
	case plan.DeleteServer:
		return r.expecting(s, func(ctx context.Context) error {
			return r.Providers[s.Server.Tags.Owner.Site].DeleteServer(ctx, s.Server.Tags.Owner, s.Server.ID)
		})
	case plan.Enrol:
		return func(ctx context.Context) ([]world.Fact, error) {
			report, err := r.Machines.Enrol(ctx, s.Server, s.First, progress)
			return s.Outcome(report), err
		}
	case plan.Configure:
		last, donors := r.w.Machines[h.Name].Agent.Value, ControlPlanes(r.w)
		return func(ctx context.Context) ([]world.Fact, error) {
			report, err := r.Machines.Configure(ctx, s.Machine.Server, render.Document(s.Cluster, s.Machine), last, donors, progress)
			return []world.Fact{world.AgentSeen{Machine: h.Name, Agent: world.Have(report)}}, err
		}
	case plan.SendRoster:
		roster := render.Roster(r.goal.Spec.Network, r.w.Record.Value)
		return r.expecting(s, func(ctx context.Context) error {
			return errors.Join(each(s.To, func(_ int, server world.Server) error { return r.Machines.SendRoster(ctx, server, roster) })...)
		})
	case plan.MarkNode:
		via := ControlPlanes(r.w)
		return func(ctx context.Context) ([]world.Fact, error) {
			node, err := r.Kubernetes.Mark(ctx, via, h.Name, s.Marks)
			return []world.Fact{world.NodeSeen{Machine: h.Name, Node: world.Have(node)}}, err
		}
	case plan.ApplyAddon:
		via := ControlPlanes(r.w)
		return r.expecting(s, func(ctx context.Context) error { return r.Kubernetes.Apply(ctx, via, s.Addon) })
	}
	return func(context.Context) ([]world.Fact, error) {
		return nil, fmt.Errorf("the engine cannot run a %T; this is a fault in Atoll, please report it", step)
	}
}

// updateIdentity runs on the run's own goroutine. At birth the record moves
// first, so that a born cluster always has it.
func (r *run) updateIdentity(ctx context.Context, identity world.Identity) error {
	if identity.Born == r.w.Identity.Value.Born {
		return r.Vault.UpdateIdentity(ctx, identity)
	}
	if err := r.storeOnControlPlane(ctx, r.w.Record.Value); err != nil {
		return err
	}
	r.locked = true
	if err := r.Vault.UpdateIdentity(ctx, identity); err != nil {
		return err
	}
	// From here on the identity must count as written, and the next save drops a copy that stays.
	_ = r.Vault.DropRecord(ctx)
	return nil
}

func (r *run) createServer(s plan.CreateServer) work {
	return func(ctx context.Context) ([]world.Fact, error) {
		userData, err := r.Machines.UserData(s.Tags.Machine)
		if err != nil {
			return nil, err
		}
		server, err := r.Providers[s.Tags.Owner.Site].CreateServer(ctx, provider.ServerRequest{
			Tags: s.Tags, Nonce: s.Nonce, NetworkID: s.NetworkID, Size: s.Size, Image: s.Image, Zone: s.Zone, UserData: userData,
		})
		return []world.Fact{world.ServerSeen{Server: server}}, err
	}
}

func (r *run) startServer(s plan.StartServer, progress func(string)) work {
	return func(ctx context.Context) ([]world.Fact, error) {
		server, err := r.Providers[s.Server.Tags.Owner.Site].StartServer(ctx, s.Server.Tags.Owner, s.Server.ID)
		if err != nil || !s.AwaitAgent {
			return []world.Fact{world.ServerSeen{Server: server}}, err
		}
		progress("waiting for its agent")
		var agent world.Seen[world.Report]
		err = wait.For(ctx, "its agent to answer", agentBootLimit, func(ctx context.Context) error {
			agent = r.Machines.Report(ctx, server)
			return agent.Err
		})
		server.State = world.ServerRunning
		return []world.Fact{world.ServerSeen{Server: server}, world.AgentSeen{Machine: server.Tags.Machine, Agent: agent}}, err
	}
}
