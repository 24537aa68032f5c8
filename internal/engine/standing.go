package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/world"
)

// standingPatience bounds a controller's wait for any hold, since its next pass comes anyway.
const standingPatience = time.Minute

// Keeper steers a run that no operator attends. Its methods are called on the run's goroutine, and may read the world.
type Keeper interface {
	Observer
	// Wake delivers whenever Steer may have news.
	Wake() <-chan struct{}
	// Steer returns the goal, which is the same pointer until it changes, and the subjects that are to be read again.
	Steer() (*plan.Goal, []world.Subject)
	// Admit takes the place of an approved plan.
	Admit(plan.Header) error
	// Planned follows each round.
	Planned(*plan.Planner)
}

// Keep is Apply for the controller. The goal may change under way, and the world may be that of an earlier run.
func (e *Engine) Keep(ctx context.Context, w *world.World, keeper Keeper) error {
	r := e.newRun(w, keeper)
	r.keeper = keeper
	return r.run(ctx)
}

func (r *run) steer(ctx context.Context) {
	if r.keeper == nil {
		return
	}
	goal, stale := r.keeper.Steer()
	if goal != r.goal {
		r.goal, r.planner, r.runs = goal, plan.NewPlanner(goal), map[string]int{}
	}
	for _, subject := range stale {
		// One that is under way may have begun before the news.
		r.readInBackground(ctx, subject)
	}
}

func (r *run) wake() <-chan struct{} {
	if r.keeper == nil {
		return nil
	}
	return r.keeper.Wake()
}

func (r *run) rescuing() bool { return r.goal.Standing != nil && r.goal.Standing.Rescue }

// ReadRecord reads it afresh, and leaves the world as it is.
func (e *Engine) ReadRecord(ctx context.Context, goal *plan.Goal, w *world.World) world.Seen[*world.Record] {
	scratch := world.New()
	scratch.Fold(e.reader(goal, w, world.Subject{Kind: world.OfRecord})(ctx)...)
	return scratch.Record
}

// rescueSiteLimit keeps a cloud that has failed with its machines from holding up the others.
const rescueSiteLimit = 10 * time.Second

// ObserveBalancers reads what a rescue goes by, and neither etcd nor the API. Beside the world it returns what
// could not be read. The machines of such a site are taken to be where the record has them.
func (e *Engine) ObserveBalancers(ctx context.Context, goal *plan.Goal, record *world.Record) (_ *world.World, unread error) {
	w := world.New()
	identity, err := e.Vault.Identity(ctx)
	if err != nil {
		return nil, err
	}
	w.Fold(world.IdentitySeen{Identity: identity}, world.RecordSeen{Record: world.Have(record)})
	listing, cancel := context.WithTimeout(ctx, rescueSiteLimit)
	defer cancel()
	e.read(listing, goal, w, append(e.sites(), e.zones(goal, w)...))
	var machines []world.Subject
	for name, entry := range record.Machines {
		if !entry.Fronts {
			continue
		}
		if site := w.Sites[entry.Site]; site != nil && site.Project.Is != world.Present {
			owner := world.Owner{ClusterID: record.ClusterID, ClusterName: goal.Spec.Name, Site: entry.Site}
			unread = errors.Join(unread, site.Project.Err)
			w.Fold(world.ServerSeen{Server: world.Server{
				ID: entry.ServerID, State: world.ServerRunning, Address: entry.Address, PrivateAddress: entry.PrivateAddress,
				Tags: world.ServerTags{Owner: owner, Machine: name, Pool: entry.Pool, Role: entry.Role, Slot: entry.Slot, Shape: entry.Shape},
			}})
		}
		machines = append(machines, world.Subject{Kind: world.OfMachine, Name: name})
	}
	e.read(ctx, goal, w, machines)
	for _, zone := range w.Zones {
		unread = errors.Join(unread, zone.Err)
	}
	return w, unread
}

const struckLimit = 500 * time.Millisecond

func machineLimit(goal *plan.Goal, name string) time.Duration {
	if goal.Standing != nil && goal.Standing.Rescue && slices.Contains(goal.Standing.Struck, name) {
		return struckLimit
	}
	return readLimit
}

// handOver notes in a record what the controller cannot know otherwise.
func (r *run) handOver(record *world.Record) {
	id := r.w.Identity.Value
	record.Projects, record.Hosts, record.Zones = id.Projects, id.Hosts, id.Zones
	if r.keeper != nil || r.goal.Pause != nil {
		return
	}
	record.Approved, record.Agents, record.Controllers = record.Generation, merged(record.Agents, r.goal.Agents), merged(record.Controllers, r.goal.Controllers)
}

func merged(old, fresh map[string]string) map[string]string {
	all := maps.Collect(maps.All(old))
	maps.Copy(all, fresh)
	return all
}
