// Package dns keeps a cluster's names in any DNS service. A service only reads and
// changes record sets; whose a name is, this package writes into the zone itself.
package dns

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

// Type is a type of record.
type Type string

// The types that Atoll reads. It writes all but CNAME.
const (
	A     Type = "A"
	AAAA  Type = "AAAA"
	TXT   Type = "TXT"
	CNAME Type = "CNAME"
)

// Set is the records of one name and type. With no values it stands for none.
type Set struct {
	// Name has no dot at the end.
	Name   string
	Type   Type
	TTL    time.Duration
	Values []string
}

// Change is applied whole or not at all, where the service can do that.
type Change struct {
	// Expect must be exactly so, or the change fails with ErrChanged.
	Expect []Set
	// Replace takes the place of whole sets. Add and Remove leave a set's other values alone.
	Replace, Add, Remove []Set
}

// ErrChanged says that a change's expectation was not met.
var ErrChanged = errors.New("its records have changed since they were read; run the command again")

// ErrDelegated is wrapped by a read of a name that another server answers for.
var ErrDelegated = errors.New("is delegated to another server")

// Service is one zone in one DNS service.
type Service interface {
	// Get returns the records of exactly that name, and none that a wildcard or an alias stands in for.
	Get(ctx context.Context, name string, kind Type) (Set, error)
	Apply(ctx context.Context, change Change) error
}

// Lister is a service whose zone can be listed. It is given no index, and so nothing to Add or Remove.
type Lister interface {
	// List returns the sets whose names begin with a text.
	List(ctx context.Context, prefix string, kind Type) ([]Set, error)
}

// Zone is a zone as the engine sees it.
type Zone struct {
	Name    string
	Service Service
}

// index lists a cluster's names, since not every service lets a zone be listed.
func (z Zone) index(clusterID string) string { return "_atoll-" + clusterID + "." + z.Name }

func (z Zone) ownNames(ctx context.Context, clusterID string) (names []string, err error) {
	lister, lists := z.Service.(Lister)
	if !lists {
		index, err := z.Service.Get(ctx, z.index(clusterID), TXT)
		return index.Values, err
	}
	marks, err := lister.List(ctx, markPrefix, TXT)
	for _, mark := range marks {
		// The read of the name reports a format that is too new.
		if slices.ContainsFunc(mark.Values, func(value string) bool { return strings.HasSuffix(value, " cluster="+clusterID) }) {
			names = append(names, markedName(mark.Name))
		}
	}
	return names, err
}

// Read returns the cluster's own names, and those that it asks for.
func (z Zone) Read(ctx context.Context, clusterID string, wanted []string) (world.Zone, error) {
	own, err := z.ownNames(ctx, clusterID)
	if err != nil {
		return nil, err
	}
	zone := world.Zone{}
	for _, name := range slices.Concat(wanted, own) {
		if _, read := zone[name]; read || (name != z.Name && !strings.HasSuffix(name, "."+z.Name)) {
			continue
		}
		if zone[name], _, err = z.read(ctx, name); err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
	}
	return zone, nil
}

// read also returns the sets that the name was read from.
func (z Zone) read(ctx context.Context, name string) (records world.Name, sets []Set, err error) {
	sets = []Set{{Name: markName(name), Type: TXT}, {Name: name, Type: CNAME}, {Name: name, Type: A}, {Name: name, Type: AAAA}}
	for i, set := range sets {
		if sets[i], err = z.Service.Get(ctx, set.Name, set.Type); errors.Is(err, ErrDelegated) {
			return world.Name{Obstacle: ErrDelegated.Error()}, nil, nil
		} else if err != nil {
			return records, nil, err
		}
	}
	if records, err = parseMark(sets[0].Values); err != nil {
		return records, nil, err
	}
	if alias := sets[1].Values; len(alias) > 0 {
		records.Obstacle = "is an alias (CNAME) of " + alias[0]
	}
	for _, set := range sets[2:] {
		for _, value := range set.Values {
			ip, err := netip.ParseAddr(value)
			if err != nil {
				return records, nil, fmt.Errorf("its %s record %q is no address; remove that record", set.Type, value)
			}
			records.Addresses, records.TTL = append(records.Addresses, ip), max(records.TTL, set.TTL)
		}
	}
	slices.SortFunc(records.Addresses, netip.Addr.Compare)
	return records, sets, nil
}

const readBackLimit = time.Minute

// Write changes a name that is still as in from, and returns once the service answers with the change.
func (z Zone) Write(ctx context.Context, clusterID, name string, from, to world.Name) error {
	have, sets, err := z.read(ctx, name)
	switch {
	case err != nil:
		return err
	case same(have, to):
		return nil
	case !same(have, from):
		return ErrChanged
	case have.Obstacle != "" || (have.Owner != clusterID && (have.Owner != "" || len(have.Addresses) > 0)):
		return errors.New("it has a record that is not this cluster's; remove that record, or choose another name")
	}
	mark, v4, v6 := Set{Name: markName(name), Type: TXT, TTL: markTTL}, Set{Name: name, Type: A, TTL: to.TTL}, Set{Name: name, Type: AAAA, TTL: to.TTL}
	for _, ip := range to.Addresses {
		if ip.Is4() {
			v4.Values = append(v4.Values, ip.String())
		} else {
			v6.Values = append(v6.Values, ip.String())
		}
	}
	change, entry := Change{Expect: sets}, []Set{{Name: z.index(clusterID), Type: TXT, TTL: markTTL, Values: []string{name}}}
	if _, lists := z.Service.(Lister); lists {
		entry = nil
	}
	if to.Owner == "" {
		change.Remove = entry
	} else {
		change.Add, mark.Values = entry, markValues(to)
	}
	change.Replace = []Set{mark, v4, v6}
	if err := z.Service.Apply(ctx, change); err != nil {
		return err
	}
	return wait.For(ctx, "the server to answer with what was written", readBackLimit, func(ctx context.Context) error {
		if now, _, err := z.read(ctx, name); err != nil || same(now, to) {
			return err
		}
		return errors.New("it took the change and answers otherwise; check that it is the zone's primary, and that the key may write A, AAAA and TXT")
	})
}

func same(a, b world.Name) bool {
	for _, n := range []*world.Name{&a, &b} {
		n.Addresses, n.Withdrawn = append([]netip.Addr{}, n.Addresses...), append([]netip.Addr{}, n.Withdrawn...)
	}
	return reflect.DeepEqual(a, b)
}
