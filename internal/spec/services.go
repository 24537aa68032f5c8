package spec

// Services says what becomes of Services of type LoadBalancer.
type Services struct {
	Default string           `json:"default,omitempty" example:"public" doc:"The class of a Service that names none, or none to leave those to others. Left out with a single cloud, they get its own balancers."`
	Classes map[string]Class `json:"classes,omitempty" example:"{public: {provider: here}}" doc:"The classes by name. A Service chooses one with the loadBalancerClass atoll/NAME."`
}

// Class has either Provider or Balancer set.
type Class struct {
	Provider string `json:"provider,omitempty" example:"here" doc:"The provider that gives each Service a balancer of its own."`
	Private  bool   `json:"private,omitempty" default:"false" doc:"Whether those balancers are reached only from the provider's network."`
	Balancer string `json:"balancer,omitempty" example:"www" doc:"The entry of balancers that Services get ports on."`
}

func (s Services) share(balancer string) bool {
	for _, class := range s.Classes {
		if class.Balancer == balancer {
			return true
		}
	}
	return false
}

// noClass leaves the Services that name none to another controller.
const noClass = "none"

// DefaultClass reports false if Services that name no class are not Atoll's.
func (c *Cluster) DefaultClass() (Class, bool) {
	if c.Services.Default != "" {
		class, exists := c.Services.Classes[c.Services.Default]
		return class, exists
	}
	var clouds []string
	for name, p := range c.Providers {
		if p.Traits().Balances {
			clouds = append(clouds, name)
		}
	}
	if len(clouds) != 1 || len(c.backendPools(clouds[0])) == 0 {
		return Class{}, false
	}
	return Class{Provider: clouds[0]}, true
}

// backendPools lists the workers at a provider, or at all. With none, the control plane stands in.
func (c *Cluster) backendPools(provider string) (pools []string) {
	for _, role := range []Role{Worker, ControlPlane} {
		for _, name := range sortedKeys(c.Pools) {
			if pool := c.Pools[name]; pool.Role == role && (provider == "" || pool.Provider == provider) {
				pools = append(pools, name)
			}
		}
		if len(pools) > 0 {
			break
		}
	}
	return pools
}

func checkServices(r *report, c *Cluster, root *place) {
	section := root.at("services", "classes")
	if name := c.Services.Default; name != "" && name != noClass {
		checkReference(r, root.at("services", "default"), section, "class", name, c.Services.Classes)
	}
	for _, name := range sortedKeys(c.Services.Classes) {
		class, at := c.Services.Classes[name], section.at(name)
		if r.full() || !at.usable() {
			continue
		}
		switch r.add(at.key, at, nameFault("class name", name)); {
		case name == noClass:
			r.add(at.key, at, &fault{"as a default, none means no class", "use another name"})
		case (class.Provider == "") == (class.Balancer == ""):
			if !at.hasStrayKey {
				r.add(at.key, at, &fault{"a class gives either a provider's balancers or ports on a shared one", "give it exactly one of provider and balancer"})
			}
		case class.Balancer != "":
			if checkReference(r, at.at("balancer"), root.at("balancers"), "balancer", class.Balancer, c.Balancers); class.Private {
				r.refuse(at.at("private"), &fault{"a shared balancer has its own settings", "remove it"})
			}
		case len(checkHome(r, c, Balancer{Provider: class.Provider}, at, root)) > 0 && len(c.backendPools(class.Provider)) == 0 && root.at("pools").usable():
			r.refuse(at.at("provider"), &fault{"the provider has no pool of Nodes, and its balancers reach only its own machines", "add one, or use a shared balancer with pools"})
		}
	}
}
