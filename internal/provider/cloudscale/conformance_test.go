package cloudscale

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/providertest"
	"github.com/atoll-project/atoll/internal/sim"
	simulator "github.com/atoll-project/atoll/internal/sim/cloudscale"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const token = "the-token"

func simulated(t *testing.T, faults sim.Faults) (*Provider, *sim.Gate) {
	gate := simulator.New(simulator.Options{Ground: sim.NewMemory(), Tokens: []string{token}})
	gate.SetFaults(faults)
	server := httptest.NewServer(gate)
	t.Cleanup(server.Close)
	return New(Options{
		Site: "zurich", Spec: spec.Cloudscale{Region: "lpg", URL: server.URL, RequestsPerSecond: 10000}, Accounts: &cloudhttp.Accounts{},
		Token: func() (string, error) { return token, nil }, Mine: func(string) bool { return true },
	}), gate
}

func TestConformance(t *testing.T) {
	for name, faults := range map[string]sim.Faults{
		"sound":            {},
		"every reply lost": {LoseEvery: 1},
		"in maintenance":   {MaintenanceEvery: 7, ThrottleEvery: 97},
		"slow and sick":    {ChangingMS: 150, HostKeysMS: 150, UnhealthyMembers: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, gate := simulated(t, faults)
			providertest.Run(t, providertest.Harness{
				Provider: p, Site: "zurich", Size: "flex-4-2", Image: "debian-12", Zone: "lpg1",
				Stop: func(t *testing.T, s world.Server) {
					// With its reply lost and the request repeated this fails, and has had its effect.
					_ = cloudhttp.Change[struct{}](t.Context(), p.api, http.MethodPost, serversPath+"/"+s.ID+"/stop", nil)
				},
			})
			if hit := gate.Requests(false).Faults; (hit > 0) != (faults.LoseEvery+faults.MaintenanceEvery > 0) {
				t.Errorf("%d requests met a fault", hit)
			}
			for _, path := range []string{serversPath, groupsPath, networksPath, subnetsPath, routersPath, floatingPath, balancersPath, poolsPath, listenersPath, monitorsPath} {
				if left, err := cloudhttp.Get[[]object](t.Context(), p.api, path); err != nil || len(left) > 0 {
					t.Errorf("%s still has %v, %v", path, left, err)
				}
			}
		})
	}
}
