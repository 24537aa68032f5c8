package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	readLimit     = 30 * time.Second
	siteLimit     = 2 * time.Minute
	parallelReads = 64
)

// reader reads one subject. It has copied what it needs, and does not touch the world.
type reader func(context.Context) []world.Fact

// Observe reads everything that the goal depends on, and changes nothing. It
// fails if the identity or a cloud cannot be read; whatever else cannot is unknown.
func (e *Engine) Observe(ctx context.Context, goal *plan.Goal) (*world.World, error) {
	w, err := e.Locate(ctx, goal)
	if err != nil {
		return nil, err
	}
	e.readCluster(ctx, goal, w)
	return w, ctx.Err()
}

// Locate reads only what it takes to find the machines, and contacts none.
func (e *Engine) Locate(ctx context.Context, goal *plan.Goal) (*world.World, error) {
	w := world.New()
	identity, err := e.Vault.Identity(ctx)
	if err != nil {
		return nil, err
	}
	w.Fold(world.IdentitySeen{Identity: identity})
	e.read(ctx, goal, w, e.sites())
	for _, site := range e.sites() {
		if err := w.Sites[site.Name].Project.Err; err != nil {
			return nil, fmt.Errorf("provider %s: %w", site.Name, err)
		}
	}
	if identity.Value.Born || goal.Destroy {
		return w, nil
	}
	record, err := e.Vault.Record(ctx)
	if err != nil {
		return nil, err
	}
	// A record of another cluster was left by an identity that has since been removed.
	if record.Is == world.Present && record.Value.ClusterID != identity.Value.ClusterID {
		record = world.None[*world.Record]()
	}
	w.Fold(world.RecordSeen{Record: record})
	return w, nil
}

func (e *Engine) sites() []world.Subject {
	var sites []world.Subject
	for _, name := range slices.Sorted(maps.Keys(e.Providers)) {
		sites = append(sites, world.Subject{Kind: world.OfSite, Name: name})
	}
	return sites
}

func (*Engine) zones(goal *plan.Goal, w *world.World) (zones []world.Subject) {
	for _, zone := range plan.Zones(goal, w) {
		zones = append(zones, world.Subject{Kind: world.OfZone, Name: zone})
	}
	return zones
}

func (e *Engine) readCluster(ctx context.Context, goal *plan.Goal, w *world.World) {
	if w.Record.Is == world.Unknown && !goal.Destroy {
		e.read(ctx, goal, w, []world.Subject{{Kind: world.OfRecord}})
	}
	zones := e.zones(goal, w)
	if goal.Destroy || goal.InfrastructureOnly {
		e.read(ctx, goal, w, zones)
		return
	}
	subjects := append(zones, world.Subject{Kind: world.OfAPI}, world.Subject{Kind: world.OfEtcd})
	for _, name := range w.Names() {
		subjects = append(subjects, world.Subject{Kind: world.OfMachine, Name: name})
	}
	e.read(ctx, goal, w, subjects)
}

// read reads subjects in parallel and folds them in, in order.
func (e *Engine) read(ctx context.Context, goal *plan.Goal, w *world.World, subjects []world.Subject) {
	started := w.Now()
	facts := make([][]world.Fact, len(subjects))
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, subject := range subjects {
		read := e.reader(goal, w, subject)
		group.Go(func() error {
			facts[i] = read(ctx)
			return nil
		})
	}
	_ = group.Wait() // A failed read is a fact, not an error.
	w.FoldRead(started, slices.Concat(facts...)...)
}

func (e *Engine) reader(goal *plan.Goal, w *world.World, subject world.Subject) reader {
	var read reader
	limit := readLimit
	switch subject.Kind {
	case world.OfSite:
		read, limit = e.siteReader(goal, subject.Name), siteLimit
	case world.OfRecord:
		read = e.recordReader(w)
	case world.OfMachine:
		read, limit = e.agentReader(w, subject.Name), machineLimit(goal, subject.Name)
	case world.OfZone:
		read = e.zoneReader(goal, w, subject.Name)
	case world.OfEtcd:
		read = e.etcdReader(w)
	default:
		read = e.apiReader(goal, w)
	}
	return func(ctx context.Context) []world.Fact {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return read(ctx)
	}
}

