package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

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
		return r.inCloud(s.Owner.Site, func(ctx context.Context, cloud provider.Cloud) ([]world.Fact, error) {
			network, err := cloud.CreateNetwork(ctx, provider.NetworkRequest{Owner: s.Owner, Avoid: s.Avoid, Open: s.Open})
			return []world.Fact{world.NetworkSeen{Site: s.Owner.Site, Network: world.Have(network)}}, err
		})
	case plan.DeleteNetwork:
		facts := s.Predict(r.w)
		return r.inCloud(s.Network.Owner.Site, func(ctx context.Context, cloud provider.Cloud) ([]world.Fact, error) {
			return facts, cloud.DeleteNetwork(ctx, s.Network.Owner, s.Network.ID)
		})
	case plan.CreateServer:
		return r.createServer(s)
	case plan.StartServer:
		return r.startServer(s, progress)
	case plan.RestartServer:
		return r.expecting(s, func(ctx context.Context) error {
			restarter, can := r.Providers[s.Server.Tags.Owner.Site].(provider.Restarter)
			if !can {
				return errors.New("its provider cannot do that; restart it by hand")
			}
			return restarter.RestartServer(ctx, s.Server.Tags.Owner, s.Server.ID)
		})
	case plan.DeleteServer:
		r.Machines.Part(s.Server)
		return r.expecting(s, func(ctx context.Context) error {
			return r.Providers[s.Server.Tags.Owner.Site].DeleteServer(ctx, s.Server.Tags.Owner, s.Server.ID)
		})
	case plan.Enrol:
		return func(ctx context.Context) ([]world.Fact, error) {
			report, err := r.Machines.Enrol(ctx, s.Server, s.First, progress)
			return s.Outcome(report), err
		}
	case plan.Configure:
		return r.configure(s, progress)
	case plan.RebootMachine:
		return reporting(h.Name, func(ctx context.Context) (world.Report, error) {
			return r.Machines.Reboot(ctx, s.Server, s.BootID, progress)
		})
	case plan.RestartKubelet:
		return reporting(h.Name, func(ctx context.Context) (world.Report, error) { return r.Machines.RestartKubelet(ctx, s.Server) })
	case plan.SendRoster:
		return r.sendRoster(s)
	case plan.AddMember:
		return r.addMember(s)
	case plan.PromoteMember:
		return r.changingEtcd(func(ctx context.Context, via []world.Server) (world.Etcd, error) {
			return r.Etcd.Promote(ctx, via, s.Member.ID)
		})
	case plan.RemoveMember:
		return r.changingEtcd(func(ctx context.Context, via []world.Server) (world.Etcd, error) {
			return r.Etcd.Remove(ctx, via, s.Member.ID)
		})
	case plan.SeedEtcd:
		return r.seedEtcd(s, progress)
	case plan.TakeBackup:
		return r.takeBackup(s, progress)
	case plan.MarkNode:
		return r.changingNode(h.Name, func(ctx context.Context, via []world.Server) (world.Node, error) {
			return r.Kubernetes.Mark(ctx, via, h.Name, s.Marks)
		})
	case plan.DrainNode:
		return r.changingNode(h.Name, func(ctx context.Context, via []world.Server) (world.Node, error) {
			return r.Kubernetes.Drain(ctx, via, h.Name, s.Timeout, s.Force, progress)
		})
	case plan.UncordonNode:
		return r.changingNode(h.Name, func(ctx context.Context, via []world.Server) (world.Node, error) {
			return r.Kubernetes.Uncordon(ctx, via, h.Name)
		})
	case plan.DeleteNode:
		via := ControlPlanes(r.w)
		return r.expecting(s, func(ctx context.Context) error { return r.Kubernetes.DeleteNode(ctx, via, h.Name) })
	case plan.ApplyAddon:
		via := ControlPlanes(r.w)
		return r.expecting(s, func(ctx context.Context) error { return r.Kubernetes.Apply(ctx, via, s.Addon) })
	}
	if work := r.trafficWork(step, progress); work != nil {
		return work
	}
	return func(context.Context) ([]world.Fact, error) {
		return nil, fmt.Errorf("the engine cannot run a %T; this is a fault in Atoll, please report it", step)
	}
}

// changingNode is the work of a step that ends with a Node.
func (r *run) changingNode(name string, do func(context.Context, []world.Server) (world.Node, error)) work {
	via := ControlPlanes(r.w)
	return func(ctx context.Context) ([]world.Fact, error) {
		node, err := do(ctx, via)
		return []world.Fact{world.NodeSeen{Machine: name, Node: world.Have(node)}}, err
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
