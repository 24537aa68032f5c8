package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const offeredSpec = `{apiVersion: atoll/v1, kind: Cluster, name: c, kubernetes: {version: 1.32.3}, providers: {here: {openstack: {}}},
  pools: {control: {provider: here, role: control-plane, count: 1, size: s, image: os}, web: {provider: here, count: 2, size: s, image: os}},
  balancers: {www: {provider: here, listeners: {http: {port: 80, to: {pools: [web], port: 30080}}}}}}`

func offeredGoal(t *testing.T, edits ...string) *Goal {
	t.Helper()
	c, err := spec.Parse("spec", []byte(strings.NewReplacer(edits...).Replace(offeredSpec)))
	if err != nil {
		t.Fatal(err)
	}
	return &Goal{Spec: c, Atoll: "1.0.0", DefaultSource: spec.Upstream}
}

func offering(w *world.World, edit func(*world.Catalog)) *world.World {
	catalog := &world.Catalog{
		Sizes:  world.Offers{{Name: "s", ID: "1", Cores: 1, DiskGiB: 9}, {Name: "l", ID: "2", Cores: 4, DiskGiB: 9}, {Name: "diskless", ID: "3"}},
		Images: world.Offers{{Name: "os", ID: "old"}}, Zones: world.Offers{{Name: spec.AnyZone}}, SizedDisks: true,
	}
	edit(catalog)
	w.Sites["here"].Catalog = catalog
	return w
}

func TestWhatACloudCannotGiveIsRefusedInThePlan(t *testing.T) {
	quota := func(resource world.Resource, limit, used int) func(*world.Catalog) {
		return func(c *world.Catalog) {
			c.Quotas = map[world.Resource]world.Quota{resource: {Limit: limit, Used: used}}
		}
	}
	same, ovn := func(*world.Catalog) {}, func(c *world.Catalog) { c.PacketBalancer = "ovn" }
	twoImages := func(c *world.Catalog) { c.Images = append(c.Images, world.Offer{Name: "os", ID: "new"}) }
	for _, c := range []struct {
		exists   bool
		catalog  func(*world.Catalog)
		from, to string
		refusal  string
	}{
		{false, quota(world.Instances, 4, 1), "", "", ""},
		{false, quota(world.Instances, 4, 2), "", "", "has 2 of its quota of 4 instances, and at its peak this plan needs 3 more"},
		{false, quota(world.FloatingIPs, 3, 0), "", "", "have the quota raised to 4"},
		{true, quota(world.Instances, 2, 3), "", "", ""},
		{true, quota(world.Instances, 3, 3), "2, size: s", "2, size: l", "raised to 4, or set rollout.surge to 0"},
		{true, quota(world.Instances, 3, 3), "2, size: s", "2, size: l, rollout: {surge: 0, unavailable: 1}", ""},
		{true, quota(world.Cores, 9, 3), "2, size: s", "2, size: l", "raised to 10"},
		{false, same, "2, size: s", "2, size: xl", `no size "xl"; use one of s, l, diskless`},
		{false, same, "2, size: s", "2, size: '2'", ""},
		{false, same, "2, size: s", "2, size: diskless", "has no disk of its own"},
		{false, twoImages, "", "", `2 images named "os"; use the ID of one: old, new`},
		{true, twoImages, "", "", ""},
		{true, twoImages, "count: 2", "count: 3", "2 images"},
		{false, func(c *world.Catalog) { c.NoBalancer = "has no Octavia" }, "", "", "has no Octavia; in place of provider, give it `pools:`"},
		{false, ovn, "", "", ""},
		{false, ovn, "port: 80", "port: 80, allow: [192.0.2.0/24]", "has no allow list"},
		{false, ovn, "port: 80", "port: 80, proxyProtocol: v2", "sends no PROXY header"},
		{false, ovn, "port: 80", "port: 80, algorithm: least-connections", "cannot count connections"},
		{false, ovn, "port: 80", "port: 80, check: {protocol: http}", "checks only"},
	} {
		w := emptyWorld()
		if c.exists {
			w = worldOf(offeredGoal(t))
		}
		p := predict(t, offeredGoal(t, c.from, c.to), offering(w, c.catalog))
		if held := fmt.Sprint(p.Held); (len(p.Held) == 0) != (c.refusal == "") || !strings.Contains(held, c.refusal) {
			t.Errorf("with %q, want the refusal %q: %s", c.to, c.refusal, held)
		}
	}
}

func TestAFirewallOpensFirstAndClosesLast(t *testing.T) {
	onPools := []string{"www: {provider: here", "www: {pools: [web]"}
	w, goal := worldOf(offeredGoal(t, onPools...)), offeredGoal(t, append(onPools, "port: 80", "port: 81")...)
	steps := slices.DeleteFunc(predict(t, goal, w).Steps, func(h Header) bool { return h.Kind == KindRecord })
	if first, last := steps[0], steps[len(steps)-1]; len(steps) < 3 || !strings.Contains(fmt.Sprint(first.Changes), "tcp 81") || !strings.Contains(fmt.Sprint(last.Changes), "tcp 80") {
		t.Errorf("the steps are %+v", steps)
	}
}
