//go:build linux && long

package e2e

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/ssh/agent"

	"github.com/atoll-project/atoll/e2e/harness"
)

// describeHost lists what a cluster could leave behind.
const describeHost = `find /etc /usr/local /opt /var/lib/atoll /var/lib/kubelet /var/lib/containerd /var/lib/etcd /var/lib/cni /var/log/pods 2>/dev/null | sort
nft list ruleset | grep -i -E 'atoll|kube|cni'; ip -brief link | cut -d@ -f1; cat /proc/sys/net/ipv4/ip_forward
grep -c -E 'kubelet/|containerd/|netns/' /proc/mounts; pgrep -c 'kube|containerd|atoll|workload|pause'; systemctl list-units --plain --no-legend 'atoll*' 'kube*' 'containerd*'`

const rivalSpec = `apiVersion: atoll/v1
kind: Cluster
name: rival
kubernetes: {version: 1.34.3}
providers:
  rack:
    static: {user: ops, knownHosts: known_hosts}
    ssh: {via: {address: %[1]s, port: 2222, user: ops, hostKey: %[2]s}}
pools:
  control: {provider: rack, role: control-plane, hosts: {mine: {address: %[1]s, port: 2222}}}
`

func (s *sites) claimed(t *testing.T, c *harness.Cluster) {
	// The rival logs in by ssh-agent and known_hosts, with the host as its own jump host.
	keys, socket := agent.NewKeyring(), filepath.Join(c.Dir, "agent")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	if err != nil || keys.Add(agent.AddedKey{PrivateKey: s.host.Private}) != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go agent.ServeAgent(keys, conn) //nolint:errcheck // it ends with its client
		}
	}()
	rival := c.Neighbour(fmt.Sprintf(rivalSpec, s.host.Address, s.host.HostKey))
	rival.Env = []string{"SSH_AUTH_SOCK=" + socket}
	rival.Write("known_hosts", "")
	wantText(t, rival.Atoll("plan"), "known_hosts does not have it")
	rival.Write("known_hosts", fmt.Sprintf("[%s]:2222 %s\n", s.host.Address, s.host.HostKey))
	rival.Refused("the host is claimed by cluster shop", "apply", "--yes")

	s.host.WhileOff(func() {
		p := harness.JSON[harness.Plan](c, "plan")
		if len(p.Steps) > 0 || len(p.Held) == 0 || p.Held[0].Name != "rack-1" || machine(c, "rack-1").State != "unreachable" {
			t.Errorf("with the host down the plan is %+v", p)
		}
	})
	c.Atoll("apply", "--yes")
}

func (s *sites) wipe(t *testing.T, c *harness.Cluster) {
	before, after, _ := strings.Cut(c.Read("cluster.yaml"), "  racked:\n")
	c.Write("cluster.yaml", before+strings.ReplaceAll(after[strings.Index(after, "addresses:\n"):], ", racked]", "]"))
	wantNoFailure(t, "removing a backend host", func() { c.Apply() }, s.get)
	if diff := cmp.Diff(strings.Split(s.pristine, "\n"), strings.Split(s.host.Run(describeHost), "\n")); diff != "" {
		t.Errorf("the host is not as it was (-before +after):\n%s", diff)
	}
	c.Login()
	if nodes := c.Kubectl("get", "nodes"); strings.Contains(nodes, "rack-1") {
		t.Errorf("its Node is left:\n%s", nodes)
	}
}