func (e *Engine) siteReader(goal *plan.Goal, site string) reader {
	return func(ctx context.Context) []world.Fact {
		listed := world.SiteListed{Site: site, ClusterName: goal.Spec.Name}
		var err error
		if listed.Project, err = e.Providers[site].Project(ctx); err == nil {
			listed.Inventory, err = e.Providers[site].Inventory(ctx)
		}
		if err != nil {
			return []world.Fact{world.SiteUnread{Site: site, Err: err}}
		}
		return []world.Fact{listed}
	}
}

func (e *Engine) zoneReader(goal *plan.Goal, w *world.World, zone string) reader {
	clusterID, wanted := w.Identity.Value.ClusterID, goal.Effective(w).Spec.NamesIn(zone)
	return func(ctx context.Context) []world.Fact {
		return []world.Fact{world.ZoneRead{Zone: zone, Names: seen(e.Zones[zone].Read(ctx, clusterID, wanted))}}
	}
}

func (e *Engine) agentReader(w *world.World, name string) reader {
	server, err := Reachable(w, name)
	return func(ctx context.Context) []world.Fact {
		agent := world.Failed[world.Report](err)
		if err == nil {
			agent = e.Machines.Report(ctx, server)
		}
		return []world.Fact{world.AgentSeen{Machine: name, Agent: agent}}
	}
}

func (e *Engine) apiReader(goal *plan.Goal, w *world.World) reader {
	via, addons := ControlPlanes(w), render.Addons(plan.Cluster(goal, w))
	return func(ctx context.Context) []world.Fact {
		api, nodes, err := e.Kubernetes.Read(ctx, via, addons)
		return []world.Fact{world.APISeen{API: seen(api, err), Nodes: nodes}}
	}
}

func (e *Engine) etcdReader(w *world.World) reader {
	via := ControlPlanes(w)
	return func(ctx context.Context) []world.Fact {
		return []world.Fact{world.EtcdSeen{Etcd: seen(e.Etcd.Read(ctx, via))}}
	}
}

func seen[T any](value T, err error) world.Seen[T] {
	if err != nil {
		return world.Failed[T](err)
	}
	return world.Have(value)
}

// Reachable returns the server of a machine that may be contacted. Until a full
// apply has enrolled it, its address may lead anywhere, so it may not.
func Reachable(w *world.World, name string) (world.Server, error) {
	server, exists := w.Server(name)
	entry, _ := w.Entry(name)
	// The record of a born cluster has to be fetched from machines that it is not yet there to vouch for.
	unvouched := w.Identity.Value.Born && w.Record.Is != world.Present
	switch {
	case !exists:
		return server, fmt.Errorf("machine %s has no server; see atoll machine list", name)
	case server.State == world.ServerUnreachable:
		return server, fmt.Errorf("the host cannot be reached: %s", server.Fault)
	case server.State != world.ServerRunning:
		return server, fmt.Errorf("machine %s is %s; run atoll apply", name, server.State)
	case !entry.Enrolled() && !unvouched:
		return server, fmt.Errorf("machine %s has not been set up yet; run atoll apply without --only", name)
	}
	return server, nil
}

// ControlPlanes lists the control-plane machines that may be contacted.
func ControlPlanes(w *world.World) []world.Server {
	var servers []world.Server
	for name, m := range w.Machines {
		if len(m.Servers) == 0 || m.Servers[0].Tags.Role != string(spec.ControlPlane) {
			continue
		}
		if server, err := Reachable(w, name); err == nil {
			servers = append(servers, server)
		}
	}
	slices.SortFunc(servers, func(a, b world.Server) int { return world.CompareNames(a.Tags.Machine, b.Tags.Machine) })
	return servers
}
