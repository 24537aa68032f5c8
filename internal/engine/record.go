package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

// storeLimit is how long a writer tries to reach a majority before it stops.
const storeLimit = time.Minute

// isVoter reports whether a server keeps the record and has a vote for the lock.
// One that its cloud no longer lists can vote for nobody, so callers never count it.
func isVoter(record *world.Record, server world.Server) bool {
	entry := record.Machines[server.Tags.Machine]
	return entry.Voter && entry.ServerID == server.ID
}

func controlPlaneServers(w *world.World) []world.Server {
	var servers []world.Server
	for _, m := range w.Machines {
		if len(m.Servers) > 0 && m.Servers[0].Tags.Role == string(spec.ControlPlane) {
			servers = append(servers, m.Servers...)
		}
	}
	slices.SortStableFunc(servers, func(a, b world.Server) int { return world.CompareNames(a.Tags.Machine, b.Tags.Machine) })
	return servers
}

func (r *run) voters() []world.Server {
	return slices.DeleteFunc(controlPlaneServers(r.w), func(s world.Server) bool { return !isVoter(r.w.Record.Value, s) })
}

// each runs a call for every server at once, and returns the errors in order.
func each(servers []world.Server, call func(i int, server world.Server) error) []error {
	errs := make([]error, len(servers))
	var calls sync.WaitGroup
	for i, server := range servers {
		calls.Go(func() {
			if err := call(i, server); err != nil {
				errs[i] = fmt.Errorf("%s: %w", server.Tags.Machine, err)
			}
		})
	}
	calls.Wait()
	return errs
}

// recordReader takes the newest copy. It is trusted if a majority of its own
// voters answered, since every write reached a majority.
func (e *Engine) recordReader(w *world.World) reader {
	servers, clusterID := controlPlaneServers(w), w.Identity.Value.ClusterID
	return func(ctx context.Context) []world.Fact {
		copies := make([]world.Seen[*world.Record], len(servers))
		errs := each(servers, func(i int, server world.Server) (err error) {
			if server.State != world.ServerRunning {
				return fmt.Errorf("it is %s", server.State)
			}
			copies[i], err = e.Machines.Record(ctx, server)
			return err
		})
		// A restore that began with no control plane keeps the record on this host until there is one.
		local, err := e.Vault.Record(ctx)
		if err != nil {
			return []world.Fact{world.RecordSeen{Record: world.Failed[*world.Record](err)}}
		}
		if local.Value != nil && local.Value.Rebuild.Unfinished {
			copies = append(copies, local)
		}
		var newest *world.Record
		for _, c := range copies {
			if c.Value != nil && c.Value.ClusterID == clusterID && c.Value.Newer(newest) {
				newest = c.Value
			}
		}
		record := world.Seen[*world.Record]{Value: newest}
		voters, answered := 0, 0
		for i, server := range servers {
			if newest != nil && isVoter(newest, server) {
				if voters++; errs[i] == nil {
					answered++
				}
			}
		}
		switch {
		case newest == nil:
			record.Err = errors.Join(append([]error{errors.New("no control-plane machine has given its copy of the record")}, errs...)...)
		case answered <= voters/2 && (voters > 0 || !newest.Rebuild.Unfinished):
			record.Err = errors.Join(append([]error{fmt.Errorf("only %d of the %d machines that keep it answer, and it takes a majority", answered, voters)}, errs...)...)
		default:
			record.Is = world.Present
		}
		return []world.Fact{world.RecordSeen{Record: record}}
	}
}

// save stores the record's edits, if it has any.
func (r *run) save(ctx context.Context) error {
	if !r.w.Unsaved() {
		return nil
	}
	record := r.w.Record.Value.Clone()
	record.Revision++
	record.Written, record.Atoll = time.Now().UTC(), r.goal.Atoll
	r.handOver(record)
	var err error
	if r.w.Identity.Value.Born && !r.homeless() {
		err = r.storeOnControlPlane(ctx, record)
	} else {
		err = r.Vault.SaveRecord(ctx, record)
	}
	if err != nil {
		return err
	}
	r.w.Fold(world.RecordSaved{Record: record})
	return nil
}

// homeless reports whether a rebuild has no machine yet to keep the record.
func (r *run) homeless() bool { return r.w.Record.Value.Rebuild.Unfinished && len(r.voters()) == 0 }

// storeOnControlPlane writes to a majority of the voters. It then drops the local
// copy, if the identity already says that the cluster is born.
func (r *run) storeOnControlPlane(ctx context.Context, record *world.Record) error {
	r.attempted = record.Revision
	err := wait.For(ctx, "a majority of the control plane to store the record", storeLimit, func(ctx context.Context) error {
		voters, err := r.gatherVotes(ctx)
		if err != nil {
			return err
		}
		errs := each(voters, func(_ int, server world.Server) error {
			if vote := r.votes[server.ID]; vote != nil {
				return vote.Store(ctx, record)
			}
			return errors.New("its lock is not held")
		})
		if failed := slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(voters)-len(failed) <= len(voters)/2 {
			return errors.Join(failed...)
		}
		return nil
	})
	if err != nil || !r.w.Identity.Value.Born {
		return err
	}
	return r.Vault.DropRecord(ctx)
}
