//go:build linux

// Package bench measures Atoll on real local machines. Run it with make bench.
package bench

import (
	"context"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
)

func TestMain(m *testing.M) {
	os.Exit(isolate.Main(m, func(ctx context.Context) error { return harness.Prepare(ctx, harness.Example()) }))
}

// BenchmarkCreate times apply for one control plane and two workers, with a warm
// cache. Each figure is the seconds from the start of the command to the end of a phase.
func BenchmarkCreate(b *testing.B) {
	phases := []struct {
		unit string
		// last matches the lines of progress of which the last ends the phase.
		last *regexp.Regexp
	}{
		{"s/1-ssh", regexp.MustCompile(`: installing the agent`)},
		{"s/2-enrolled", regexp.MustCompile(`: created agent`)},
		{"s/3-uploaded", regexp.MustCompile(`: applying its document`)},
		{"s/4-api", regexp.MustCompile(`api demo: ready`)},
		{"s/5-nodes-ready", regexp.MustCompile(`demo-\w+-\d+: ready`)},
		{"s/6-dns", regexp.MustCompile(`addon dns: ready`)},
	}
	for b.Loop() {
		b.StopTimer()
		c := harness.New(b, harness.Example()+"controller: {}\n")
		ends := map[string]time.Duration{}
		started := time.Now()
		b.StartTimer()
		r := c.Follow(func(line string, _ *os.Process) {
			for _, phase := range phases {
				if phase.last.MatchString(line) {
					ends[phase.unit] = time.Since(started)
				}
			}
		}, "apply", "--yes")
		if r.Code != 0 || len(ends) != len(phases) {
			b.Fatalf("apply passed through %v: %s", ends, r)
		}
		for unit, end := range ends {
			b.ReportMetric(end.Seconds(), unit)
		}
	}
}
