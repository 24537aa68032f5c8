package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// wantedPorts is what a cloud's firewall lets in from outside the site's network. It has
// one set of rules for all machines of a site, and each machine's own is the exact one.
func (r *round) wantedPorts(site string) (open []world.Opening) {
	cluster, settings := r.goal.Spec, r.goal.Spec.Providers[site]
	if !settings.Traits().Firewall {
		return nil
	}
	admit := func(protocol string, port int, from []netip.Prefix) {
		if len(from) == 0 {
			from = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
		}
		for _, source := range from {
			if source.Addr().Is4() {
				open = append(open, world.Opening{From: source.Masked(), Protocol: protocol, Port: port})
			}
		}
	}
	admit(spec.UDP, nodedoc.MeshPort, nil)
	// The addresses of another site's bastions and controllers come and go.
	controlled := cluster.Controller.Enabled && slices.ContainsFunc(keys(cluster.Pools), func(pool string) bool {
		return cluster.Pools[pool].Role == spec.ControlPlane && cluster.Pools[pool].Provider != site
	})
	if via := settings.SSH.Via; controlled || (via != nil && via.Pool != "" && cluster.Pools[via.Pool].Provider != site) {
		admit(spec.TCP, sshPort, nil)
	} else {
		admit(spec.TCP, sshPort, cluster.Access.SSHFrom)
	}
	for _, pool := range cluster.Pools {
		if pool.Provider == site && pool.Role == spec.ControlPlane {
			admit(spec.TCP, nodedoc.APIPort, cluster.Access.APIFrom)
		}
	}
	for name, b := range cluster.Balancers {
		onPools := slices.ContainsFunc(b.Pools, func(pool string) bool { return cluster.Pools[pool].Provider == site })
		for id, given := range b.Listeners {
			if l := ListenerOf(cluster, id, given); onPools {
				admit(l.Protocol, l.Port, l.Allow)
			} else if b.Provider == site && packetBalancer(cluster, r.w, name) != "" {
				admit(l.Protocol, l.BackendPort, world.Clients(b.Private))
			}
		}
	}
	return sortedOpenings(open)
}

const sshPort = 22

func sortedOpenings(openings []world.Opening) []world.Opening {
	return slices.Compact(slices.SortedFunc(slices.Values(openings), world.Opening.Compare))
}

// openPorts adds what a site's firewall lacks. Until it has, nothing is built there.
func (r *round) openPorts(site string) {
	have := r.w.Sites[site].Network.Value.Open
	if all := sortedOpenings(slices.Concat(have, r.wantedPorts(site))); len(all) > len(have) {
		if r.shut == nil {
			r.shut = map[string]bool{}
		}
		r.shut[site] = true
		r.ensureNetwork(site, Update, "its firewall opens ports", all)
	}
}

// closePorts comes after all else, since a port may serve until then.
func (r *round) closePorts() {
	if !r.quiet() || len(r.holds)+len(r.w.Failed) > 0 || (r.goal.InfrastructureOnly && r.w.Identity.Value.Born) {
		return
	}
	for _, site := range keys(r.goal.Spec.Providers) {
		if network := r.w.Sites[site].Network.Value; len(network.Open) > 0 && r.used[site] {
			if wanted := r.wantedPorts(site); !slices.Equal(network.Open, wanted) {
				r.ensureNetwork(site, Update, "its firewall closes ports", wanted)
			}
		}
	}
}

func portFields(openings []world.Opening) map[string]string {
	fields := map[string]string{}
	for _, o := range openings {
		path := fmt.Sprint("open ", o.Protocol, " ", o.Port)
		fields[path] = cmp.Or(fields[path], "to") + " " + o.From.String()
	}
	return fields
}
