package world

import (
	"net/netip"
	"time"
)

// ReportFormat is the version of the agent's report.
const ReportFormat = 1

// Report is what a machine's agent says of it.
type Report struct {
	Format  int    `json:"format"`
	Host    Host   `json:"host"`
	MeshKey string `json:"meshKey"`
	BootID  string `json:"bootID"`
	// Kubernetes is the version in the agent's document.
	Kubernetes string `json:"kubernetes,omitempty"`
	// KubeletAge is how long the kubelet has been running.
	KubeletAge time.Duration `json:"kubeletAge,omitempty"`
	// Manifest is that of the agent's document, and empty before it has one.
	Manifest map[string]string `json:"manifest,omitempty"`
	// Busy is set while the agent is at work, or has yet to make its first pass since boot.
	Busy bool `json:"busy,omitempty"`
	// Drift says how the machine differs from its document.
	Drift []string `json:"drift,omitempty"`
	// Lost lists the manifest items whose program or archive is gone or damaged.
	Lost []string `json:"lost,omitempty"`
	// Down lists the units that are not active, or do not answer their health check.
	Down           []DownUnit    `json:"down,omitempty"`
	Certificates   []Certificate `json:"certificates,omitempty"`
	RosterRevision int64         `json:"rosterRevision"`
	RecordRevision int64         `json:"recordRevision"`
	Traffic        TrafficReport `json:"traffic,omitzero"`
	// Caller is the address that the machine sees Atoll's connection come from.
	Caller netip.Addr `json:"caller,omitzero"`
}

// Host holds the facts of a machine that its document depends on.
type Host struct {
	// OS is as in "debian-12".
	OS   string `json:"os"`
	Arch string `json:"arch"`
	// SharedKernel is set in a container, whose global settings and disk are its host's.
	SharedKernel bool `json:"sharedKernel,omitempty"`
	// RestrictedOOMScore is set without CAP_SYS_RESOURCE.
	RestrictedOOMScore bool `json:"restrictedOOMScore,omitempty"`
	AppArmor           bool `json:"appArmor,omitempty"`
	// ResolvConf is the resolver file for pods, which cannot reach a stub on loopback.
	ResolvConf string `json:"resolvConf"`
	MemoryMiB  int    `json:"memoryMiB"`
}

// DownUnit is a unit that is starting, stopped or failing.
type DownUnit struct {
	Name string `json:"name"`
	// Journal is the end of the unit's journal, given only when it has failed.
	Journal string `json:"journal,omitempty"`
}

// Certificate is one certificate on a machine.
type Certificate struct {
	Path     string    `json:"path"`
	NotAfter time.Time `json:"notAfter"`
}

// AgentSeen is a machine's report, or the want of one.
type AgentSeen struct {
	Machine string
	Agent   Seen[Report]
}

func (f AgentSeen) fold(w *World) {
	if w.fresh(OfMachine, f.Machine) {
		w.change(f.Machine).Agent = f.Agent
	}
}

// UnitsRestarted says that this run restarts units on a machine.
type UnitsRestarted struct{ Machine string }

func (f UnitsRestarted) fold(w *World) { w.change(f.Machine).Restarted = true }

// RosterHeld says that a machine now has a revision of the roster.
type RosterHeld struct {
	Machine  string
	Revision int64
}

func (f RosterHeld) fold(w *World) { w.change(f.Machine).Agent.Value.RosterRevision = f.Revision }
