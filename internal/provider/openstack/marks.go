package openstack

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// mark says whose a thing is and what it is for. Neutron takes no tags in a create and a
// server group has none, so it is written into the description or name:
//
//	atoll/1 CLUSTER-ID CLUSTER SITE USE NAME
type mark struct {
	world.Owner
	use  use
	name string
}

type use string

const (
	// The name is that of a borrowed subnet's ID, or ownSubnet.
	forSite use = "site"
	// The name is the machine's, the pool's, or the address's at its creation.
	forMachine use = "machine"
	forPool    use = "pool"
	forAddress use = "address"
	// The name is the ID of the floating IP that the port stands behind.
	forInside use = "inside"
	// The name is the balancer's key.
	forBalancer use = "balancer"
	// unreadable is the use of a mark in a newer format.
	unreadable use = "?"
)

const (
	markFamily = "atoll/"
	ownSubnet  = "own"
)

func (m mark) String() string {
	return fmt.Sprintf("%s%d %s %s %s %s %s", markFamily, world.TagFormat, m.ClusterID, m.ClusterName, m.Site, m.use, m.name)
}

// markIn returns the zero value for a text that is no mark. Every format begins with the cluster's ID.
func markIn(text string) mark {
	switch words := strings.Fields(text); {
	case len(words) < 2 || !strings.HasPrefix(words[0], markFamily):
		return mark{}
	case words[0] != markFamily+strconv.Itoa(world.TagFormat) || len(words) != 6:
		return mark{Owner: world.Owner{ClusterID: words[1]}, use: unreadable}
	default:
		return mark{world.Owner{ClusterID: words[1], ClusterName: words[2], Site: words[3]}, use(words[4]), words[5]}
	}
}

func (m mark) isOf(owner world.Owner) bool {
	return m.ClusterID != "" && m.ClusterID == owner.ClusterID && m.Site == owner.Site
}

func (m mark) is(owner world.Owner, u use) bool { return m.isOf(owner) && m.use == u }

// flatten writes tags as Neutron and Octavia keep them, after those of old that are not Atoll's.
func flatten(tags provider.Tags, old []string) []string {
	list := slices.DeleteFunc(append([]string{}, old...), func(tag string) bool { return strings.HasPrefix(tag, provider.TagPrefix) })
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, key+"="+tags[key])
	}
	return list
}

func tagsIn(list []string) provider.Tags {
	tags := provider.Tags{}
	for _, tag := range list {
		if key, value, _ := strings.Cut(tag, "="); strings.HasPrefix(key, provider.TagPrefix) {
			tags[key] = value
		}
	}
	return tags
}

func nameFor(owner world.Owner, name string) string { return owner.ClusterName + "-" + name }
