package provider

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/atoll-project/atoll/internal/world"
)

// Tags are the keys and values that a cloud keeps with a resource.
type Tags map[string]string

// The tags that a provider may filter by, or set on a resource of its own kind.
const (
	TagPrefix    = "atoll-"
	ClusterIDTag = "atoll-cluster-id"
	MachineTag   = "atoll-machine"
	NameTag      = "atoll-name"
)

const (
	formatTag      = "atoll-format"
	clusterNameTag = "atoll-cluster"
	siteTag        = "atoll-site"
	poolTag        = "atoll-pool"
	roleTag        = "atoll-role"
	slotTag        = "atoll-slot"
	shapeTag       = "atoll-shape"
	keepTag        = "atoll-keep"
	borrowedTag    = "atoll-borrowed"
)

// ErrNoOwner refuses a request whose resource nobody could find again.
var ErrNoOwner = errors.New("the request names no cluster ID")

// OwnerTags go on every resource.
func OwnerTags(owner world.Owner) Tags {
	return Tags{formatTag: strconv.Itoa(world.TagFormat), ClusterIDTag: owner.ClusterID, clusterNameTag: owner.ClusterName, siteTag: owner.Site}
}

// ServerTags go on a server.
func ServerTags(t world.ServerTags) Tags {
	return OwnerTags(t.Owner).With(Tags{MachineTag: t.Machine, poolTag: t.Pool, roleTag: t.Role, slotTag: strconv.Itoa(t.Slot), shapeTag: t.Shape})
}

// AddressTags go on a floating address.
func AddressTags(a world.Address) Tags {
	return OwnerTags(a.Owner).With(Tags{NameTag: a.Name, keepTag: strconv.FormatBool(a.Keep), borrowedTag: strconv.FormatBool(a.Borrowed)})
}

// With returns a copy that also has more.
func (t Tags) With(more Tags) Tags {
	all := Tags{}
	maps.Copy(all, t)
	maps.Copy(all, more)
	return all
}

// Foreign returns those that are not Atoll's, which a change must keep.
func (t Tags) Foreign() Tags {
	others := t.With(nil)
	maps.DeleteFunc(others, func(key, _ string) bool { return strings.HasPrefix(key, TagPrefix) })
	return others
}

// IsAtolls reports whether the resource is some cluster's.
func (t Tags) IsAtolls() bool { return t[ClusterIDTag] != "" }

// CheckOwner returns ErrNotOwned unless the resource carries the owner's cluster ID.
func (t Tags) CheckOwner(owner world.Owner) error {
	if !t.IsAtolls() || t[ClusterIDTag] != owner.ClusterID {
		return ErrNotOwned
	}
	return nil
}

// AtSite reports whether the resource is the owner's, and made for its site.
func (t Tags) AtSite(owner world.Owner) bool {
	return t.CheckOwner(owner) == nil && t[siteTag] == owner.Site
}

// Owner reads what OwnerTags wrote.
func (t Tags) Owner() (world.Owner, error) {
	if format, err := strconv.Atoi(t[formatTag]); err != nil || format < 1 || format > world.TagFormat {
		return world.Owner{}, fmt.Errorf("its tags have format %q, but this Atoll knows only format %d: use a newer Atoll", t[formatTag], world.TagFormat)
	}
	return world.Owner{ClusterID: t[ClusterIDTag], ClusterName: t[clusterNameTag], Site: t[siteTag]}, nil
}

// Server reads what ServerTags wrote.
func (t Tags) Server() (world.ServerTags, error) {
	owner, err := t.Owner()
	if err != nil {
		return world.ServerTags{}, err
	}
	slot, err := strconv.Atoi(t[slotTag])
	if err != nil {
		return world.ServerTags{}, fmt.Errorf("its tag %s is %q, which is not a number", slotTag, t[slotTag])
	}
	return world.ServerTags{Owner: owner, Machine: t[MachineTag], Pool: t[poolTag], Role: t[roleTag], Slot: slot, Shape: t[shapeTag]}, nil
}

// Address reads what AddressTags wrote.
func (t Tags) Address() (world.Address, error) {
	owner, err := t.Owner()
	return world.Address{Owner: owner, Name: t[NameTag], Keep: t[keepTag] == "true", Borrowed: t[borrowedTag] == "true"}, err
}
