package openstack

import (
	"context"
	"net/http/httptest"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/providertest"
	"github.com/atoll-project/atoll/internal/sim"
	simulator "github.com/atoll-project/atoll/internal/sim/openstack"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// simulated has logged in.
func simulated(t *testing.T, faults sim.Faults, drivers ...string) (call, *sim.Gate) {
	gate := simulator.New(simulator.Options{Ground: sim.NewMemory(), Password: "the-password", Drivers: drivers})
	server := httptest.NewServer(gate)
	t.Cleanup(server.Close)
	env := map[string]string{"OS_AUTH_URL": server.URL + "/v3", "OS_USERNAME": "demo", "OS_PROJECT_NAME": "demo", "OS_PASSWORD": "the-password"}
	settings := spec.OpenStack{ServerGroups: "soft-anti-affinity", RequestsPerSecond: 10000}
	account := keystone.New(settings, &cloudhttp.Accounts{}, func(name string) string { return env[name] })
	session, err := account.Session(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	gate.SetFaults(faults)
	return call{New(Options{Site: "geneva", Spec: settings, Account: account, Mine: func(string) bool { return true }}), session}, gate
}

func wantEmpty(t *testing.T, c call) {
	t.Helper()
	all, err := c.contents(t.Context())
	groups, groupsErr := keystone.List(t.Context(), servergroups.List(c.Nova, nil), servergroups.ExtractServerGroups)
	if left := len(all.servers) + len(all.balancers) + len(all.subnets) + len(all.marks()) + len(all.ports) + len(groups); err != nil || groupsErr != nil || left > 0 {
		t.Errorf("the project still has %+v and %+v: %v, %v", all, groups, err, groupsErr)
	}
}

func TestConformance(t *testing.T) {
	for name, variant := range map[string]struct {
		driver string
		faults sim.Faults
	}{
		"amphora":          {"amphora", sim.Faults{}},
		"ovn":              {ovn, sim.Faults{PageSize: 1}},
		"every reply lost": {"amphora", sim.Faults{LoseEvery: 1}},
		"in maintenance":   {"amphora", sim.Faults{MaintenanceEvery: 37}},
		"tokens expire":    {"amphora", sim.Faults{TokenUses: 60}},
		"slow, contested":  {"amphora", sim.Faults{ChangingMS: 100, ContestEvery: 3}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, gate := simulated(t, variant.faults, variant.driver)
			providertest.Run(t, providertest.Harness{
				Provider: c.Provider, Site: "geneva", Size: "m1.small", Image: "debian-12", Zone: "az2",
				Traits: spec.Provider{OpenStack: &c.Spec}.Traits(), Packets: variant.driver == ovn,
				Stop: func(t *testing.T, s world.Server) {
					// The suite sees whether it has had its effect.
					_, _ = cloudhttp.Make(t.Context(), c.Budget, func() (server, error) { return server{}, servers.Stop(t.Context(), c.Nova, s.ID).Err },
						func(ctx context.Context) (*server, error) {
							now, err := c.getServer(ctx, s.ID)
							if err != nil || now.Status != "SHUTOFF" {
								return nil, err
							}
							return now, nil
						})
				},
			})
			requests := gate.Requests(false)
			if hit := requests.Faults; (hit > 0) != (variant.faults.LoseEvery+variant.faults.MaintenanceEvery > 0) {
				t.Errorf("%d requests met a fault", hit)
			}
			if logins := requests.ByRoute["POST /v3/auth/tokens"]; (logins > 1) != (variant.faults.TokenUses > 0) {
				t.Errorf("there were %d logins", logins)
			}
			wantEmpty(t, c)
		})
	}
}
