//go:build linux

package bench

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/atoll-project/atoll/e2e/harness"
)

const failoverSpec = `
  edge: {provider: here, role: balancer, count: 2}
addresses:
  www: {provider: here}
balancers:
  www: {pools: [edge], addresses: [www], listeners: {api: {port: 443, to: api}}}
`

// reference is keepalived with one advert a second, as ORBOS sets it up.
const reference = `cat >/run/reference.conf <<END
vrrp_instance reference {
  state BACKUP
  nopreempt
  interface eth0
  virtual_router_id 255
  priority 100
  advert_int 1
  unicast_peer {
    %s
  }
  virtual_ipaddress {
    %s
  }
}
END
systemd-run --unit=reference keepalived -nP -f /run/reference.conf -p /run/reference.pid -r /run/reference-vrrp.pid`

const (
	cuts     = 5
	busySpan = time.Minute
)

// BenchmarkFailover cuts off the holder of a floating address, and times how long
// no new connection succeeds. Another keepalived on the same machines gives the reference.
func BenchmarkFailover(b *testing.B) {
	c := harness.New(b, strings.Replace(harness.Example(), "count: 2", "count: 0", 1)+failoverSpec)
	c.Atoll("apply", "--yes")
	own := harness.JSON[harness.Status](c, "status").Addresses["www"].IP
	edges := slices.DeleteFunc(c.Machines(), func(m harness.Machine) bool { return m.Role != "balancer" })
	for i, edge := range edges {
		c.SSH(edge.Name, fmt.Sprintf(reference, edges[1-i].Address, own.Next()))
	}
	for b.Loop() {
		var atoll, orbos []time.Duration
		for range cuts {
			atoll = append(atoll, failover(c, edges, netip.AddrPortFrom(own, 443)))
			orbos = append(orbos, failover(c, edges, netip.AddrPortFrom(own.Next(), 22)))
		}
		slices.Sort(atoll)
		slices.Sort(orbos)
		b.ReportMetric(atoll[cuts/2].Seconds(), "s/median")
		b.ReportMetric(atoll[cuts-1].Seconds(), "s/worst")
		b.ReportMetric(orbos[cuts/2].Seconds(), "s/reference-median")
		b.ReportMetric(atoll[cuts/2].Seconds()/orbos[cuts/2].Seconds(), "of-reference")
		b.ReportMetric(float64(electionsWhileBusy(b, c, edges)), "false-failovers")
	}
}

func failover(c *harness.Cluster, edges []harness.Machine, at netip.AddrPort) time.Duration {
	holds := func(edge harness.Machine) bool {
		return strings.Contains(c.Run("machine", "ssh", edge.Name, "--", "ip -brief address").Stdout, at.Addr().String()+"/")
	}
	var holder string
	c.Eventually("both machines to stand for the address, and one to hold it", func() error {
		if first, second := holds(edges[0]), holds(edges[1]); first == second {
			return fmt.Errorf("the first holds it: %t, and the second: %t", first, second)
		} else if holder = edges[1].Name; first {
			holder = edges[0].Name
		}
		return c.Run("plan", "--exit-code").Err()
	})
	// The command returns once its answer gets through again.
	return longestGap(at, func() { c.SSH(holder, "ip link set eth0 down; sleep 6; ip link set eth0 up") })
}

// longestGap is between two connections that succeed.
func longestGap(at netip.AddrPort, during func()) (longest time.Duration) {
	var mu sync.Mutex
	last := time.Now()
	harness.During(during, func(ctx context.Context) error {
		conn, err := (&net.Dialer{Timeout: 30 * time.Millisecond}).DialContext(ctx, "tcp", at.String())
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		longest, last = max(longest, time.Since(last)), time.Now()
		return conn.Close()
	})
	return max(longest, time.Since(last))
}

func electionsWhileBusy(b *testing.B, c *harness.Cluster, edges []harness.Machine) int {
	elections := func() (count int) {
		for _, edge := range edges {
			count += strings.Count(c.SSH(edge.Name, "journalctl --unit keepalived"), "Entering MASTER STATE")
		}
		return count
	}
	before := elections()
	if before == 0 {
		b.Fatal("the journals show no election at all")
	}
	ctx, cancel := context.WithTimeout(b.Context(), busySpan)
	defer cancel()
	var load sync.WaitGroup
	for range runtime.NumCPU() {
		load.Go(func() {
			for sum := [sha256.Size]byte{}; ctx.Err() == nil; {
				sum = sha256.Sum256(sum[:])
			}
		})
	}
	for _, edge := range edges {
		c.SSH(edge.Name, fmt.Sprintf("for i in $(seq %d); do systemd-run --property=RuntimeMaxSec=%d sha256sum /dev/zero; done", 2*runtime.NumCPU(), int(busySpan.Seconds())))
	}
	load.Wait()
	return elections() - before
}
