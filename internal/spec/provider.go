package spec

import "reflect"

// Provider has exactly one cloud set.
//
// A new cloud is a field here and a file whose type implements cloud. The
// loader, the schema and Template find it through the field.
type Provider struct {
	Local      *Local          `json:"local,omitempty" doc:"Machines on this Linux host. Each local provider is a separate site."`
	Static     *Static         `json:"static,omitempty" doc:"Hosts that exist already, which pools list."`
	Cloudscale *Cloudscale     `json:"cloudscale,omitempty" doc:"A region of a project at cloudscale.ch."`
	OpenStack  *OpenStack      `json:"openstack,omitempty" doc:"A region of a project in an OpenStack cloud."`
	Network    ProviderNetwork `json:"network,omitzero" doc:"The network of the provider's machines. Left out, Atoll makes one."`
	SSH        SSH             `json:"ssh,omitzero" doc:"How the provider's machines are reached."`
}

// cloud is what the spec knows of one kind of provider.
type cloud interface {
	// fillPool sets the cloud's defaults where the file gave no value.
	fillPool(pool *Pool, at *place)
	// check looks at the cloud's settings, found at `at`, and at the pools that it runs.
	check(r *report, at *place, pools []placedPool)
	traits() Traits
	// template is the starting spec, with {{name}} and {{version}} to fill in.
	template() string
}

// Traits are what the spec's checks and the planner must know of a kind of cloud.
type Traits struct {
	// Allocates is set if it hands out floating addresses, and GlobalAddresses if some serve in any region.
	Allocates, GlobalAddresses bool
	// RoutesAddresses is set if a floating address moves by a call to the cloud, and not by ARP.
	RoutesAddresses bool
	// Translates is set if a public address is IPv4, and is turned into a private one on its way. A machine or balancer then has only one.
	Translates bool
	// Firewall is set if it has one in front of the machines, and DNS if it can keep zones.
	Firewall, DNS bool
	// LendsNetworks is set if machines can go in a network that exists, and DiskTypes if a pool can choose one.
	LendsNetworks, DiskTypes bool
	// Balances is set if it has a balancer of its own.
	Balances bool
	// RigidBalancers is set if that cannot turn private or public, and a listener must be made anew for another algorithm or PROXY header.
	RigidBalancers bool
	// Arch is that of all its machines, if it has only one.
	Arch string
}

// Traits returns the zero value unless a cloud is set.
func (p Provider) Traits() Traits {
	// The planner asks in every round, so this reads no struct tags.
	fields := reflect.ValueOf(&p).Elem()
	for i := range fields.NumField() {
		if value := fields.Field(i); value.Kind() == reflect.Pointer && !value.IsNil() {
			if set, isCloud := value.Interface().(cloud); isCloud {
				return set.traits()
			}
		}
	}
	return Traits{}
}

type placedPool struct {
	Pool
	at *place
}

// cloudFields lists the fields of Provider that hold a cloud.
func cloudFields() []field {
	var clouds []field
	for _, f := range fieldsOf(reflect.TypeFor[Provider]()) {
		if f.typ.Implements(reflect.TypeFor[cloud]()) {
			clouds = append(clouds, f)
		}
	}
	return clouds
}

type namedCloud struct {
	cloud
	kind string
}

// clouds lists those of kinds that are set.
func (p Provider) clouds(kinds []field) []namedCloud {
	var set []namedCloud
	for _, f := range kinds {
		if value := reflect.ValueOf(p).Field(f.index); !value.IsNil() {
			set = append(set, namedCloud{value.Interface().(cloud), f.name})
		}
	}
	return set
}

// Kind is the key of the provider's cloud in the spec, such as "local", or empty if none is set.
func (p Provider) Kind() string {
	if set := p.clouds(cloudFields()); len(set) > 0 {
		return set[0].kind
	}
	return ""
}

// checkProviders also fills in the defaults that each cloud has for its pools.
func checkProviders(r *report, c *Cluster, root *place) {
	poolsOf := map[string][]string{}
	for _, name := range sortedKeys(c.Pools) {
		if provider := c.Pools[name].Provider; root.at("pools", name, "provider").usable() {
			poolsOf[provider] = append(poolsOf[provider], name)
		}
	}
	kinds := cloudFields()
	for _, name := range sortedKeys(c.Providers) {
		at := root.at("providers", name)
		if r.full() {
			return
		}
		if !at.usable() {
			continue
		}
		set := c.Providers[name].clouds(kinds)
		// A key that was refused may be the cloud that the user meant.
		if len(set) != 1 && !at.hasStrayKey {
			r.add(at.key, at, &fault{
				"the provider names " + Counted(len(set), "cloud"),
				"give it exactly one, as in `local: {}`; the clouds are: " + series(fieldNames(kinds), "and"),
			})
		}
		r.add(at.key, at, nameFault("provider name", name))
		if len(set) != 1 {
			continue
		}
		var pools []placedPool
		for _, poolName := range poolsOf[name] {
			pool := placedPool{c.Pools[poolName], root.at("pools", poolName)}
			set[0].fillPool(&pool.Pool, pool.at)
			c.Pools[poolName] = pool.Pool
			pools = append(pools, pool)
			if pool.Disk.Type != "" && !set[0].traits().DiskTypes && set[0].kind != "static" {
				r.refuse(pool.at.at("disk", "type"), &fault{"a " + set[0].kind + " provider has only one type of root disk", "remove it"})
			}
		}
		checkLentNetwork(r, c.Providers[name], at)
		set[0].check(r, at.at(set[0].kind), pools)
	}
}
