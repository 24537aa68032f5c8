//go:build linux

package local_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/providertest"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

func hostLink(t *testing.T) string {
	t.Helper()
	for _, link := range must(net.Interfaces())(t) {
		if strings.HasPrefix(link.Name, "atoll") {
			return link.Name
		}
	}
	return ""
}

func TestMachinesOutliveTheCloudsProcesses(t *testing.T) {
	h := newHome(t)
	s := h.site(t, "here", spec.Local{})
	// The server dies with this create accepted and not carried out.
	first := s.create(t, "first")
	check(t, isolate.KillServer(t.Context(), h.path))
	sh := s.connect(t, first)
	boot := sh.run(t, bootID)

	check(t, isolate.KillServer(t.Context(), h.path))
	check(t, isolate.KillSupervisors(t.Context(), h.path))
	sh.want(t, bootID, boot)
	s.connect(t, first).want(t, bootID, boot)
	// The new server has found the old router, or these two would not meet.
	s.connect(t, s.create(t, "second")).run(t, fmt.Sprint("ping -c1 -W20 ", first.Address))

	onHost(t, "ip link delete "+hostLink(t))
	if outdated := must(s.Inventory(t.Context()))(t).Networks[0].Outdated; !strings.Contains(outdated, "lost its link") {
		t.Errorf("with its link deleted the network is outdated by %q", outdated)
	}
	h.site(t, "here", spec.Local{}).connect(t, first).want(t, bootID, boot)
}

func TestMachinesStartAgainAfterTheHostRestarts(t *testing.T) {
	h := newHome(t)
	s := h.site(t, "here", spec.Local{})
	servers := []world.Server{s.create(t, "a"), s.create(t, "b")}
	for _, server := range servers {
		sh := s.connect(t, server)
		sh.settle(t)
		sh.run(t, "hostname | tee /etc/note /var/lib/kubelet/note")
	}
	check(t, isolate.RestartHost(t.Context(), h.path))
	check(t, wait.For(t.Context(), "the host's link to go", patience, func(context.Context) error {
		if name := hostLink(t); name != "" {
			return errors.New(name + " is there")
		}
		return nil
	}))
	wantStopped := func() {
		t.Helper()
		listed := must(s.Inventory(t.Context()))(t)
		if len(listed.Servers) != 2 || listed.Servers[0].State != world.ServerStopped || listed.Servers[1].State != world.ServerStopped || !reflect.DeepEqual(listed.Networks[0], s.network) {
			t.Fatalf("the inventory is %+v, want the network and two stopped servers", listed)
		}
	}
	wantStopped()

	onHost(t, fmt.Sprint("ip route add blackhole ", s.network.Subnet))
	_, err := s.StartServer(t.Context(), s.owner, servers[0].ID)
	onHost(t, fmt.Sprint("ip route delete ", s.network.Subnet))
	wantError(t, err, "has taken the subnet")
	wantStopped()

	var starts errgroup.Group
	for _, server := range servers {
		starts.Go(func() error {
			_, err := s.StartServer(t.Context(), s.owner, server.ID)
			return err
		})
	}
	check(t, starts.Wait())
	for _, server := range servers {
		name := server.Tags.Machine
		s.connect(t, server).want(t, "cat /etc/note /var/lib/kubelet/note /root/runcmd", name+"\n"+name+"\nonce")
	}
	// Deleting must work from this state too.
	check(t, isolate.RestartHost(t.Context(), h.path))
}

func TestAcceptedDeleteOutlivesClientAndServer(t *testing.T) {
	h := newHome(t)
	s := h.site(t, "here", spec.Local{})
	server := providertest.AwaitState(t, s, s.create(t, "doomed").ID, world.ServerRunning)
	// A paused supervisor holds the delete in the middle.
	resume := must(isolate.PauseSupervisors(h.path))(t)
	defer resume()
	ctx, hangUp := context.WithCancel(t.Context())
	var client errgroup.Group
	client.Go(func() error { return s.DeleteServer(ctx, s.owner, server.ID) })
	providertest.AwaitState(t, s, server.ID, world.ServerDeleting)
	hangUp()
	if err := client.Wait(); !errors.Is(err, context.Canceled) {
		t.Errorf("DeleteServer = %v, want it cancelled", err)
	}
	check(t, isolate.KillServer(t.Context(), h.path))
	resume()
	check(t, wait.For(t.Context(), "the server to go", patience, func(ctx context.Context) error {
		if left := must(s.Inventory(ctx))(t).Servers; len(left) > 0 {
			return fmt.Errorf("it is %s", left[0].State)
		}
		return nil
	}))
}

// Each cluster's delete may be the last, and end the server under the others' creates.
func TestServerComesAndGoesUnderConcurrentClients(t *testing.T) {
	h := newHome(t)
	var clients errgroup.Group
	for i := range 3 {
		p, owner := h.provider(t, "here", spec.Local{}), world.Owner{ClusterID: fmt.Sprint("cluster-", i), Site: "here"}
		clients.Go(func() error {
			for range 6 {
				n, err := p.CreateNetwork(t.Context(), provider.NetworkRequest{Owner: owner})
				if err == nil {
					err = p.DeleteNetwork(t.Context(), owner, n.ID)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(t, clients.Wait())
	h.wantNothing(t)
}

func TestServerKeepsNoDescriptorOfItsCaller(t *testing.T) {
	h := newHome(t)
	lock := t.TempDir() + "/lock"
	check(t, os.WriteFile(lock, nil, 0o600))
	h.wrapper = []string{"sh", "-c", `exec 9<"$0"; flock 9; exec "$@"`, lock}
	h.site(t, "here", spec.Local{})
	onHost(t, "flock --nonblock "+lock+" true")
}
