package plan

import (
	"maps"
	"reflect"
	"slices"

	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// Phase is the first thing that stands between a machine and being ready. It is
// derived from the world and never stored.
type Phase string

// The phases, in the order in which a new machine passes through those it meets.
const (
	// Unlisted has a server but no entry in the record.
	Unlisted Phase = "unlisted"
	// Planned has an entry and no server yet.
	Planned Phase = "planned"
	// Lost had a server, which its cloud no longer lists.
	Lost    Phase = "lost"
	Broken  Phase = "failed"
	Stopped Phase = "stopped"
	Booting Phase = "booting"
	// Created runs, and has not been contacted or has lost its agent.
	Created     Phase = "created"
	Unreachable Phase = "unreachable"
	// Outdated has no document, an old one, or has drifted from it.
	Outdated Phase = "outdated"
	// Starting has units that are not active.
	Starting Phase = "starting"
	// Joining has no Node, or none that can be read.
	Joining Phase = "joining"
	// Unmarked has a Node whose labels or taints are not the pool's.
	Unmarked Phase = "unmarked"
	NotReady Phase = "not-ready"
	Ready    Phase = "ready"
)

// machine is the planner's view of one machine.
type machine struct {
	render.Machine
	phase  Phase
	listed bool
	// strays are further servers under the machine's name.
	strays []world.Server
	agent  world.Seen[world.Report]
	node   world.Seen[world.Node]
	// manifest is that of the document that the machine should have.
	manifest map[string]string
}

func (m *machine) controlPlane() bool { return m.Entry.Role == string(spec.ControlPlane) }
func (m *machine) hasServer() bool    { return m.Server.ID != "" }
func (m *machine) configured() bool   { return len(m.agent.Value.Manifest) > 0 }
func (m *machine) answers() bool {
	return m.agent.Is == world.Present && m.Entry.Enrolled() && m.Server.State == world.ServerRunning
}
func (m *machine) locks() []world.Subject { return lock(world.OfMachine, m.Name) }

// serving reports whether the machine does its job, be it up to date or not.
func (m *machine) serving() bool {
	report := m.agent.Value
	return m.answers() && m.configured() && !report.Busy && len(report.Down) == 0 &&
		m.node.Is == world.Present && m.node.Value.Ready && m.node.Value.BootID == report.BootID
}

// moved reports whether the cloud has changed the addresses that the roster has.
func (m *machine) moved() bool {
	return m.Server.Address != m.Entry.Address || m.Server.PrivateAddress != m.Entry.PrivateAddress
}

// derive returns nil for a name with neither an entry nor a server.
func (p *Planner) derive(w *world.World, name string, previous *machine) *machine {
	seen := w.Machines[name]
	m := &machine{agent: seen.Agent, node: seen.Node}
	m.Name, m.Host = name, seen.Agent.Value.Host
	m.Entry, m.listed = w.Entry(name)
	m.Server, _ = w.Server(name)
	if !m.listed && !m.hasServer() {
		return nil
	}
	if !m.listed {
		m.Entry = world.EntryFromTags(m.Server)
	}
	for _, server := range seen.Servers {
		if server.ID != m.Server.ID {
			m.strays = append(m.strays, server)
		}
	}
	if m.answers() && !p.goal.Destroy {
		if previous != nil && previous.manifest != nil && reflect.DeepEqual(previous.Machine, m.Machine) {
			m.manifest = previous.manifest
		} else {
			node := render.Document(p.cluster, m.Machine)
			m.manifest = node.Document.Manifest()
		}
	}
	m.phase = p.phaseOf(m, w.Record.Is != world.Unknown)
	return m
}

func (p *Planner) phaseOf(m *machine, recordKnown bool) Phase {
	report := m.agent.Value
	switch {
	case !m.listed && (recordKnown || m.Server.State == world.ServerRunning):
		return Unlisted
	case !m.hasServer() && m.Entry.Enrolled():
		return Lost
	case !m.hasServer():
		return Planned
	case m.Server.State == world.ServerStopped:
		return Stopped
	case m.Server.State == world.ServerStarting:
		return Booting
	case m.Server.State != world.ServerRunning:
		return Broken
	case !m.Entry.Enrolled() || m.agent.Is == world.Absent:
		return Created
	case m.agent.Is != world.Present:
		return Unreachable
	case m.moved() || report.MeshKey != m.Entry.MeshKey:
		return Created
	case !maps.Equal(report.Manifest, m.manifest) || len(report.Drift) > 0 || len(report.Lost) > 0:
		return Outdated
	case report.Busy || len(report.Down) > 0:
		return Starting
	case m.node.Is != world.Present:
		return Joining
	case len(diffMarks(m.node.Value.Marks, p.marks(m))) > 0:
		return Unmarked
	case !m.serving():
		return NotReady
	}
	return Ready
}

func (p *Planner) marks(m *machine) world.Marks {
	return render.Marks(p.goal.Spec.Network, p.goal.Spec.Pools[m.Entry.Pool], m.Machine)
}

// Phase is a machine's phase as of the last round, and empty if there is no such machine.
func (p *Planner) Phase(name string) Phase {
	if m := p.machines[name]; m != nil {
		return m.phase
	}
	return ""
}

func sorted(machines map[string]*machine) []*machine {
	return slices.SortedFunc(maps.Values(machines), func(a, b *machine) int { return world.CompareNames(a.Name, b.Name) })
}
