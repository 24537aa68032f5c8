//go:build linux

package bench

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/artifact"
)

const controlledSpec = `apiVersion: atoll/v1
kind: Cluster
name: shop
kubernetes: {version: 1.34.3}
downloads: {source: %s}
providers:
  zurich: {cloudscale: {token: {env: TOKEN}, region: rma, url: "%s"}}
addresses:
  www: {provider: zurich}
balancers:
  www: {pools: [edge], addresses: [www], listeners: {api: {port: 443, to: api}}}
controller: {repairAfter: 10s}
pools:
  control: {provider: zurich, role: control-plane, count: 1}
  edge: {provider: zurich, role: balancer, count: 2}
  web: {provider: zurich, count: 1}
`

const (
	serviceCount, nodeCount = 20, 100
	idleLimit               = 20 * time.Minute
)

func controlled(b *testing.B) (*harness.Cluster, harness.Simulator) {
	home := harness.New(b, "")
	cloud := home.Simulate("cloudscale")
	c := home.Neighbour(fmt.Sprintf(controlledSpec, artifact.DefaultSource(true), cloud.URL))
	c.LogControllersOnFailure()
	c.Env = []string{"TOKEN=" + harness.Token}
	c.Atoll("apply", "--yes")
	c.Atoll("image", "load", harness.Repo("bin/workload.tar"))
	c.Login()
	c.Kubectl("apply", "-f", harness.Repo("e2e/workload/balanced.yaml"))
	c.Kubectl("rollout", "status", "daemonset/balanced")
	return c, cloud
}

// BenchmarkController has one cluster on the cloudscale simulator, which answers at once.
func BenchmarkController(b *testing.B) {
	c, cloud := controlled(b)
	for b.Loop() {
		var moves, answers []time.Duration
		for range cuts {
			moves = append(moves, routedFailover(c))
		}
		for i := range serviceCount {
			answers = append(answers, firstAnswer(c, fmt.Sprint("web-", i)))
		}
		reportSpread(b, "move", moves)
		reportSpread(b, "service", answers)
		idle(b, c, cloud)
	}
}

func reportSpread(b *testing.B, unit string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds(), "s/"+unit+"-median")
	b.ReportMetric(times[len(times)-1].Seconds(), "s/"+unit+"-worst")
}

// firstAnswer counts from before kubectl starts.
func firstAnswer(c *harness.Cluster, name string) time.Duration {
	c.Write("service.yaml", harness.Service(name, "", "ports: [{port: 80, targetPort: 8080}]"))
	began := time.Now()
	c.Kubectl("create", "--validate=false", "-f", "service.yaml")
	c.Kubectl("wait", "--for=jsonpath={.status.loadBalancer.ingress[0].ip}", "service/"+name)
	at := netip.AddrPortFrom(c.Ingress(name)[0], 80)
	c.Eventually("an answer from "+name, func() error {
		_, err := harness.Ask(context.Background(), "tcp", at, "GET / HTTP/1.0\r\n\r\n", 100*time.Millisecond)
		return err
	})
	return time.Since(began)
}

// routedFailover cuts the holder's link, of which the cloud knows nothing, and returns the longest gap between two connections.
func routedFailover(c *harness.Cluster) time.Duration {
	c.AwaitSettled()
	www := harness.JSON[harness.Status](c, "status").Addresses["www"]
	return longestGap(netip.AddrPortFrom(www.IP, 443), func() {
		c.SSH(www.Holder, "nft 'add table inet cut; add chain inet cut in { type filter hook prerouting priority -400; policy drop; }'; sleep 6; nft delete table inet cut")
	})
}

// idle adds Nodes that are objects alone, and counts from one survey to the next.
func idle(b *testing.B, c *harness.Cluster, cloud harness.Simulator) {
	var nodes strings.Builder
	for i := range nodeCount - 2 {
		fmt.Fprintf(&nodes, "---\n{apiVersion: v1, kind: Node, metadata: {name: foreign-%d}, spec: {providerID: 'k3s://%[1]d'}}\n", i)
	}
	c.Kubectl("patch", "daemonset", "balanced", "-p", `{"spec": {"template": {"spec": {"nodeSelector": {"atoll/pool": "web"}}}}}`)
	c.Create(nodes.String())
	var surveys []time.Time
	requests := func() int { return cloud.Requests().Total }
	var spent []int
	ctx, cancel := context.WithTimeout(b.Context(), idleLimit)
	defer cancel()
	for last, ticks := requests(), time.Tick(5*time.Second); len(surveys) < 2 || surveys[len(surveys)-1].Sub(surveys[len(surveys)-2]) < time.Minute; {
		select {
		case <-ticks:
		case <-ctx.Done():
			b.Fatalf("the controller has read the cloud only at %v", surveys)
		}
		if now := requests(); now != last {
			surveys, spent, last = append(surveys, time.Now()), append(spent, now-last), now
		}
	}
	n := len(surveys) - 1
	b.ReportMetric(float64(spent[n])/surveys[n].Sub(surveys[n-1]).Hours(), "requests/h")
	status := c.SSH("shop-control-1", "cat /proc/$(systemctl show --value -p MainPID atoll-controller)/status")
	for field, unit := range map[string]string{"VmRSS": "MB/resident", "RssAnon": "MB/heap"} {
		kiB, _ := strconv.Atoi(regexp.MustCompile(field + `:\s*(\d+)`).FindStringSubmatch(status)[1])
		b.ReportMetric(float64(kiB)*1024/1e6, unit)
	}
}
