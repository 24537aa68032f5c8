package etcd

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/atoll-project/atoll/internal/world"
)

// leastWaste is what a member's file must be able to shrink by to be worth the pause.
const leastWaste = 32 << 20

// Defragment shrinks the file of one member that is mostly free space, and returns its machine or "".
// A member answers nothing meanwhile, so all must be well, and the leader comes last.
func (c Cluster) Defragment(ctx context.Context, via []world.Server) (string, error) {
	answers, chosen := c.askAll(ctx, via), -1
	if slices.ContainsFunc(answers, func(a answer) bool { return a.err != nil || len(a.members) != len(via) }) {
		return "", nil
	}
	for i, a := range answers {
		if waste := a.status.DbSize - a.status.DbSizeInUse; waste >= max(leastWaste, a.status.DbSizeInUse) && (chosen < 0 || a.status.Leader != a.status.Header.MemberId) {
			chosen = i
		}
	}
	if chosen < 0 {
		return "", nil
	}
	return via[chosen].Tags.Machine, c.on(via[chosen], func(conn *grpc.ClientConn) error {
		_, err := pb.NewMaintenanceClient(conn).Defragment(ctx, &pb.DefragmentRequest{})
		return err
	})
}
