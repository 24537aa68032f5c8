package plan

import (
	"fmt"

	"github.com/atoll-project/atoll/internal/world"
)

// RebootMachine has a machine restart itself, and waits for it to be back.
type RebootMachine struct {
	header
	Server world.Server
	BootID string
}

// Predict implements Step.
func (s RebootMachine) Predict(w *world.World) []world.Fact {
	seen := w.Machines[s.head.Name]
	report, node := seen.Agent.Value, seen.Node
	report.BootID, node.Value.BootID = world.PendingID, world.PendingID
	return []world.Fact{world.AgentSeen{Machine: s.head.Name, Agent: world.Have(report)}, world.NodeSeen{Machine: s.head.Name, Node: node}}
}

func (r *round) changeIsLeft(m *machine) bool {
	return m.phase == Outdated || m.wantsReboot() || r.nextVersion(m) != m.Version
}

// maintain takes the next step of a change in place. The machine's stage then
// keeps the next one waiting until this one serves again, so a bad change stops at the first.
func (r *round) maintain(m *machine) {
	if !r.changeIsLeft(m) {
		return
	}
	target := m.Machine
	target.Version = r.nextVersion(m)
	upgrade, reboot := target.Version != m.Version, m.wantsReboot()
	h := Header{Name: m.Name, Locks: m.locks()}
	if !r.newcomer(m) {
		h.Intent = enter(m, world.Maintenance)
	}
	if m.controlPlane() {
		if h.Recheck = r.witnesses(m); (m.restarted && !m.serving()) || (m.serving() && !r.mayDisrupt(m)) || !r.mayMend(m) {
			return
		}
	}
	drain := h
	if drain.Reason = "its reboot was asked for"; upgrade {
		drain.Reason = fmt.Sprintf("it moves from Kubernetes %s to %s", m.Version, target.Version)
	}
	// A control-plane machine that is down may be what keeps the API from answering.
	needsDrain := (reboot || (upgrade && !m.controlPlane())) && (m.running() || !m.controlPlane())
	switch {
	case needsDrain && !r.drained(m, drain):
	case reboot && needsDrain && !r.outOfBalancers(m, drain):
	case upgrade || m.phase == Outdated:
		r.sendDocument(m, target, h)
	default:
		h.Action, h.Kind, h.Reason, h.Disruption, h.Limit = Update, KindMachine, "it reboots, as was asked for", Restart, bootPatience
		r.run(RebootMachine{header: describe(h), Server: m.Server, BootID: m.Entry.RebootFrom})
	}
}

// mend lets an ailing machine go ahead of its turn, since the change may be its cure.
func (r *round) mend(m *machine) {
	// Every Node looks unwell for a while after an outage of the API.
	apiIsBack := first(sorted(r.controlPlanes), func(cp *machine) bool { return cp.restarted || cp.started }) != nil
	ailing := !m.running() || m.drifted() || (m.node.Is == world.Present && !m.node.Value.Ready && (!apiIsBack || m.controlPlane()))
	if ailing && !m.restarted && r.mayMend(m) && !r.mending {
		r.mending = true
		r.maintain(m)
	}
}
