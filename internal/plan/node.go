package plan

import (
	"cmp"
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
	return changes
}

func taintValues(taints []world.Taint) map[string]string {
	values := make(map[string]string, len(taints))
	for _, taint := range taints {
		values[taint.Key+":"+taint.Effect] = taint.Value
	}
	return values
}

func (r *round) node(m *machine) {
	// No pod can run before the birth is on record, since only a marked Node takes any.
	if r.w.API.Is != world.Present || !r.w.Identity.Value.Born {
		return
	}
	hold := Hold{Kind: KindNode, Name: m.Name, Patience: startPatience, Watch: append(m.locks(), lock(world.OfAPI, "")...)}
	switch m.phase {
	case Joining:
		joined := world.Node{Ready: true, BootID: m.agent.Value.BootID, Marks: world.Marks{Taints: []world.Taint{{Key: world.JoiningTaint, Effect: "NoSchedule"}}}}
		hold.Reason, hold.Routine = "waiting for the kubelet to register", m.node.Is == world.Pending
		hold.Expect = []world.Fact{world.NodeSeen{Machine: m.Name, Node: world.Have(joined)}}
		r.hold(hold)
	case Unmarked:
		r.markNode(m)
	default:
		hold.Reason = "it is not Ready: " + cmp.Or(m.node.Value.Problem, "the kubelet has not reported since the machine booted")
		r.hold(hold)
	}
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
