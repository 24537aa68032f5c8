// Package render turns a cluster's settings into what runs on it: each machine's
// node document, its Node's labels and taints, and the built-in add-ons. It is pure.
package render

import (
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// Cluster is what all machines of a cluster share.
type Cluster struct {
	Identity   world.Identity
	Network    spec.Network
	Kubernetes spec.Kubernetes
	Access     spec.Access
	// EndpointNames are the names and addresses of the balancers in front of the API.
	EndpointNames []string
	Source        spec.Source
	// Agents maps an architecture to the SHA-256 of the agent for it.
	Agents map[string]string
	// MTU is that of the mesh and of pods.
	MTU    int
	Images []world.Image
	// Controller is nil unless it is enabled.
	Controller *Controller
}

// Machine is what is particular to one machine.
type Machine struct {
	Name   string
	Entry  world.Entry
	Server world.Server
	Host   world.Host
	// Version may differ from the cluster's during an upgrade.
	Version spec.Version
}

// IsNode reports whether the machine runs Kubernetes.
func (m Machine) IsNode() bool { return spec.Role(m.Entry.Role).IsNode() }

// Kubernetes is the version that the machine runs, or empty if it is no Node.
func (m Machine) Kubernetes() string {
	if !m.IsNode() {
		return ""
	}
	return m.Version.String()
}

// Node is a node document, and how to get the content that it only describes.
type Node struct {
	Document nodedoc.Document
	// Supplies is keyed by origin.
	Supplies map[string]Supply
}

// Document renders a machine's node document.
func Document(c *Cluster, m Machine) Node {
	b := builder{c: c, m: m, release: release.For(m.Version, c.Source), Node: Node{
		Document: nodedoc.Document{Format: nodedoc.Format, ClusterID: c.Identity.ClusterID, Machine: m.Name, Kubernetes: m.Kubernetes(), Files: make([]nodedoc.File, 0, 48)},
		Supplies: make(map[string]Supply, 48),
	}}
	b.firewall()
	b.mesh()
	if b.controlPlane() {
		b.controlPlanePrograms()
	}
	// A machine has no peers while etcd is being rebuilt. One that is leaving stops
	// its API server first, which takes it out of the kubernetes Service.
	if len(m.Entry.EtcdPeers) > 0 {
		b.etcd()
		if m.Entry.Stage != world.Leaving {
			b.apiServer()
			b.controllers()
			if c.Controller != nil {
				b.atollController()
			}
		}
	}
	if m.IsNode() {
		b.containerd()
		b.kubelet()
		b.kubeProxy()
	}
	b.agent()
	return b.Node
}
