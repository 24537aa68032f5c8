// Package etcd talks to a cluster's etcd members, each through a tunnel to its own machine.
package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/world"
)

const answerLimit = 5 * time.Second

// Cluster uses etcd's gRPC API directly. Its own client would hide which member
// answered and retry on others, and here both are for the planner to know and decide.
type Cluster struct {
	Tunnel      func(ctx context.Context, server world.Server, port int) (net.Conn, error)
	Credentials func() (*tls.Config, error)
}

// on runs calls against the member on one machine.
func (c Cluster) on(server world.Server, calls func(*grpc.ClientConn) error) error {
	config, err := c.Credentials()
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient(fmt.Sprint("passthrough:///127.0.0.1:", nodedoc.EtcdPort),
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return c.Tunnel(ctx, server, nodedoc.EtcdPort)
		}))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := calls(conn); err != nil {
		return fmt.Errorf("etcd on %s: %s", server.Tags.Machine, status.Convert(err).Message())
	}
	return nil
}

// answer is what one member says.
type answer struct {
	status *pb.StatusResponse
	// members is set only if the member could confirm it with a quorum.
	members []*pb.Member
	err     error
}

func (c Cluster) ask(ctx context.Context, server world.Server) (a answer) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	a.err = c.on(server, func(conn *grpc.ClientConn) (err error) {
		if a.status, err = pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{}); err != nil {
			return err
		}
		if len(a.status.Errors) > 0 && a.status.Leader == 0 {
			return errors.New(strings.Join(a.status.Errors, ", "))
		}
		if a.status.IsLearner {
			return nil
		}
		list, err := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{Linearizable: true})
		a.members = list.GetMembers()
		return err
	})
	return a
}

func (c Cluster) askAll(ctx context.Context, via []world.Server) []answer {
	answers := make([]answer, len(via))
	var asking sync.WaitGroup
	for i, server := range via {
		asking.Go(func() { answers[i] = c.ask(ctx, server) })
	}
	asking.Wait()
	return answers
}

// Read returns the member list as a quorum confirms it, with each member's own word on its health.
func (c Cluster) Read(ctx context.Context, via []world.Server) (world.Etcd, error) {
	answers := c.askAll(ctx, via)
	confirmed := slices.IndexFunc(answers, func(a answer) bool { return a.members != nil })
	if confirmed < 0 {
		failures := []error{errors.New("no member answers with a quorum")}
		for _, a := range answers {
			failures = append(failures, a.err)
		}
		return world.Etcd{}, errors.Join(failures...)
	}
	var etcd world.Etcd
	for _, m := range answers[confirmed].members {
		member := world.EtcdMember{
			ID: m.ID, Name: m.Name, PeerURL: strings.Join(m.PeerURLs, ","), Learner: m.IsLearner,
			Leader: m.ID == answers[confirmed].status.Leader, Problem: "no running machine answers for the member",
		}
		for i, a := range answers {
			switch own := a.status.GetHeader().GetMemberId() == m.ID; {
			case a.err != nil && (own || via[i].Tags.Machine == m.Name):
				member.Problem = a.err.Error()
			case own:
				member.Problem = strings.Join(a.status.Errors, ", ")
			}
		}
		etcd.Members = append(etcd.Members, member)
	}
	slices.SortFunc(etcd.Members, func(a, b world.EtcdMember) int { return world.CompareNames(a.Name, b.Name) })
	return etcd, nil
}
