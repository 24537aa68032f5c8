// Package spec owns the cluster file: its types, its one strict loader and its
// JSON Schema. It imports nothing of the project and opens no file but the spec.
package spec

import "net/netip"

// Cluster is a spec that has been checked and has its defaults filled in.
type Cluster struct {
	APIVersion string              `json:"apiVersion"`
	Kind       string              `json:"kind"`
	Name       string              `json:"name"`
	Kubernetes Kubernetes          `json:"kubernetes"`
	Network    Network             `json:"network"`
	Downloads  Downloads           `json:"downloads"`
	Providers  map[string]Provider `json:"providers"`
	Pools      map[string]Pool     `json:"pools"`
}

type Kubernetes struct {
	Version Version `json:"version"`
}

// Version is a Kubernetes release.
type Version struct{ Major, Minor, Patch int }

type Network struct {
	Pods            netip.Prefix `json:"pods"`
	PodPrefixLength int          `json:"podPrefixLength"`
	Services        netip.Prefix `json:"services"`
	Mesh            netip.Prefix `json:"mesh"`
	Domain          string       `json:"domain"`
}

// Source says where programs are downloaded from.
type Source string

const (
	Upstream Source = "upstream"
	Packages Source = "packages"
)

type Downloads struct {
	// Source stays empty when left out: its default depends on the host.
	Source Source `json:"source,omitempty"`
	Mirror string `json:"mirror,omitempty"`
}

// Provider has exactly one cloud set.
type Provider struct {
	Local *Local `json:"local,omitempty"`
}

type Local struct {
	Internet      bool   `json:"internet,omitempty"`
	MTU           int    `json:"mtu"`
	PackageMirror string `json:"packageMirror,omitempty"`
}

type Role string

const (
	ControlPlane Role = "control-plane"
	Worker       Role = "worker"
)

type Pool struct {
	Provider string            `json:"provider"`
	Role     Role              `json:"role"`
	Count    int               `json:"count"`
	Size     string            `json:"size"`
	Image    string            `json:"image"`
	Zones    []string          `json:"zones"`
	Labels   map[string]string `json:"labels,omitempty"`
	Taints   []Taint           `json:"taints,omitempty"`
}

// Taint is written as key=value:Effect or key:Effect.
type Taint struct{ Key, Value, Effect string }
