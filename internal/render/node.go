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
	Identity world.Identity
	Network  spec.Network
	Release  release.Release
	// Agents maps an architecture to the SHA-256 of the agent for it.
	Agents map[string]string
	// MTU is that of the mesh and of pods.
	MTU    int
	Images []world.Image
}

// Machine is what is particular to one machine.
type Machine struct {
	Name   string
	Entry  world.Entry
	Server world.Server
	Host   world.Host
}

// Node is a node document, and how to get the content that it only describes.
type Node struct {
	Document nodedoc.Document
	// Supplies is keyed by origin.
	Supplies map[string]Supply
}

// Document renders a machine's node document.
func Document(c *Cluster, m Machine) Node {
	b := builder{c: c, m: m, Node: Node{
		Document: nodedoc.Document{Format: nodedoc.Format, ClusterID: c.Identity.ClusterID, Machine: m.Name},
		Supplies: map[string]Supply{},
	}}
	b.firewall()
	b.mesh()
	if b.controlPlane() {
		b.etcd()
		b.apiServer()
		b.controllers()
	}
	b.containerd()
	b.kubelet()
	b.kubeProxy()
	b.agent()
	return b.Node
}
