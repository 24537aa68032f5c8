package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

// etcd refuses a change for some seconds after a member has connected, and a promotion until the learner has caught up.
const (
	changeLimit  = time.Minute
	catchUpLimit = 4 * time.Minute
	// requestLimit is longer than etcd's own, so that its answer is heard.
	requestLimit = 15 * time.Second
)

// change repeats an attempt until the member list shows that none is needed, so a lost reply does no harm.
func (c Cluster) change(ctx context.Context, via []world.Server, what string, limit time.Duration, attempt func(context.Context, world.Etcd) (needed bool, err error)) (etcd world.Etcd, err error) {
	err = wait.For(ctx, "etcd to "+what, limit, func(ctx context.Context) error {
		for {
			if etcd, err = c.Read(ctx, via); err != nil {
				return err
			}
			request, cancel := context.WithTimeout(ctx, requestLimit)
			needed, err := attempt(request, etcd)
			if cancel(); !needed || err != nil {
				return err
			}
		}
	})
	return etcd, err
}

func (c Cluster) onLeader(via []world.Server, etcd world.Etcd, calls func(*grpc.ClientConn) error) error {
	for _, server := range via {
		if slices.ContainsFunc(etcd.Members, func(m world.EtcdMember) bool { return m.Leader && m.Name == server.Tags.Machine }) {
			return c.on(server, calls)
		}
	}
	return errors.New("its leader is not on a machine that Atoll reaches")
}

// AddLearner lists a learner at a peer URL, unless a member is there.
func (c Cluster) AddLearner(ctx context.Context, via []world.Server, peerURL string) (world.Etcd, error) {
	return c.change(ctx, via, "add a learner", changeLimit, func(ctx context.Context, etcd world.Etcd) (bool, error) {
		if slices.ContainsFunc(etcd.Members, func(m world.EtcdMember) bool { return m.PeerURL == peerURL }) {
			return false, nil
		}
		return true, c.onLeader(via, etcd, func(conn *grpc.ClientConn) error {
			_, err := pb.NewClusterClient(conn).MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: []string{peerURL}, IsLearner: true})
			return err
		})
	})
}

// Promote makes a learner a voter.
func (c Cluster) Promote(ctx context.Context, via []world.Server, id uint64) (world.Etcd, error) {
	return c.change(ctx, via, "promote the learner", catchUpLimit, func(ctx context.Context, etcd world.Etcd) (bool, error) {
		if !slices.ContainsFunc(etcd.Members, func(m world.EtcdMember) bool { return m.ID == id && m.Learner }) {
			return false, nil
		}
		return true, c.onLeader(via, etcd, func(conn *grpc.ClientConn) error {
			_, err := pb.NewClusterClient(conn).MemberPromote(ctx, &pb.MemberPromoteRequest{ID: id})
			return err
		})
	})
}

// Remove takes a member out through the leader, after handing the leadership on if it has it.
func (c Cluster) Remove(ctx context.Context, via []world.Server, id uint64) (world.Etcd, error) {
	return c.change(ctx, via, "remove the member", changeLimit, func(ctx context.Context, etcd world.Etcd) (bool, error) {
		own := slices.IndexFunc(etcd.Members, func(m world.EtcdMember) bool { return m.ID == id })
		if own < 0 {
			return false, nil
		}
		if !etcd.KeepsQuorumWithout(etcd.Members[own]) {
			return true, fmt.Errorf("too few of the other members are healthy to do without %s", etcd.Members[own].Name)
		}
		return true, c.onLeader(via, etcd, func(conn *grpc.ClientConn) (err error) {
			if !etcd.Members[own].Leader {
				_, err = pb.NewClusterClient(conn).MemberRemove(ctx, &pb.MemberRemoveRequest{ID: id})
				return err
			}
			// The newest machine is the last to be replaced in its turn.
			for _, heir := range slices.Backward(etcd.Members) {
				if heir.ID != id && !heir.Learner && heir.Problem == "" {
					_, err = pb.NewMaintenanceClient(conn).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: heir.ID})
					break
				}
			}
			return err
		})
	})
}
