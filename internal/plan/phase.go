package plan

import (
	"github.com/atoll-project/atoll/internal/world"
)

// Phase is the first thing that stands between a machine and being ready. It is
// derived from the world and never stored.
type Phase string

// The phases, in the order in which a machine passes through those it meets.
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
	// Outdated has no document or an old one, has drifted from it, or has a certificate to renew.
	Outdated Phase = "outdated"
	// Starting has units that are not up.
	Starting Phase = "starting"
	// Joining has no Node, or none that can be read.
	Joining Phase = "joining"
	// Unmarked has a Node whose labels or taints are not the pool's.
	Unmarked Phase = "unmarked"
	NotReady Phase = "not-ready"
	// Cordoned has been drained by Atoll, or is being.
	Cordoned Phase = "cordoned"
	Ready    Phase = "ready"
	// Departed is a Node whose machine is gone.
	Departed Phase = "departed"
)

func (p *Planner) phaseOf(m *machine, recordKnown bool) Phase {
	switch {
	case m.Server.State == world.ServerUnreachable:
		return Unreachable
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
	case m.moved() || m.agent.Value.MeshKey != m.Entry.MeshKey:
		return Created
	case !m.current || m.drifted() || m.renew:
		return Outdated
	}
	return p.phaseInService(m)
}

// phaseInService is the phase of a machine, leaving aside whether its document is current.
func (p *Planner) phaseInService(m *machine) Phase {
	switch {
	case !m.running():
		return Starting
	case !m.IsNode():
		return Ready
	case m.node.Is != world.Present:
		return Joining
	case len(diffMarks(m.node.Value.Marks, p.marks(m))) > 0:
		return Unmarked
	case !m.serving():
		return NotReady
	case m.node.Value.Cordon != world.Uncordoned:
		return Cordoned
	}
	return Ready
}

// Phase is a machine's phase as of the last round, and empty if there is no such machine.
func (p *Planner) Phase(name string) Phase {
	if m := p.machines[name]; m != nil {
		return m.phase
	}
	return ""
}
