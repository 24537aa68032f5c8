package local

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	formatTag      = "atoll-format"
	clusterIDTag   = "atoll-cluster-id"
	clusterNameTag = "atoll-cluster"
	siteTag        = "atoll-site"
	machineTag     = "atoll-machine"
	poolTag        = "atoll-pool"
	roleTag        = "atoll-role"
	slotTag        = "atoll-slot"
	shapeTag       = "atoll-shape"
	nameTag        = "atoll-name"
	keepTag        = "atoll-keep"
	borrowedTag    = "atoll-borrowed"
)

var errNoOwner = errors.New("the request names no cluster ID")

func isAtolls(tags api.Tags) bool { return tags[clusterIDTag] != "" }

func checkOwner(tags api.Tags, owner world.Owner) error {
	if !isAtolls(tags) || tags[clusterIDTag] != owner.ClusterID {
		return provider.ErrNotOwned
	}
	return nil
}

// key scopes an idempotency token to a cluster.
func key(owner world.Owner, name string) string { return strconv.Quote(owner.ClusterID) + name }

func ownerTags(owner world.Owner) api.Tags {
	return api.Tags{
		formatTag:    strconv.Itoa(world.TagFormat),
		clusterIDTag: owner.ClusterID, clusterNameTag: owner.ClusterName, siteTag: owner.Site,
	}
}

func serverTags(t world.ServerTags) api.Tags {
	tags := ownerTags(t.Owner)
	tags[machineTag], tags[poolTag], tags[roleTag] = t.Machine, t.Pool, t.Role
	tags[slotTag], tags[shapeTag] = strconv.Itoa(t.Slot), t.Shape
	return tags
}

func parseOwner(tags api.Tags) (world.Owner, error) {
	if format, err := strconv.Atoi(tags[formatTag]); err != nil || format < 1 || format > world.TagFormat {
		return world.Owner{}, fmt.Errorf("its tags have format %q, but this Atoll knows only format %d: use a newer Atoll", tags[formatTag], world.TagFormat)
	}
	return world.Owner{ClusterID: tags[clusterIDTag], ClusterName: tags[clusterNameTag], Site: tags[siteTag]}, nil
}

func parseServerTags(tags api.Tags) (world.ServerTags, error) {
	owner, err := parseOwner(tags)
	if err != nil {
		return world.ServerTags{}, err
	}
	slot, err := strconv.Atoi(tags[slotTag])
	if err != nil {
		return world.ServerTags{}, fmt.Errorf("its tag %s is %q, which is not a number", slotTag, tags[slotTag])
	}
	return world.ServerTags{Owner: owner, Machine: tags[machineTag], Pool: tags[poolTag], Role: tags[roleTag], Slot: slot, Shape: tags[shapeTag]}, nil
}
