package ccm

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/services"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// site is a region that has Nodes.
type site struct {
	cloud    provider.Neighbourly
	settings spec.Provider
	owner    world.Owner
	// subnetID is that of most of its Nodes. Only those are backends.
	subnetID string
	// own is what carries the cluster's ID, as of read. It is unknown while that is zero.
	own         world.Inventory
	read, tried time.Time
}

func (t *term) forgetBalancers() {
	for _, s := range t.sites {
		s.read, s.tried = time.Time{}, time.Time{}
	}
}

// commonest breaks a tie by the order of the alphabet.
func commonest(counts map[string]int) string {
	if len(counts) == 0 {
		return ""
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
}

var errUnlisted = errors.New("the cloud's balancers are not known, so no Service is changed")

// input describes the cluster as a spec would, with a provider for each region and the fullest as the default.
func (t *term) input(ctx context.Context, matches []match) (services.Input, error) {
	in := services.Input{Cluster: &spec.Cluster{Providers: map[string]spec.Provider{}}, Sites: map[string]services.Site{}, Previous: t.previous}
	regions, subnets := map[string]int{}, map[string]map[string]int{}
	for _, m := range pick.Where(matches, func(m match) bool { return m.server != nil && m.server.SubnetID != "" }) {
		if regions[m.server.Region]++; subnets[m.server.Region] == nil {
			subnets[m.server.Region] = map[string]int{}
		}
		subnets[m.server.Region][m.server.SubnetID]++
		in.Nodes = append(in.Nodes, m.node)
	}
	if len(regions) == 0 {
		return in, errors.New("no Node has a server with a private address, so no balancer could reach one; check the credentials' project, and attach a private network")
	}
	for region := range regions {
		if t.sites[region] == nil {
			s := &site{owner: world.Owner{ClusterID: t.clusterID, ClusterName: "kubernetes", Site: region}}
			s.cloud, s.settings = t.Open(region, t.clusterID)
			t.sites[region] = s
		}
		t.sites[region].subnetID = commonest(subnets[region])
	}
	for region, s := range t.sites {
		if err := t.list(ctx, s); err != nil {
			return in, err
		}
		in.Cluster.Providers[region], in.Sites[region] = s.settings, services.Site{SubnetID: s.subnetID, Catalog: *s.own.Catalog}
	}
	in.Cluster.Services = spec.Services{Default: "cloud", Classes: map[string]spec.Class{"cloud": {Provider: commonest(regions)}}}
	return in, nil
}

// list waits for the jobs under way, whose outcome a list could miss.
func (t *term) list(ctx context.Context, s *site) error {
	if time.Since(s.read) < listEvery || (t.busy() && !s.read.IsZero()) {
		return nil
	} else if t.busy() || (time.Since(s.tried) < doubtEvery && s.tried.After(s.read)) {
		return errUnlisted
	}
	s.tried = time.Now()
	all, err := s.cloud.Inventory(ctx)
	if err != nil {
		return err
	}
	s.read, s.own = time.Now(), world.Inventory{
		Catalog:   all.Catalog,
		Addresses: pick.Where(all.Addresses, func(a world.Address) bool { return a.Owner == s.owner }),
		Balancers: pick.Where(all.Balancers, func(b world.Balancer) bool { return b.Owner == s.owner }),
	}
	return nil
}
