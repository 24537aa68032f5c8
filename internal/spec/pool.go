package spec

import (
	"fmt"
	"strings"
)

// Role says what a pool's machines do.
type Role string

// The roles of machines.
const (
	ControlPlane Role = "control-plane"
	Worker       Role = "worker"
	// The machines of these two are in the mesh, but are no Nodes.
	BalancerRole Role = "balancer"
	Bastion      Role = "bastion"
)

// IsNode reports whether the role's machines run Kubernetes.
func (r Role) IsNode() bool { return r != BalancerRole && r != Bastion }

// Pool is a group of identical machines. Its provider's cloud gives the
// defaults and limits of Size, Image and Zones.
type Pool struct {
	Provider      string            `json:"provider" required:"true" example:"here" doc:"The entry of providers that runs these machines."`
	Role          Role              `json:"role" default:"worker" enum:"control-plane,worker,balancer,bastion" doc:"What these machines do. Those of balancer and bastion run no Kubernetes."`
	Count         int               `json:"count" example:"1" min:"0" max:"10000" doc:"The number of machines, required unless they are static hosts. Control planes total 1, 3 or 5 over all pools; a worker pool may be empty, or have a min and a max for the controller to scale it between."`
	Hosts         map[string]Host   `json:"hosts,omitempty" example:"{rack-1: {address: 198.51.100.11}}" doc:"The machines of a static provider, by the names of their Nodes."`
	PublicAddress *bool             `json:"publicAddress,omitempty" example:"false" doc:"Whether each machine can be reached from other sites. The default is true."`
	Size          string            `json:"size,omitempty" doc:"The size of each machine, as the provider names it."`
	Image         string            `json:"image,omitempty" doc:"The operating system image, as the provider names it."`
	Zones         []string          `json:"zones" example:"[a, b]" doc:"The zones that the machines are spread over."`
	Labels        map[string]string `json:"labels,omitempty" example:"{tier: web}" doc:"Labels for each machine's Node."`
	Taints        []Taint           `json:"taints,omitempty" example:"[\"batch=true:NoSchedule\"]" doc:"Taints for each machine's Node, as key=value:Effect or key:Effect."`
	Disk          Disk              `json:"disk,omitzero" doc:"Each machine's root disk."`
	Rollout       Rollout           `json:"rollout" doc:"How fast machines are replaced, and how they are drained."`
	RenamedFrom   string            `json:"renamedFrom,omitempty" example:"nightly" doc:"The pool's former name. Its machines stay, under the names that they have."`

	// Max is set if the controller scales the pool, from Count upwards.
	Max int `json:"-"`
}

// Private reports whether the pool's machines have no public address.
func (p Pool) Private() bool { return p.PublicAddress != nil && !*p.PublicAddress }

// Disk is a machine's root disk.
type Disk struct {
	Size GiB    `json:"size,omitzero" doc:"The disk's size. Left out, it is the provider's default."`
	Type string `json:"type,omitempty" example:"ssd" doc:"The type of the volume, as OpenStack names it. Left out, it is the cloud's default."`
}

func checkPools(r *report, c *Cluster, root *place) {
	providers := sortedKeys(c.Providers)
	for _, name := range sortedKeys(c.Pools) {
		pool, at := c.Pools[name], root.at("pools", name)
		if r.full() {
			return
		}
		if !at.usable() {
			continue
		}
		checkPoolName(r, c.Name, name, root)
		if _, exists := c.Providers[pool.Provider]; !exists && root.at("providers").usable() {
			r.refuse(at.at("provider"), notAmong("provider", pool.Provider, providers))
		}
		if !at.at("count").given && !at.at("hosts").given && c.Providers[pool.Provider].Static == nil {
			r.refuse(at.at("count"), missing(field{name: "count", example: "1"}))
		}
		if !pool.Role.IsNode() && len(pool.Labels)+len(pool.Taints) > 0 {
			r.refuse(firstGiven(at.at("labels"), at.at("taints")), &fault{"the machines of a " + string(pool.Role) + " pool are no Nodes", "remove the labels and taints, or use the role worker"})
		}
		checkCountRange(r, pool, at)
		checkZones(r, pool.Zones, at.at("zones"))
		checkLabels(r, pool.Labels, at.at("labels"))
		checkTaints(r, pool.Taints, at.at("taints"))
		checkRollout(r, pool, at.at("rollout"))
	}
}

