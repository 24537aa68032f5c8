package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/world"
)

// MarkNode sets a Node's labels, taints and pod range.
type MarkNode struct {
	header
	Marks world.Marks
}

// Predict implements Step.
func (s MarkNode) Predict(w *world.World) []world.Fact {
	node := w.Machines[s.head.Name].Node.Value
	node.Marks = s.Marks
	return []world.Fact{world.NodeSeen{Machine: s.head.Name, Node: world.Have(node)}}
}

func diffMarks(from, to world.Marks) []Change {
	changes := append(diffMaps("labels.", from.Labels, to.Labels), diffMaps("taints.", taintValues(from.Taints), taintValues(to.Taints))...)
	if from.PodCIDR != to.PodCIDR {
		changes = append(changes, Change{Path: "podCIDR", From: from.PodCIDR, To: to.PodCIDR})
	}
	if from.InternalIP != to.InternalIP || from.ExternalIP != to.ExternalIP {
		changes = append(changes, Change{Path: "addresses", From: showIPs(valid(from.InternalIP, from.ExternalIP)), To: showIPs(valid(to.InternalIP, to.ExternalIP))})
	}
	return changes
}

func valid(ips ...netip.Addr) []netip.Addr {
	return slices.DeleteFunc(ips, func(ip netip.Addr) bool { return !ip.IsValid() })
}

func taintValues(taints []world.Taint) map[string]string {
	values := make(map[string]string, len(taints))
	for _, taint := range taints {
		values[taint.Key+":"+taint.Effect] = taint.Value
	}
	return values
}

// RestartKubelet makes a kubelet register again, which it does only as it starts.
type RestartKubelet struct {
	header
	Server world.Server
}

// Predict implements Step.
func (s RestartKubelet) Predict(w *world.World) []world.Fact {
	report := w.Machines[s.head.Name].Agent.Value
	report.KubeletAge = 0
	return []world.Fact{
		world.AgentSeen{Machine: s.head.Name, Agent: world.Have(report)},
		world.NodeSeen{Machine: s.head.Name, Node: world.Seen[world.Node]{Is: world.Pending}},
	}
}

// node takes a machine whose units are up the rest of the way into service.
func (r *round) node(m *machine, phase Phase) {
	if (m.IsNode() && r.w.API.Is != world.Present) || r.w.Record.Value.Rebuild.Unfinished {
		return
	}
	switch phase {
	case Joining:
		r.awaitNode(m)
	case Unmarked:
		r.markNode(m)
	case NotReady:
		r.hold(Hold{
			Kind: KindNode, Name: m.Name, Patience: startPatience, Watch: append(m.locks(), lock(world.OfAPI, "")...),
			Reason: "it is not Ready: " + cmp.Or(m.node.Value.Problem, "the kubelet has not reported since it started"),
		})
	case Cordoned:
		r.run(UncordonNode{describe(Header{
			Action: Update, Kind: KindNode, Name: m.Name, Reason: fmt.Sprint("it takes pods again, on Kubernetes ", m.Version),
			Variant: fmt.Sprint("uncordon at ", m.Version), Locks: m.locks(),
		})})
	default:
		if !m.at(world.InService) && (m.Entry.Voter || !m.controlPlane()) {
			r.note(m, "it is in service", world.Staged{Name: m.Name, Stage: world.InService})
		}
	}
}

func (r *round) awaitNode(m *machine) {
	report, watch := m.agent.Value, append(m.locks(), lock(world.OfAPI, "")...)
	if m.node.Is == world.Absent && report.KubeletAge > registerWithin {
		r.run(RestartKubelet{Server: m.Server, header: describe(Header{
			Action: Update, Kind: KindSoftware, Name: m.Name, Reason: "its Node is gone, so the kubelet restarts to register again",
			Disruption: Restart, Variant: "register", Locks: m.locks(), Recheck: watch,
		})})
		return
	}
	joined := world.Node{Own: true, Ready: true, BootID: report.BootID, Version: report.Kubernetes}
	joined.Marks.Taints = []world.Taint{{Key: world.JoiningTaint, Effect: "NoSchedule"}}
	// A Node that could not be read is expected to be as it was left.
	if m.node.Is == world.Pending && report.KubeletAge > 0 {
		joined.Marks = r.marks(m)
	}
	r.hold(Hold{
		Kind: KindNode, Name: m.Name, Reason: "waiting for the kubelet to register", Patience: startPatience, Watch: watch,
		Expect: []world.Fact{world.NodeSeen{Machine: m.Name, Node: world.Have(joined)}}, Routine: m.node.Is == world.Pending,
	})
}

func (r *round) markNode(m *machine) {
	have, want := m.node.Value.Marks, r.marks(m)
	h := Header{Action: Update, Kind: KindNode, Name: m.Name, Reason: "its labels or taints are not those of pool " + m.Entry.Pool, Changes: diffMarks(have, want), Locks: m.locks()}
	if have.PodCIDR == "" {
		h.Action, h.Reason = Create, "it takes pods once it has the labels and taints of pool "+m.Entry.Pool
		h.Changes = diffMarks(world.Marks{}, want)
	} else if evicts(have, want) {
		h.Disruption = Drain
	}
	r.run(MarkNode{header: describe(h), Marks: want})
}

// evicts reports whether a new taint drives running pods off the Node.
func evicts(have, want world.Marks) bool {
	return slices.ContainsFunc(want.Taints, func(t world.Taint) bool { return t.Effect == "NoExecute" && !slices.Contains(have.Taints, t) })
}
