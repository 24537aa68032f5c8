package engine

import (
	"context"
	"errors"
	"io"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// changingEtcd is the work of a step that ends with the member list.
func (r *run) changingEtcd(do func(context.Context, []world.Server) (world.Etcd, error)) work {
	via := ControlPlanes(r.w)
	return func(ctx context.Context) ([]world.Fact, error) {
		etcd, err := do(ctx, via)
		return []world.Fact{world.EtcdSeen{Etcd: world.Have(etcd)}}, err
	}
}

func (r *run) addMember(s plan.AddMember) work {
	return r.changingEtcd(func(ctx context.Context, via []world.Server) (world.Etcd, error) {
		if s.Token != "" {
			if err := r.Machines.ResetEtcd(ctx, s.Server, nodedoc.EtcdReset{Token: s.Token}, nil); err != nil {
				return world.Etcd{}, err
			}
		}
		return r.Etcd.AddLearner(ctx, via, s.PeerURL)
	})
}

func (r *run) seedEtcd(s plan.SeedEtcd, progress func(string)) work {
	return func(ctx context.Context) (facts []world.Fact, err error) {
		reset := nodedoc.EtcdReset{Token: s.Rebuild.Token, Name: s.Seed.Name, PeerURL: s.PeerURL}
		var snapshot io.ReadCloser
		if s.Rebuild.Backup != "" {
			progress("reading backup " + s.Rebuild.Backup)
			if reset.Blob, snapshot, err = r.Backups.Open(ctx, s.Rebuild.Backup); err != nil {
				return nil, err
			}
			defer snapshot.Close()
		}
		progress("restoring etcd's data")
		starting := errors.New("it is starting again")
		return []world.Fact{
			world.EtcdSeeded{Seed: s.Seed},
			world.APISeen{API: world.Failed[world.API](starting)},
			world.EtcdSeen{Etcd: world.Failed[world.Etcd](starting)},
		}, r.Machines.ResetEtcd(ctx, s.Server, reset, snapshot)
	}
}

func (r *run) takeBackup(s plan.TakeBackup, progress func(string)) work {
	via, record := ControlPlanes(r.w), r.w.Record.Value.Clone()
	return r.expecting(s, func(ctx context.Context) error {
		id, err := r.Backups.Create(ctx, via, record, s.Kubernetes.String())
		if err == nil {
			progress("stored as " + id)
		}
		return err
	})
}

// NewestVersion is the newest Kubernetes that may have written to etcd.
func NewestVersion(w *world.World, controlPlanes []world.Server) string {
	var newest spec.Version
	for _, server := range controlPlanes {
		var version spec.Version
		if version.UnmarshalText([]byte(w.Machines[server.Tags.Machine].Agent.Value.Kubernetes)) == nil && version.Compare(newest) > 0 {
			newest = version
		}
	}
	if newest == (spec.Version{}) {
		return ""
	}
	return newest.String()
}
