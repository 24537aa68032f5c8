package world

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Catalog is what a spec can choose from at one site, and how much of it.
type Catalog struct {
	Sizes, Images, Zones, DiskTypes Offers
	// SizedDisks is set if a size includes a root disk, unless its DiskGiB is 0.
	SizedDisks bool
	// Problems are faults of the provider's own settings, each with its remedy.
	Problems []string
	// NoBalancer says why this cloud has no balancer though its kind may, and is empty if it has one.
	NoBalancer string
	// PacketBalancer is set to the name of a balancer that only forwards packets: backends see
	// the client's address, and it knows no allow list, PROXY header or check beyond a port's.
	PacketBalancer string
	// Tuning is what its balancers have unless a listener says otherwise.
	Tuning Tuning
	// Quotas lacks what has no limit, or none that can be read.
	Quotas map[Resource]Quota
}

// Offer is a size, image, zone or type of disk.
type Offer struct {
	Name, ID string
	// Note tells it from others of its name.
	Note                      string
	Cores, MemoryMiB, DiskGiB int
}

// Offers is all that there is of one kind.
type Offers []Offer

// Called returns the offer with that ID, or else all of that name.
func (all Offers) Called(value string) Offers {
	if i := slices.IndexFunc(all, func(o Offer) bool { return o.ID == value }); i >= 0 && value != "" {
		return all[i : i+1]
	}
	return slices.DeleteFunc(slices.Clone(all), func(o Offer) bool { return o.Name != value })
}

// One is the offer that a value means. Its error completes the phrase "the cloud has", and lists the choices.
func (all Offers) One(noun, value string) (Offer, error) {
	const longestList = 40
	var choices []string
	found := all.Called(value)
	if len(found) == 1 {
		return found[0], nil
	}
	for _, o := range found {
		choices = append(choices, strings.TrimSuffix(o.ID+" ("+o.Note+")", " ()"))
	}
	if len(found) > 1 {
		return Offer{}, fmt.Errorf("%d %ss named %q; use the ID of one: %s", len(found), noun, value, strings.Join(choices, ", "))
	}
	for _, o := range all {
		if name := cmp.Or(o.Name, o.ID); len(choices) <= longestList && !slices.Contains(choices, name) {
			choices = append(choices, name)
		}
	}
	if len(choices) == 0 {
		return Offer{}, fmt.Errorf("no %s %q, nor any other; ask whoever runs the cloud", noun, value)
	} else if len(choices) > longestList {
		choices[longestList] = "and more"
	}
	return Offer{}, fmt.Errorf("no %s %q; use one of %s", noun, value, strings.Join(choices, ", "))
}

// Resource is a thing that a cloud rations, as a message counts it.
type Resource string

// The resources that plans are checked for.
const (
	Instances      Resource = "instances"
	Cores          Resource = "cores"
	MemoryMiB      Resource = "MiB of memory"
	Volumes        Resource = "volumes"
	VolumeGiB      Resource = "GiB of volumes"
	Ports          Resource = "ports"
	FloatingIPs    Resource = "floating IPs"
	LoadBalancers  Resource = "load balancers"
	Networks       Resource = "networks"
	Routers        Resource = "routers"
	SecurityGroups Resource = "security groups"
)

// Quota is a project's limit, and what all its users have of it.
type Quota struct{ Limit, Used int }
