// Package release says which programs and images make up a Kubernetes version.
// It is plain data, so that a plan needs no download.
package release

import "github.com/atoll-project/atoll/internal/spec"

// Artifact names one file that machines need, on any architecture. Two
// artifacts are interchangeable exactly when they are equal.
type Artifact struct {
	Name    string      `json:"name"`
	Version string      `json:"version"`
	Source  spec.Source `json:"source"`
}

// Image is a container image archive that Atoll assembles from one program.
type Image struct {
	Artifact Artifact
	// Reference is the name that containerd knows the image by.
	Reference string
}

// Release lists the artifacts of one Kubernetes version. A program's Name is its file name.
type Release struct {
	// Node holds the programs of every Kubernetes node.
	Node []Artifact
	// CNI holds the network plugins of every node.
	CNI []Artifact
	// ControlPlane holds the further programs of a control-plane machine.
	ControlPlane []Artifact
	// Kubectl goes on control-plane machines, and serves operators on Linux.
	Kubectl        Artifact
	Pause, CoreDNS Image
}
