// Package spec owns the cluster file: its types, its one strict loader and its
// JSON Schema. It imports nothing of the project and opens no file but the spec.
//
// The loader and the schema both read the struct tags that fields.go describes.
// To add a field, tag it and take its name out of planned.go. To add a rule
// across fields, list it in check.go. To add a cloud, see provider.go.
package spec

import "fmt"

// Cluster is a spec that has been checked and has its defaults filled in.
// Its JSON is a valid spec, and unmarshals to an equal Cluster.
type Cluster struct {
	APIVersion string              `json:"apiVersion" required:"true" enum:"atoll/v1" doc:"The version of this file's format."`
	Kind       string              `json:"kind" required:"true" enum:"Cluster" doc:"What this file describes."`
	Name       string              `json:"name" required:"true" example:"demo" doc:"The cluster's name, which starts the name of each machine: lower-case letters, digits and hyphens."`
	Access     Access              `json:"access,omitzero" doc:"Who may reach the machines."`
	Kubernetes Kubernetes          `json:"kubernetes" doc:"The Kubernetes that the cluster runs."`
	Network    Network             `json:"network" doc:"The cluster's own addresses and names. None can change after creation."`
	Downloads  Downloads           `json:"downloads" doc:"Where the programs that machines run come from."`
	Providers  map[string]Provider `json:"providers" required:"true" example:"{here: {local: {}}}" doc:"The places where machines run, by name."`
	Pools      map[string]Pool     `json:"pools" required:"true" example:"{control: {provider: here, role: control-plane, count: 1}}" doc:"Groups of identical machines, by name."`
	Addresses  map[string]Address  `json:"addresses,omitempty" example:"{www: {provider: here}}" doc:"Floating addresses, by name."`
	Balancers  map[string]Balancer `json:"balancers,omitempty" example:"{api: {provider: here, listeners: {api: {port: 6443, to: api}}}}" doc:"Load balancers, by name."`
	DNS        map[string]Zone     `json:"dns,omitempty" doc:"The DNS zones that the balancers' names are in, by domain."`
	Services   Services            `json:"services,omitzero" doc:"What becomes of Services of type LoadBalancer."`
	Backups    Backups             `json:"backups" doc:"Backups of etcd."`
	Controller Controller          `json:"controller" doc:"The part of Atoll that runs inside the cluster."`
}

// Source says where programs are downloaded from.
type Source string

// The sources of programs.
const (
	Upstream Source = "upstream"
	Packages Source = "packages"
)

// Downloads says where the programs that machines run come from.
type Downloads struct {
	// Source stays empty when left out: its default depends on the host.
	Source Source `json:"source,omitempty" enum:"upstream,packages" doc:"upstream is each project's own release files; packages is conda-forge, Debian and Go modules. The default is upstream, but packages for an all-local cluster on a host that has micromamba."`
	Mirror string `json:"mirror,omitempty" example:"https://mirror.example/atoll" doc:"An http or https URL that upstream downloads are redirected to."`
}

// AllLocal reports whether every provider is a site of the local cloud.
func (c *Cluster) AllLocal() bool {
	for _, provider := range c.Providers {
		if provider.Local == nil {
			return false
		}
	}
	return true
}

// ControlPlaneCount is the number of control-plane machines in all pools.
func (c *Cluster) ControlPlaneCount() int {
	total := 0
	for _, pool := range c.Pools {
		if pool.Role == ControlPlane {
			total += pool.Count
		}
	}
	return total
}

// maxSerial is the highest serial for which MachineName is sure to be a valid host name.
const maxSerial = 99999

// MachineName is a machine's host name and the name of its Node.
func MachineName(cluster, pool string, serial int) string {
	return fmt.Sprintf("%s-%s-%d", cluster, pool, serial)
}