func checkPoolName(r *report, cluster, pool string, root *place) {
	at := root.at("pools", pool)
	wrong := nameFault("pool name", pool)
	if excess := len(MachineName(cluster, pool, maxSerial)) - maxNameLength; wrong == nil && excess > 0 && root.at("name").usable() {
		wrong = &fault{
			fmt.Sprintf("machine names, up to %s, would be longer than the %d characters of a host name", MachineName(cluster, pool, maxSerial), maxNameLength),
			"shorten the pool's or the cluster's name by " + Counted(excess, "character"),
		}
	}
	r.add(at.key, at, wrong)
}

func checkZones(r *report, zones []string, at *place) {
	if at.given && len(zones) == 0 {
		r.refuse(at, &fault{"the list of zones is empty", "name a zone, or leave zones out"})
	}
	seen := map[string]*place{}
	for i, zone := range zones {
		item := at.item(i)
		switch first, repeated := seen[zone]; {
		case !item.usable():
		case !isLabelWord(zone):
			r.refuse(item, &fault{quote(zone) + " is not a valid zone name", fmt.Sprintf("use 1 to %d %s", maxNameLength, labelRule)})
		case repeated:
			r.refuse(item, &fault{fmt.Sprintf("the zone %s is given twice, first at %s", quote(zone), first.value), "remove one"})
		default:
			seen[zone] = item
		}
	}
}

func checkLabels(r *report, labels map[string]string, at *place) {
	if !at.usable() {
		return
	}
	for _, key := range sortedKeys(labels) {
		if r.full() {
			return
		}
		label := at.at(key)
		wrong := labelKeyFault("label key", key)
		if wrong == nil {
			wrong = ownedLabelFault(key)
		}
		r.add(label.key, label, wrong)
		r.refuse(label, labelValueFault("label value", labels[key]))
	}
}

func ownedLabelFault(key string) *fault {
	owned := func(owner, remedy string) *fault {
		return &fault{"the label " + quote(key) + " belongs to " + owner, remedy}
	}
	switch key {
	case "kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/arch":
		return owned("the kubelet", "remove it: every Node has it already")
	case "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone":
		return owned("Atoll", "remove it, and set the pool's zones")
	case "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region":
		return owned("Atoll", "remove it: the region follows from the pool's provider")
	case "node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type":
		return owned("Atoll", "remove it, and set the pool's size")
	case "node-role.kubernetes.io/control-plane":
		return owned("Atoll", "remove it, and set the pool's role")
	}
	if strings.HasPrefix(key, "atoll/") {
		return owned("Atoll", "use a prefix other than atoll/")
	}
	return nil
}

func checkControlPlanes(r *report, c *Cluster, root *place) {
	pools := root.at("pools")
	if !pools.usable() {
		return
	}
	var last *place
	var shares []string
	for _, name := range sortedKeys(c.Pools) {
		pool, count := c.Pools[name], pools.at(name, "count")
		if !pools.at(name, "role").usable() || pool.Role == ControlPlane && (!count.usable() || !pools.at(name, "hosts").usable()) {
			return
		}
		if pool.Role == ControlPlane {
			shares = append(shares, fmt.Sprintf("%d in %s", pool.Count, quote(name)))
			if last == nil || last.value.compare(count.value) < 0 {
				last = count
			}
		}
	}
	switch total := c.ControlPlaneCount(); {
	case last == nil:
		r.add(pools.key, pools, &fault{"no pool runs the control plane", "give a pool `role: control-plane` and a count of 1, 3 or 5"})
	case total != 1 && total != 3 && total != 5:
		cause := "the cluster would have " + Counted(total, "control-plane machine")
		if len(shares) > 1 {
			cause += " (" + series(shares, "and") + ")"
		}
		r.add(last.value, last, &fault{cause, "make it 1, 3 or 5 in all, the sizes that suit etcd's quorum"})
	}
}
