package ccm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"

	"github.com/atoll-project/atoll/internal/kube"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// project says that every server which it does not list is gone, unless it fails to answer.
type project struct {
	provider.Neighbourly
	servers []world.Server
	failure error
}

func (p project) AllServers(context.Context) ([]world.Server, error) { return p.servers, nil }
func (p project) IsGone(context.Context, string) (bool, error)       { return p.failure == nil, p.failure }

func server(id, name string, state world.ServerState) world.Server {
	return world.Server{ID: id, ProviderID: "cloud://" + id, Zone: "z1", State: state, Tags: world.ServerTags{Machine: name}, PrivateAddress: netip.MustParseAddr("172.18.0.2")}
}

func TestWhatBecomesOfANodeThatIsNotReady(t *testing.T) {
	peer, named := server("0", "peer", world.ServerRunning), server("1", "node", world.ServerRunning)
	const untouched, gone = " [" + kube.UninitializedTaint + "] []", "gone"
	for name, c := range map[string]struct {
		providerID string
		cloud      project
		want       string
	}{
		"its name is unique":    {"", project{servers: []world.Server{peer, named}}, "cloud://1 [] [{InternalIP 172.18.0.2}"},
		"its name is shared":    {"", project{servers: []world.Server{peer, named, server("2", "node", world.ServerRunning)}}, untouched},
		"a name begins like it": {"", project{servers: []world.Server{peer, server("1", "node-2", world.ServerRunning)}}, untouched},
		"its server is stopped": {"cloud://1", project{servers: []world.Server{peer, server("1", "other", world.ServerStopped)}}, world.ShutdownTaint},
		"its server is gone":    {"cloud://9", project{servers: []world.Server{peer, named}}, gone},
		"the cloud fails":       {"cloud://9", project{servers: []world.Server{peer}, failure: errors.New("timeout")}, untouched},
		"the project is wrong":  {"cloud://9", project{}, untouched},
		"it is another cloud's": {"k3s://9", project{servers: []world.Server{peer, named}}, untouched},
	} {
		nodes := []*corev1.Node{
			{ObjectMeta: metav1.ObjectMeta{Name: "peer"}, Spec: corev1.NodeSpec{ProviderID: peer.ProviderID}},
			{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Spec: corev1.NodeSpec{ProviderID: c.providerID, Taints: []corev1.Taint{{Key: kube.UninitializedTaint}}}},
		}
		client := fake.NewClientset(nodes[0], nodes[1])
		work := &term{Manager: Manager{Client: client, Log: slog.New(slog.DiscardHandler), Scheme: "cloud"}, lister: c.cloud, events: &record.FakeRecorder{}}
		fresh, _ := work.listServers(t.Context(), nodes)
		if err := work.tendNodes(t.Context(), work.match(nodes), fresh); !errors.Is(err, c.cloud.failure) {
			t.Errorf("if %s: %v", name, err)
		}
		got := gone
		if node, err := client.CoreV1().Nodes().Get(t.Context(), "node", metav1.GetOptions{}); err == nil {
			var taints []string
			for _, taint := range node.Spec.Taints {
				taints = append(taints, taint.Key)
			}
			got = fmt.Sprint(node.Spec.ProviderID, " ", taints, node.Status.Addresses)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("if %s, it is %q; want %q", name, got, c.want)
		}
	}
}
