package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/render"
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

// Configure sends a machine its node document.
type Configure struct {
	header
	Cluster  *render.Cluster
	Machine  render.Machine
	manifest map[string]string
}

// Predict implements Step.
func (s Configure) Predict(w *world.World) []world.Fact {
	seen := w.Machines[s.head.Name]
	report := seen.Agent.Value
	report.Manifest, report.Drift, report.Lost, report.Down = s.manifest, nil, nil, nil
	facts := []world.Fact{world.AgentSeen{Machine: s.head.Name, Agent: world.Have(report)}}
	if s.head.Action == Create {
		facts = append(facts, world.NodeSeen{Machine: s.head.Name, Node: world.Seen[world.Node]{Is: world.Pending}})
		if len(s.Machine.Entry.EtcdPeers) > 0 && w.API.Is != world.Present {
			facts = append(facts, world.APIExpected{API: world.Seen[world.API]{Is: world.Pending}})
		}
	}
	return facts
}

// software takes each running machine the next stage towards Ready.
func (r *round) software() {
	for _, m := range sorted(r.unsettled) {
		if r.locked(m.locks()[0]) {
			continue
		}
		switch m.phase {
		case Created:
			r.enrol(m)
		case Unreachable:
			r.hold(Hold{
				Kind: KindMachine, Name: m.Name, Reason: m.agent.Why(), Patience: readPatience,
				Watch: append(m.locks(), lock(world.OfSite, m.Entry.Site)...), Routine: m.agent.Is == world.Pending,
			})
		case Outdated:
			r.configure(m)
		case Starting:
			r.awaitUnits(m)
		case Joining, Unmarked, NotReady:
			r.node(m)
		}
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
	r.run(Enrol{header: describe(h), Server: m.Server, First: !m.Entry.Enrolled()})
}

func (r *round) configure(m *machine) {
	report := m.agent.Value
	if report.RosterRevision == 0 || !r.etcdFounded() {
		return
	}
	if arch := m.Host.Arch; arch != "" && r.goal.Agents[arch] == "" {
		r.stuck(KindAgent, m.Name, "there is no agent for %[1]s beside atoll; build one there with: GOOS=linux GOARCH=%[1]s go build -o atoll-agent-linux-%[1]s ./cmd/atoll-agent", arch)
		return
	}
	h := Header{Action: Create, Kind: KindSoftware, Name: m.Name, Locks: m.locks(), Limit: configureLimit}
	if !m.configured() {
		h.Reason = fmt.Sprintf("the machine needs Kubernetes %s as %s", r.goal.Spec.Kubernetes.Version, m.Entry.Role)
	} else {
		h.Action, h.Changes = Update, diffMaps("", report.Manifest, m.manifest)
		h.Reason, h.Disruption = whyReconfigure(report, h.Changes)
	}
	if h.Disruption == Restart && !r.mayRestart(m) {
		return
	}
	r.run(Configure{header: describe(h), Cluster: r.cluster, Machine: m.Machine, manifest: m.manifest})
}

func whyReconfigure(report world.Report, changes []Change) (string, Disruption) {
	var restarted []string
	for _, change := range changes {
		if unit, ok := nodedoc.UnitOf(change.Path); ok {
			restarted = append(restarted, unit)
		}
	}
	switch {
	case len(restarted) > 0:
		return "its settings have changed, which restarts " + strings.Join(restarted, ", "), Restart
	case len(changes) > 0:
		return "its settings have changed", None
	case len(report.Lost) > 0:
		return "it has lost " + strings.Join(report.Lost, ", "), Restart
	default:
		return "it has drifted: " + strings.Join(report.Drift, "; "), Restart
	}
}

// mayRestart lets a machine that is serving restart only while every other is
// at rest, so that a bad change stops at the first. One that is down may always be mended.
func (r *round) mayRestart(m *machine) bool {
	if report := m.agent.Value; len(report.Down)+len(report.Drift)+len(report.Lost) > 0 {
		return true
	}
	for _, other := range r.unsettled {
		if other != m && other.configured() && (other.phase == Starting || r.locked(other.locks()[0])) {
			return false
		}
	}
	return true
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
