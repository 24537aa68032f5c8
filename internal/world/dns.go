package world

import (
	"maps"
	"net/netip"
	"slices"
	"time"
)

// Name is a DNS name's addresses, with the record that says whose it is.
type Name struct {
	// Owner is a cluster's ID, and empty if the name has no such record.
	Owner string
	// Addresses is sorted.
	Addresses []netip.Addr
	TTL       time.Duration
	// Withdrawn lists former addresses that resolvers may keep for as long as Linger.
	// It is stored in the zone, so that no crash cuts the wait short.
	Withdrawn []netip.Addr
	Linger    time.Duration
	// Obstacle describes a record beside which the name can have no address, such as a CNAME.
	Obstacle string
}

// Zone holds, by name, what the cluster owns in a DNS zone and what its spec asks for.
type Zone map[string]Name

// ZoneRead is a read of a zone.
type ZoneRead struct {
	Zone  string
	Names Seen[Zone]
}

func (f ZoneRead) fold(w *World) {
	known, next := w.Zones[f.Zone].Value, f.Names
	if next.Is != Present {
		// What was known stays, and proves no absence.
		next.Value = known
		w.Zones[f.Zone] = next
		return
	}
	next.Value = Zone{}
	for name, records := range f.Names.Value {
		if w.fresh(OfName, name) {
			next.Value[name] = records
		}
	}
	for name, records := range known {
		if !w.fresh(OfName, name) {
			next.Value[name] = records
		}
	}
	w.Zones[f.Zone] = next
}

// NameWritten is a name after a step.
type NameWritten struct {
	Zone, Name string
	Records    Name
}

func (f NameWritten) fold(w *World) {
	zone := w.Zones[f.Zone]
	names := Zone{}
	maps.Copy(names, zone.Value)
	names[f.Name], zone.Value = f.Records, names
	w.Zones[f.Zone] = zone
	w.Expired[f.Name] = slices.DeleteFunc(slices.Clone(w.Expired[f.Name]), func(ip netip.Addr) bool { return !slices.Contains(f.Records.Withdrawn, ip) })
}

// TTLPassed says that no resolver has some withdrawn addresses of a name any more.
type TTLPassed struct {
	Name      string
	Addresses []netip.Addr
}

func (f TTLPassed) fold(w *World) { w.Expired[f.Name] = f.Addresses }
