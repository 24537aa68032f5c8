package plan

import (
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func (p *Planner) static(site string) bool { return p.goal.Spec.Providers[site].Static != nil }

// Claims lists the static hosts of a spec, by name.
func Claims(cluster *spec.Cluster) map[string]world.Claim {
	claims := map[string]world.Claim{}
	for poolName, pool := range cluster.Pools {
		for name, host := range pool.Hosts {
			claims[name] = world.Claim{
				Site: pool.Provider, Pool: poolName, Role: string(pool.Role), SSH: netip.AddrPortFrom(host.Address, uint16(host.Port)),
				PrivateAddress: host.PrivateAddress, Private: pool.Private(), HostKey: host.HostKey,
			}
		}
	}
	return claims
}

// usable reports whether the host at a spec's address answers, and is no other cluster's.
func usable(w *world.World, name string, claim world.Claim) bool {
	if w.Sites[claim.Site] == nil {
		return false
	}
	found, asked := w.Sites[claim.Site].Hosts[name]
	return asked && found.Problem == "" && (found.ClaimedBy.ClusterID == "" || found.ClaimedBy.ClusterID == w.Identity.Value.ClusterID)
}

// occupant returns the machine that has a host's name or address, which must go before the host can be claimed.
func (r *round) occupant(name string) *machine {
	if m := r.machines[name]; m != nil {
		return m
	}
	for other, claim := range r.w.Identity.Value.Hosts {
		if m := r.machines[other]; m != nil && claim.SSH == r.claims[name].SSH {
			return m
		}
	}
	return nil
}

// vacant lists the hosts of a pool that can be claimed now.
func (r *round) vacant(p pool) []string {
	return slices.DeleteFunc(keys(p.Hosts), func(name string) bool {
		return r.occupant(name) != nil || !usable(r.w, name, r.claims[name]) || r.w.Identity.Value.Hosts[name] != r.claims[name]
	})
}

// inTheWay reports whether an outdated machine is on a host, or has a name, that the spec wants afresh.
func (r *round) inTheWay(m *machine) bool {
	for name, claim := range r.claims {
		if m.old != "" && (name == m.Name || claim.SSH == m.Server.SSH) {
			return true
		}
	}
	return false
}

// hostsInUse lists the hosts that may carry the cluster's marker, or are about to.
func (r *round) hostsInUse() map[string]world.Claim {
	bound, hosts := r.w.Identity.Value.Hosts, map[string]world.Claim{}
	for name, claim := range bound {
		if r.machines[name] != nil {
			hosts[name] = claim
		}
	}
	for name, claim := range r.claims {
		switch m := r.machines[name]; {
		case m != nil && m.Server.SSH == claim.SSH && m.Entry.Site == claim.Site:
			// The role is that of the machine, which may be about to make way for one of another.
			claim.Pool, claim.Role = m.Entry.Pool, m.Entry.Role
			hosts[name] = claim
		case r.occupant(name) == nil && (usable(r.w, name, claim) || (r.goal.InfrastructureOnly && bound[name] == claim)):
			hosts[name] = claim
		}
	}
	return hosts
}

func hostFields(hosts map[string]world.Claim) map[string]string {
	fields := map[string]string{}
	for name, claim := range hosts {
		fields[name] = claim.SSH.String()
	}
	return fields
}

// refuseHosts stops at a host that is another cluster's, or that this identity has no word of.
func (r *round) refuseHosts() {
	for _, name := range keys(r.claims) {
		site := r.w.Sites[r.claims[name].Site]
		if site == nil {
			continue
		}
		if by := site.Hosts[name].ClaimedBy; by.ClusterID != "" && by.ClusterID != r.w.Identity.Value.ClusterID {
			r.refusal(KindMachine, name, "the host is claimed by cluster %s (ID %s); remove it from that cluster first, or use another host", by.ClusterName, by.ClusterID)
		}
	}
	for _, m := range sorted(r.unsettled) {
		if _, bound := r.w.Identity.Value.Hosts[m.Name]; m.phase == Lost && r.static(m.Entry.Site) && !bound && m.Entry.Fate != world.ToForget {
			r.refusal(KindMachine, m.Name, "the identity file does not say where this host is, so it is older than the cluster; get the current one from whoever last applied")
		}
	}
}

// hosts holds for each host of the spec that cannot be claimed.
func (r *round) hosts() {
	for _, name := range keys(r.claims) {
		site, m := r.claims[name].Site, r.machines[name]
		if problem := r.w.Sites[site].Hosts[name].Problem; problem != "" && (m == nil || m.Server.SSH != r.claims[name].SSH) {
			r.hold(Hold{Kind: KindMachine, Name: name, Reason: problem, Patience: failingPatience, Watch: lock(world.OfSite, site)})
		}
	}
}

// abandon forgets where a host is that cannot be wiped. Its marker stays, and keeps other clusters off it.
func (r *round) abandon(m *machine, h Header) {
	identity := r.w.Identity.Value
	identity.Hosts = map[string]world.Claim{}
	for name, claim := range r.w.Identity.Value.Hosts {
		if name != m.Name {
			identity.Hosts[name] = claim
		}
	}
	h.Action, h.Kind, h.Destructive, h.Variant = Update, KindIdentity, true, "abandon"
	h.Reason, h.Locks = "the host is given up with all that is on it", append(lock(world.OfIdentity, ""), m.locks()...)
	r.run(UpdateIdentity{header: describe(h), Identity: identity, gone: []world.Fact{world.ServerGone{Machine: m.Name, ID: m.Server.ID}}})
}
