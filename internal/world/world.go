// Package world is what Atoll knows of a cluster, as a plain value: what clouds,
// machines, etcd and the Kubernetes API reported, and which steps are running or
// have failed. It changes only by folding in facts, real or predicted.
package world

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// World belongs to one goroutine.
type World struct {
	Identity Seen[Identity]
	// Retired is set once this run has set the identity aside.
	Retired bool
	// Record is Unknown with a Value when too few copies answered to trust it.
	Record   Seen[*Record]
	Sites    map[string]*Site
	Machines map[string]*Machine
	API      Seen[API]
	Etcd     Seen[Etcd]
	Zones    map[string]Seen[Zone]
	// Expired holds, by DNS name, the withdrawn addresses whose TTL this run has waited out.
	Expired map[string][]netip.Addr
	// Failed holds the error of each failed step, by its key.
	Failed map[string]error

	activity
	// changed lists machines in the order of their changes, and epoch counts the
	// changes that concern every machine. Together they let the planner skip the rest.
	changed []string
	epoch   int
	// unsaved is set while the record has edits that are not stored yet.
	unsaved bool
}

// Identity is the public part of the cluster's identity.
type Identity struct {
	ClusterID string
	Name      string
	// Born is set once etcd has served the API; it is never founded again.
	Born bool
	// KeyEpoch counts the generations of the cluster's keys.
	KeyEpoch int
	// CA is the Kubernetes CA's certificate, in PEM.
	CA string
	// Projects maps each site in use to the cloud project that it is bound to.
	Projects map[string]string
	// Hosts holds the static hosts by name, and Zones lists the DNS zones in use.
	Hosts map[string]Claim
	Zones []string
}

// SameBindings reports whether the two lead to the same projects, hosts and zones.
func (id Identity) SameBindings(other Identity) bool {
	return maps.Equal(id.Projects, other.Projects) && maps.Equal(id.Hosts, other.Hosts) && slices.Equal(id.Zones, other.Zones)
}

// Site is what one provider reported.
type Site struct {
	// Project is Present once the site has been listed in full.
	Project   Seen[string]
	Network   Seen[Network]
	Addresses []Address
	Balancers []Balancer
	Hosts     map[string]Vacancy
	Catalog   *Catalog
	// Namesakes lists the IDs of other clusters with this one's name.
	Namesakes []string
}

// Machine gathers all that is known under one machine name.
type Machine struct {
	// Servers has more than one entry only after a repeated create.
	Servers []Server
	Agent   Seen[Report]
	Node    Seen[Node]
	// Started is set once this run has booted the machine, whose silence then proves nothing.
	Started bool
	// Restarted is set once this run has restarted some of its units, which then get time to come up.
	Restarted bool
}

// New returns a world in which everything is unknown.
func New() *World {
	return &World{
		Sites:    map[string]*Site{},
		Machines: map[string]*Machine{},
		Zones:    map[string]Seen[Zone]{},
		Expired:  map[string][]netip.Addr{},
		Failed:   map[string]error{},
		activity: activity{busy: map[Subject]bool{}, written: map[Subject]Tick{}},
	}
}

// Fact is one piece of news. Prediction and execution both produce them.
type Fact interface{ fold(*World) }

// Fold applies the outcome of a step.
func (w *World) Fold(facts ...Fact) {
	for _, fact := range facts {
		fact.fold(w)
	}
}

// Clone copies the world for a prediction. Facts replace values and never edit
// them in place, so only the containers need copying.
func (w *World) Clone() *World {
	c := New()
	c.Identity, c.Record, c.API, c.Etcd = w.Identity, w.Record, w.API, w.Etcd
	maps.Copy(c.Zones, w.Zones)
	if w.Record.Value != nil {
		c.Record.Value = w.Record.Value.Clone()
	}
	for name, site := range w.Sites {
		c.Sites[name] = new(*site)
	}
	for name, machine := range w.Machines {
		c.Machines[name] = new(*machine)
	}
	return c
}

// Cursor is a reader's place in the world's history. Its zero value has seen nothing.
type Cursor struct{ epoch, offset int }

// Changes returns the machines that changed since the cursor and moves it on. If
// all is set, names lists every machine, and whatever was derived is void.
func (w *World) Changes(c *Cursor) (names []string, all bool) {
	if all = c.epoch != w.epoch+1; all {
		names = slices.Sorted(maps.Keys(w.Machines))
	} else {
		names = w.changed[c.offset:]
	}
	*c = Cursor{epoch: w.epoch + 1, offset: len(w.changed)}
	return names, all
}

func (w *World) changeAll() {
	w.epoch++
	w.changed = nil
}

// change returns a machine for editing, and notes that it changed.
func (w *World) change(name string) *Machine {
	m := w.Machines[name]
	if m == nil {
		m = &Machine{}
		w.Machines[name] = m
	}
	w.changed = append(w.changed, name)
	return m
}

func (w *World) site(name string) *Site {
	if w.Sites[name] == nil {
		w.Sites[name] = &Site{}
	}
	return w.Sites[name]
}

// Entry returns a machine's entry in the record.
func (w *World) Entry(name string) (Entry, bool) {
	if w.Record.Value == nil {
		return Entry{}, false
	}
	entry, ok := w.Record.Value.Machines[name]
	return entry, ok
}

// Server returns the server that stands for a machine: the one that enrolled, or
// before that the first.
func (w *World) Server(name string) (Server, bool) {
	m := w.Machines[name]
	if m == nil {
		return Server{}, false
	}
	entry, _ := w.Entry(name)
	for _, server := range m.Servers {
		if !entry.Enrolled() || server.ID == entry.ServerID {
			return server, true
		}
	}
	return Server{}, false
}

// Names lists the machines that have a server or an entry, in order.
func (w *World) Names() []string {
	var names []string
	for name, m := range w.Machines {
		if _, listed := w.Entry(name); listed || len(m.Servers) > 0 {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, CompareNames)
	return names
}

// CompareNames orders machine names by pool, then by serial number.
func CompareNames(a, b string) int {
	stemA, serialA := SplitName(a)
	stemB, serialB := SplitName(b)
	return cmp.Or(cmp.Compare(stemA, stemB), cmp.Compare(serialA, serialB), cmp.Compare(a, b))
}

// SplitName parts a machine's name from the serial number that ends it.
func SplitName(name string) (stem string, serial int) {
	cut := strings.LastIndexByte(name, '-')
	serial, _ = strconv.Atoi(name[cut+1:])
	return name[:cut+1], serial
}
