package etcd

import (
	"context"
	"errors"
	"io"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/atoll-project/atoll/internal/world"
)

// Snapshot writes the database of the voter that has applied the most, with etcd's
// checksum after it. It needs no quorum, so a backup can be taken before a recovery.
func (c Cluster) Snapshot(ctx context.Context, via []world.Server, out io.Writer) error {
	answers, best := c.askAll(ctx, via), -1
	failures := []error{errors.New("no etcd member answers; see atoll status")}
	for i, a := range answers {
		failures = append(failures, a.err)
		if a.status != nil && !a.status.IsLearner && (best < 0 || a.status.RaftAppliedIndex > answers[best].status.RaftAppliedIndex) {
			best = i
		}
	}
	if best < 0 {
		return errors.Join(failures...)
	}
	return c.on(via[best], func(conn *grpc.ClientConn) error {
		stream, err := pb.NewMaintenanceClient(conn).Snapshot(ctx, &pb.SnapshotRequest{})
		for err == nil {
			var part *pb.SnapshotResponse
			if part, err = stream.Recv(); err == nil {
				_, err = out.Write(part.Blob)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}
