package world

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
)

// IdentitySeen is the identity as read or written.
type IdentitySeen struct{ Identity Seen[Identity] }

func (f IdentitySeen) fold(w *World) {
	w.Identity = f.Identity
	w.changeAll()
}

// IdentityRetired ends a cluster.
type IdentityRetired struct{}

func (IdentityRetired) fold(w *World) { w.Identity, w.Retired = None[Identity](), true }

// SiteListed is a complete list of a site's cloud project.
type SiteListed struct {
	Site        string
	ClusterName string
	Project     string
	Inventory   Inventory
}

// fold is the one place where foreign resources are kept out of the world.
func (f SiteListed) fold(w *World) {
	id := w.Identity.Value.ClusterID
	site := w.site(f.Site)
	before := *site
	site.Project, site.Namesakes, site.Catalog = Have(f.Project), nil, f.Inventory.Catalog
	owned := func(owner Owner) bool {
		if id != "" && owner.ClusterID == id {
			return owner.Site == f.Site
		}
		if owner.ClusterName == f.ClusterName && !slices.Contains(site.Namesakes, owner.ClusterID) {
			site.Namesakes = append(site.Namesakes, owner.ClusterID)
		}
		return false
	}

	network := None[Network]()
	for _, n := range f.Inventory.Networks {
		if owned(n.Owner) {
			network = Have(n)
		}
	}
	if w.fresh(OfSite, f.Site) {
		site.Network = network
	}
	if before.Project.Is != Present || before.Network.Is != site.Network.Is || !reflect.DeepEqual(before.Network.Value, site.Network.Value) {
		w.changeAll()
	}

	// Whether a static host is to make way depends on what is at its new address.
	if !maps.Equal(site.Hosts, f.Inventory.Hosts) {
		site.Hosts = f.Inventory.Hosts
		w.changeAll()
	}
	listEntrances(w, OfAddress, &site.Addresses, slices.DeleteFunc(slices.Clone(f.Inventory.Addresses), func(a Address) bool { return !owned(a.Owner) }))
	listEntrances(w, OfBalancer, &site.Balancers, slices.DeleteFunc(slices.Clone(f.Inventory.Balancers), func(b Balancer) bool { return !owned(b.Owner) }))

	listed := map[string][]Server{}
	for _, server := range f.Inventory.Servers {
		if owned(server.Tags.Owner) {
			listed[server.Tags.Machine] = append(listed[server.Tags.Machine], server)
		}
	}
	for name, m := range w.Machines {
		if _, still := listed[name]; !still && len(m.Servers) > 0 && m.Servers[0].Tags.Owner.Site == f.Site {
			listed[name] = nil
		}
	}
	for name, servers := range listed {
		slices.SortFunc(servers, func(a, b Server) int { return cmp.Compare(a.ID, b.ID) })
		if m := w.Machines[name]; w.fresh(OfMachine, name) && (m == nil || !slices.Equal(m.Servers, servers)) {
			w.change(name).Servers = servers
		}
	}
}

// SiteUnread is a failed list. What was known of the site stays, but proves no absence.
type SiteUnread struct {
	Site string
	Err  error
}

func (f SiteUnread) fold(w *World) {
	w.site(f.Site).Project = Failed[string](f.Err)
	w.changeAll()
}

// NetworkSeen is a site's network after a step.
type NetworkSeen struct {
	Site    string
	Network Seen[Network]
}

func (f NetworkSeen) fold(w *World) {
	w.site(f.Site).Network = f.Network
	w.changeAll()
}

// ServerSeen is a server after a step.
type ServerSeen struct{ Server Server }

func (f ServerSeen) fold(w *World) {
	m := w.change(f.Server.Tags.Machine)
	m.Servers = append([]Server{f.Server}, without(m.Servers, f.Server.ID)...)
}

// ServerStarted is a server that this run has booted.
type ServerStarted struct{ Server Server }

func (f ServerStarted) fold(w *World) {
	ServerSeen(f).fold(w)
	w.Machines[f.Server.Tags.Machine].Started = true
}

// ServerGone is a server that was deleted.
type ServerGone struct{ Machine, ID string }

func (f ServerGone) fold(w *World) {
	m := w.change(f.Machine)
	m.Servers = without(m.Servers, f.ID)
}

func without(servers []Server, id string) []Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s Server) bool { return s.ID == id })
}
