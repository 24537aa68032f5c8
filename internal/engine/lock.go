package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

// errMoved stops a run whose plan was made from a cluster that has changed since.
func errMoved(what string) error {
	return fmt.Errorf("%s %w", what, ErrMoved)
}

// ErrMoved ends the message of errMoved.
var ErrMoved = errors.New("has been changed by another run since this one read it; run the command again")

// lockFiles takes the lock beside the spec, and checks that the files there are still as they were read.
func (r *run) lockFiles(ctx context.Context) (unlock func(), err error) {
	if unlock, err = r.Vault.Lock(ctx, r.Holder); err != nil {
		return nil, err
	}
	if err := r.checkFiles(ctx); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func (r *run) checkFiles(ctx context.Context) error {
	identity, err := r.Vault.Identity(ctx)
	if err != nil {
		return err
	}
	if was, now := r.w.Identity.Value, identity.Value; was.ClusterID != now.ClusterID || was.Born != now.Born || !was.SameBindings(now) {
		return errMoved("the identity")
	}
	if identity.Value.Born || r.goal.Destroy {
		return nil
	}
	record, err := r.Vault.Record(ctx)
	if now := record.Value; now != nil && now.ClusterID == identity.Value.ClusterID && now.Newer(r.w.Record.Value) {
		return errMoved("the record")
	}
	return err
}

// lockCluster makes this the only writer of a born cluster. It reports whether it
// has only now become so, in which case what was read before may be out of date.
func (r *run) lockCluster(ctx context.Context) (first bool, err error) {
	switch {
	case !r.w.Identity.Value.Born || r.rescuing():
		return false, nil
	case r.goal.Destroy && !r.locked:
		// A machine that does not answer must not keep its cluster from being destroyed.
		if locked, ok := errors.AsType[LockedError](errors.Join(r.takeVotes(ctx, ControlPlanes(r.w))...)); ok {
			return false, locked
		}
	case r.goal.Destroy || r.w.Record.Is != world.Present || r.homeless():
		return false, nil
	default:
		if err := wait.For(ctx, "the lock on a majority of the control plane", storeLimit, func(ctx context.Context) error {
			_, err := r.gatherVotes(ctx)
			return err
		}); err != nil {
			return false, err
		}
		if err := r.catchUp(ctx); err != nil {
			return false, err
		}
	}
	first, r.locked = !r.locked, true
	return first, nil
}

// catchUp goes on from a record that the controller has written while the plan was being read, if its spec is the same.
func (r *run) catchUp(ctx context.Context) error {
	if !r.overtaken {
		return nil
	}
	before := r.w.Record.Value
	r.overtaken = false
	r.read(ctx, r.goal, r.w, r.sites())
	r.w.Fold(world.RecordSeen{Record: r.ReadRecord(ctx, r.goal, r.w)})
	if now := r.w.Record; now.Is != world.Present || now.Value.Generation != before.Generation || now.Value.Rebuild != before.Rebuild {
		return errMoved("the record")
	}
	return nil
}

// gatherVotes returns the voters once a majority of their votes is held.
func (r *run) gatherVotes(ctx context.Context) ([]world.Server, error) {
	voters := r.voters()
	majority := func() bool {
		held := 0
		for _, server := range voters {
			if vote := r.votes[server.ID]; vote != nil && vote.Held() {
				held++
			}
		}
		return held > len(voters)/2
	}
	// With a majority in hand, a machine that is known not to answer is not worth its timeout.
	enough := majority()
	errs := r.takeVotes(ctx, slices.DeleteFunc(slices.Clone(voters), func(server world.Server) bool {
		return server.State != world.ServerRunning || (enough && !r.answers(server))
	}))
	err := errors.Join(errs...)
	if _, moved := errors.AsType[newerRecordError](err); moved {
		return nil, wait.Final(errMoved("the record"))
	}
	if majority() {
		return voters, nil
	}
	if locked, ok := errors.AsType[LockedError](err); ok {
		if strings.HasPrefix(locked.Holder, nodedoc.ControllerHolder) && r.keeper == nil {
			return nil, locked
		}
		return nil, wait.Final(locked)
	}
	return nil, errors.Join(fmt.Errorf("too few of its %d machines answer; bring them back and run the command again", len(voters)), err)
}

func (r *run) answers(server world.Server) bool {
	name := server.Tags.Machine
	return !r.refused[server.ID] && r.w.Machines[name].Agent.Is == world.Present && !r.w.Busy(world.Subject{Kind: world.OfMachine, Name: name})
}

type newerRecordError struct{}

func (newerRecordError) Error() string { return "it has a newer record" }

// takeVotes asks those of the servers whose vote is not held.
func (r *run) takeVotes(ctx context.Context, servers []world.Server) []error {
	servers = slices.DeleteFunc(servers, func(s world.Server) bool { return r.votes[s.ID] != nil && r.votes[s.ID].Held() })
	known := r.attempted
	if record := r.w.Record.Value; record != nil {
		known = max(known, record.Revision)
	}
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	votes, newer := make([]Vote, len(servers)), make([]bool, len(servers))
	mayCatchUp := r.keeper == nil && !r.locked && !r.w.Unsaved() && r.w.Identity.Value.Born
	errs := each(servers, func(i int, server world.Server) error {
		vote, revision, err := r.Machines.Lock(ctx, server, r.Holder)
		if newer[i] = err == nil && revision > known && !r.goal.Destroy; newer[i] && !mayCatchUp {
			vote.Release()
			return newerRecordError{}
		}
		votes[i] = vote
		return err
	})
	r.overtaken = r.overtaken || (mayCatchUp && slices.Contains(newer, true))
	for i, server := range servers {
		if r.refused[server.ID] = errs[i] != nil; errs[i] == nil {
			r.votes[server.ID] = votes[i]
		}
	}
	return errs
}

func (r *run) unlockCluster() {
	for _, vote := range r.votes {
		vote.Release()
	}
}
