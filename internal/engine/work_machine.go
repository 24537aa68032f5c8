package engine

import (
	"context"
	"time"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const agentBootLimit = 5 * time.Minute

// reporting is the work of a step that ends with a machine's report.
func reporting(name string, do func(context.Context) (world.Report, error)) work {
	return func(ctx context.Context) ([]world.Fact, error) {
		report, err := do(ctx)
		return []world.Fact{world.AgentSeen{Machine: name, Agent: world.Have(report)}}, err
	}
}

func (r *run) createServer(s plan.CreateServer) work {
	return func(ctx context.Context) ([]world.Fact, error) {
		userData, err := r.Machines.UserData(s.Tags)
		if err != nil {
			return nil, err
		}
		server, err := r.Providers[s.Tags.Owner.Site].CreateServer(ctx, provider.ServerRequest{
			Tags: s.Tags, Nonce: s.Nonce, NetworkID: s.NetworkID, Size: s.Size, Image: s.Image, Zone: s.Zone, DiskGiB: s.DiskGiB,
			DiskType: s.DiskType, Private: s.Private, UserData: userData,
		})
		return []world.Fact{world.ServerSeen{Server: server}}, err
	}
}

func (r *run) startServer(s plan.StartServer, progress func(string)) work {
	return func(ctx context.Context) ([]world.Fact, error) {
		server, err := r.Providers[s.Server.Tags.Owner.Site].StartServer(ctx, s.Server.Tags.Owner, s.Server.ID)
		if err != nil || !s.AwaitAgent {
			return []world.Fact{world.ServerStarted{Server: server}}, err
		}
		progress("waiting for its agent")
		var agent world.Seen[world.Report]
		err = wait.For(ctx, "its agent to answer", agentBootLimit, func(ctx context.Context) error {
			agent = r.Machines.Report(ctx, server)
			return agent.Err
		})
		server.State = world.ServerRunning
		return []world.Fact{world.ServerStarted{Server: server}, world.AgentSeen{Machine: server.Tags.Machine, Agent: agent}}, err
	}
}

func (r *run) configure(s plan.Configure, progress func(string)) work {
	delivery := Delivery{Server: s.Machine.Server, Last: r.w.Machines[s.Machine.Name].Agent.Value, Renew: s.Renew, Donors: ControlPlanes(r.w)}
	return reporting(s.Machine.Name, func(ctx context.Context) (world.Report, error) {
		delivery.Node = render.Document(s.Cluster, s.Machine)
		return r.Machines.Configure(ctx, delivery, progress)
	})
}

// sendRoster does not fail for one machine: that one becomes unknown, and the planner goes on from there.
func (r *run) sendRoster(s plan.SendRoster) work {
	roster, facts := render.Roster(r.goal.Spec.Network, r.w.Record.Value), s.Predict(r.w)
	return func(ctx context.Context) ([]world.Fact, error) {
		for i, err := range each(s.To, func(_ int, server world.Server) error { return r.Machines.SendRoster(ctx, server, roster) }) {
			if err != nil {
				facts[i] = world.AgentSeen{Machine: s.To[i].Tags.Machine, Agent: world.Failed[world.Report](err)}
			}
		}
		return facts, ctx.Err()
	}
}
