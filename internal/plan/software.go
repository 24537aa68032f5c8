package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/world"
)

// Enrol installs the agent, gives the machine its own host key, and learns its mesh key.
type Enrol struct {
	header
	Server world.Server
	// First allows the throwaway host key of the user data.
	First bool
}

// Predict implements Step.
func (s Enrol) Predict(w *world.World) []world.Fact {
	report := w.Machines[s.head.Name].Agent.Value
	if report.MeshKey == "" {
		report.MeshKey = world.PendingID
	}
	return s.Outcome(report)
}

// Outcome gives the facts that follow from the new agent's report.
func (s Enrol) Outcome(report world.Report) []world.Fact {
	return []world.Fact{
		world.AgentSeen{Machine: s.head.Name, Agent: world.Have(report)},
		world.Enrolled{Name: s.head.Name, Enrolment: world.Enrolment{
			ServerID: s.Server.ID, MeshKey: report.MeshKey, Address: s.Server.Address, PrivateAddress: s.Server.PrivateAddress,
		}},
	}
}

// software takes each running machine the next stage towards Ready.
func (r *round) software() {
	for _, m := range sorted(r.unsettled) {
		// A machine on its way out is left alone, unless etcd or its drain needs its certificates.
		if r.locked(m.locks()[0]) || (r.removing[m.Name] && (!m.expired || m.gone() != "")) {
			continue
		}
		switch m.phase {
		case Created:
			r.enrol(m)
		case Unreachable:
			r.awaitAgent(m)
		case Departed:
			r.deleteNode(m)
		case Outdated, Starting, Joining, Unmarked, NotReady, Cordoned, Ready:
			r.tend(m)
		}
	}
}

func forgetHint(m *machine) string {
	return "if it will never answer, run atoll machine forget " + m.Name
}

func (r *round) awaitAgent(m *machine) {
	if m.gone() != "" {
		return
	}
	hold := Hold{
		Kind: KindMachine, Name: m.Name, Patience: readPatience, Watch: r.witnesses(m), Routine: m.agent.Is == world.Pending,
		Reason: m.agent.Why() + "; " + forgetHint(m),
	}
	if m.started {
		hold.Patience = bootPatience
	}
	r.hold(hold)
}

// tend is for a machine whose agent answers.
func (r *round) tend(m *machine) {
	switch {
	case m.at(world.Maintenance) && m.configured() && !m.expired:
		r.maintain(m)
	case m.phase == Outdated:
		r.configure(m)
	case m.wantsReboot():
		r.mend(m)
	}
	if r.locked(m.locks()[0]) || !m.configured() {
		return
	}
	// With no step to take, what keeps the machine from serving is what to wait for.
	switch phase := r.phaseInService(m); {
	case phase == Starting:
		r.awaitUnits(m)
	case m.at(world.Maintenance) && (phase == Ready || phase == Cordoned) && r.changeIsLeft(m):
	default:
		r.node(m, phase)
	}
}

func (r *round) enrol(m *machine) {
	h := Header{Action: Create, Kind: KindAgent, Name: m.Name, Reason: "a new machine needs the agent and its own host key", Locks: m.locks(), Limit: bootPatience}
	switch {
	case m.Entry.Enrolled() && m.agent.Is == world.Absent:
		h.Reason = "the agent is gone from the machine"
	case m.Entry.Enrolled():
		h.Action, h.Reason = Update, "the machine's address or mesh key has changed"
	}
	h.Remedy = forgetHint(m)
	r.run(Enrol{header: describe(h), Server: m.Server, First: !m.Entry.Enrolled()})
}

func (r *round) awaitUnits(m *machine) {
	report := m.agent.Value
	hold := Hold{Kind: KindSoftware, Name: m.Name, Reason: "its agent is still at work", Patience: startPatience, Watch: m.locks()}
	if failing := slices.IndexFunc(report.Down, func(u world.DownUnit) bool { return u.Journal != "" }); failing >= 0 {
		unit := report.Down[failing]
		hold.Patience = failingPatience
		hold.Reason = fmt.Sprintf("unit %s keeps failing; see atoll machine logs %s --unit %[1]s, which ends:\n%[3]s", unit.Name, m.Name, unit.Journal)
		r.hold(hold)
		return
	}
	if len(report.Down) > 0 {
		names := make([]string, len(report.Down))
		for i, unit := range report.Down {
			names[i] = unit.Name
		}
		hold.Reason = "waiting for " + strings.Join(names, ", ") + " to start"
	}
	report.Busy, report.Down = false, nil
	hold.Expect = []world.Fact{world.AgentSeen{Machine: m.Name, Agent: world.Have(report)}}
	r.hold(hold)
}
