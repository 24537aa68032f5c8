//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/artifact"
)

const getRoot = "GET / HTTP/1.0\r\n\r\n"

// wantAnswers asks until each of the texts has been in some answer.
func wantAnswers(t *testing.T, c *harness.Cluster, protocol string, at netip.AddrPort, ask string, wanted ...string) {
	t.Helper()
	wanted = slices.Clone(wanted)
	c.Eventually(fmt.Sprint("every backend to answer on ", protocol, " ", at), func() error {
		answer, err := harness.Ask(t.Context(), protocol, at, ask, time.Second)
		if wanted = slices.DeleteFunc(wanted, func(want string) bool { return strings.Contains(answer, want) }); len(wanted) > 0 {
			return errors.Join(fmt.Errorf("none has said %q; the last said %q", wanted, answer), err)
		}
		return nil
	})
}

func machine(c *harness.Cluster, name string) harness.Machine {
	machines := c.Machines()
	return machines[slices.IndexFunc(machines, func(m harness.Machine) bool { return m.Name == name })]
}

// atCloudscale is the example, aimed at a simulator.
func atCloudscale(home *harness.Cluster, cloud harness.Simulator) *harness.Cluster {
	text, _ := os.ReadFile(harness.Repo("examples/cloudscale.yaml"))
	c := home.Neighbour(string(text) + fmt.Sprintf("downloads: {source: %s}\n", artifact.DefaultSource(true)))
	c.Edit("region: rma\n", "region: rma\n      requestsPerSecond: 5000\n      url: "+cloud.URL+"\n")
	c.Env = []string{"CLOUDSCALE_API_TOKEN=" + harness.Token}
	return c
}

// contents is all that the project holds.
func contents(cloud harness.Simulator) (all string) {
	for _, kind := range strings.Fields(`servers server-groups networks subnets routers floating-ips
		load-balancers load-balancers/pools load-balancers/listeners load-balancers/health-monitors`) {
		all += fmt.Sprintf("%s: %s\n", kind, cloud.Call(http.MethodGet, "/v1/"+kind, ""))
	}
	return all
}
