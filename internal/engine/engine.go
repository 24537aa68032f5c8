// Package engine does the planner's I/O: it reads the world, runs steps, holds
// the locks and stores the record. It knows no particular cloud and decides nothing.
package engine

import (
	"context"
	"io"
	"net/netip"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/world"
)

// Engine is the outside world, as interfaces. All of them are called from several goroutines.
type Engine struct {
	Vault Vault
	// Providers has one for each provider in the spec, by its name there.
	Providers map[string]provider.Provider
	// Zones has one for each DNS zone in the spec.
	Zones      map[string]Zone
	Machines   Machines
	Kubernetes Kubernetes
	Etcd       Etcd
	Backups    Backups
	// Holder tells other writers who has the lock.
	Holder string
}

// Vault keeps the identity, and the record while no control-plane machine can.
type Vault interface {
	Identity(ctx context.Context) (world.Seen[world.Identity], error)
	CreateIdentity(ctx context.Context, name string, projects map[string]string) (world.Identity, error)
	UpdateIdentity(ctx context.Context, identity world.Identity) error
	RetireIdentity(ctx context.Context) error
	Record(ctx context.Context) (world.Seen[*world.Record], error)
	SaveRecord(ctx context.Context, record *world.Record) error
	DropRecord(ctx context.Context) error
	// Lock keeps out other writers that use the same files.
	Lock(ctx context.Context, holder string) (unlock func(), err error)
}

// Machines reaches the agents.
type Machines interface {
	UserData(tags world.ServerTags) ([]byte, error)
	Enrol(ctx context.Context, server world.Server, first bool, progress func(string)) (world.Report, error)
	Report(ctx context.Context, server world.Server) world.Seen[world.Report]
	Configure(ctx context.Context, delivery Delivery, progress func(string)) (world.Report, error)
	Reboot(ctx context.Context, server world.Server, bootID string, progress func(string)) (world.Report, error)
	RestartKubelet(ctx context.Context, server world.Server) (world.Report, error)
	ResetEtcd(ctx context.Context, server world.Server, reset nodedoc.EtcdReset, snapshot io.Reader) error
	SendRoster(ctx context.Context, server world.Server, roster nodedoc.Roster) error
	SendTraffic(ctx context.Context, server world.Server, traffic nodedoc.Traffic, progress func(string)) (world.Report, error)
	AwaitIdle(ctx context.Context, server world.Server, ports []int, within time.Duration, progress func(string)) error
	// Part is told of a server that is about to be deleted.
	Part(server world.Server)
	// Record reads a control-plane machine's copy of the record.
	Record(ctx context.Context, server world.Server) (world.Seen[*world.Record], error)
	// Lock takes a control-plane machine's vote, and returns the revision of its copy.
	Lock(ctx context.Context, server world.Server, holder string) (Vote, int64, error)
}

// Delivery is a node document on its way to a machine.
type Delivery struct {
	Server world.Server
	Node   render.Node
	// Last is the machine's last report, which shows what it has already.
	Last world.Report
	// Renew issues every certificate again.
	Renew bool
	// Donors may have a loaded image that this host does not.
	Donors []world.Server
}

// Vote is one machine's share of the write lock. It is lost with the connection.
type Vote interface {
	Held() bool
	// Store replaces the machine's copy of the record.
	Store(ctx context.Context, record *world.Record) error
	Release()
}

// LockedError says that another writer has a machine's vote.
type LockedError struct{ Holder string }

func (e LockedError) Error() string {
	return "the cluster is locked by " + e.Holder + "; wait for that run to end"
}

// Kubernetes reaches the API through any of the given control-plane machines.
type Kubernetes interface {
	Read(ctx context.Context, via []world.Server, addons []render.Addon) (world.API, map[string]world.Node, error)
	Mark(ctx context.Context, via []world.Server, node string, marks world.Marks) (world.Node, error)
	Apply(ctx context.Context, via []world.Server, addon render.Addon) error
	Drain(ctx context.Context, via []world.Server, node string, timeout time.Duration, force bool, progress func(string)) (world.Node, error)
	Uncordon(ctx context.Context, via []world.Server, node string) (world.Node, error)
	DeleteNode(ctx context.Context, via []world.Server, node string) error
	// Certifies checks the API servers' certificates for a host, and Verify calls that host at an address.
	Certifies(ctx context.Context, via []world.Server, host string) error
	Verify(ctx context.Context, at netip.AddrPort, host string) error
}

// Zone keeps the cluster's names in one DNS zone.
type Zone interface {
	// Read returns the cluster's own names and the wanted ones.
	Read(ctx context.Context, clusterID string, wanted []string) (world.Zone, error)
	// Write fails if the name is no longer as in from.
	Write(ctx context.Context, clusterID, name string, from, to world.Name) error
}

// Etcd reaches the members on the given control-plane machines.
type Etcd interface {
	Read(ctx context.Context, via []world.Server) (world.Etcd, error)
	AddLearner(ctx context.Context, via []world.Server, peerURL string) (world.Etcd, error)
	Promote(ctx context.Context, via []world.Server, id uint64) (world.Etcd, error)
	Remove(ctx context.Context, via []world.Server, id uint64) (world.Etcd, error)
}

// Backups keeps snapshots of etcd, each with the record of its time.
type Backups interface {
	Create(ctx context.Context, via []world.Server, record *world.Record, kubernetes string) (id string, err error)
	Open(ctx context.Context, id string) (sha256 string, snapshot io.ReadCloser, err error)
}

// Observer follows a run. It is called from several goroutines.
type Observer interface {
	StepStarted(step plan.Header)
	StepProgress(step plan.Header, note string)
	StepEnded(step plan.Header, err error)
	// Round gives all present holds. phase may be called only during the call.
	Round(holds []plan.Hold, phase func(machine string) plan.Phase)
}
