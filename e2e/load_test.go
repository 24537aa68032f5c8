//go:build linux && long

package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/atoll-project/atoll/e2e/harness"
)

// load writes to the API and calls the sample Service until it is stopped.
type load struct {
	c       *harness.Cluster
	running sync.WaitGroup

	mu              sync.Mutex
	acknowledged    []string
	refused, served int
	failed          []string
}

func underLoad(t *testing.T, c *harness.Cluster, change func()) {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.Read("kubeconfig")))
	if err != nil {
		t.Fatal(err)
	}
	service := c.Kubectl("get", "service", "hello", "-o", "jsonpath={.spec.clusterIP}")
	ctx, stop := context.WithCancel(t.Context())
	l := &load{c: c}
	defer l.running.Wait()
	defer stop()
	l.running.Go(func() { l.write(ctx, config) })
	l.running.Go(func() { l.call(ctx, service) })
	change()
	stop()
	l.running.Wait()

	c.Login()
	stored := c.Kubectl("get", "configmaps", "-o", "name")
	for _, name := range l.acknowledged {
		if !strings.Contains(stored, "/"+name+"\n") {
			t.Errorf("the acknowledged write %s is lost", name)
		}
	}
	t.Logf("%d writes acknowledged and %d refused by every API server; %d calls served and %d failed", len(l.acknowledged), l.refused, l.served, len(l.failed))
	if len(l.failed) > 0 || l.served < 100 || len(l.acknowledged) < 100 {
		t.Errorf("the Service failed at %q, or there was too little load", l.failed)
	}
}

// write tries each control-plane machine in turn, as a balancer would.
func (l *load) write(ctx context.Context, config *rest.Config) {
	for ticks := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-ticks {
		servers, _ := l.c.Servers()
		written := false
		for _, server := range servers {
			if server.Tags.Role != "control-plane" || written {
				continue
			}
			direct := rest.CopyConfig(config)
			direct.Host, direct.Timeout = "https://"+server.Address.String()+":6443", 5*time.Second
			client, err := kubernetes.NewForConfig(direct)
			if err != nil {
				continue
			}
			created, err := client.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "write-"}}, metav1.CreateOptions{})
			if written = err == nil; written {
				l.acknowledged = append(l.acknowledged, created.Name)
			}
		}
		if !written && ctx.Err() == nil {
			l.refused++
		}
	}
}

// caller counts from its first answer, since a machine is ready a moment before it has the Services.
const caller = `until curl -sf -m 2 -o /dev/null http://%[1]s/; do sleep 0.5; done
while sleep 0.3; do curl -sf -m 5 -o /dev/null http://%[1]s/; echo "curl $? $(date +%%T)" >&2; done`

// call runs a client on every machine, from when it is ready until it is deleted.
func (l *load) call(ctx context.Context, service string) {
	calling := map[string]bool{}
	for ticks := time.Tick(10 * time.Second); ctx.Err() == nil; <-ticks {
		for row := range strings.Lines(l.c.Run("machine", "list").Stdout) {
			name := strings.Fields(row)[0]
			if calling[name] || (!strings.Contains(row, " ready ") && !strings.Contains(row, " outdated ")) {
				continue
			}
			calling[name] = true
			l.running.Go(func() {
				l.c.Follow(func(line string, atoll *os.Process) {
					if ctx.Err() != nil {
						_ = atoll.Kill()
					}
					l.count(name, line)
				}, "machine", "ssh", name, "--", fmt.Sprintf(caller, service))
			})
		}
	}
}

func (l *load) count(machine, line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case strings.HasPrefix(line, "curl 0 "):
		l.served++
	// Status 137 is the client itself being killed with its machine.
	case strings.HasPrefix(line, "curl ") && !strings.HasPrefix(line, "curl 137 "):
		l.failed = append(l.failed, machine+": "+line)
	}
}
