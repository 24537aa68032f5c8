package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const silence = "it answers neither Atoll nor Kubernetes"

// DrainNode cordons a Node and evicts its pods, within their disruption budgets.
type DrainNode struct {
	header
	Timeout time.Duration
	// Force counts the Node as drained when the time is up.
	Force bool
}

// Predict implements Step.
func (s DrainNode) Predict(w *world.World) []world.Fact {
	return withCordon(w, s.head.Name, world.Drained)
}

// UncordonNode takes back the cordon of a drain.
type UncordonNode struct{ header }

// Predict implements Step.
func (s UncordonNode) Predict(w *world.World) []world.Fact {
	return withCordon(w, s.head.Name, world.Uncordoned)
}

func withCordon(w *world.World, name string, cordon world.Cordon) []world.Fact {
	node := w.Machines[name].Node.Value
	node.Cordon = cordon
	return []world.Fact{world.NodeSeen{Machine: name, Node: world.Have(node)}}
}

// DeleteNode removes the Node of a machine that is gone.
type DeleteNode struct{ header }

// Predict implements Step.
func (s DeleteNode) Predict(*world.World) []world.Fact {
	return []world.Fact{world.NodeSeen{Machine: s.head.Name, Node: world.None[world.Node]()}}
}

func (r *round) whyLeaving(m *machine) string {
	if m.silent() {
		return silence
	}
	return cmp.Or(m.old, r.pool(m.group()).whySurplus())
}

// enter is the intent of a step that moves a machine to a stage, unless it is there.
func enter(m *machine, stage world.Stage) []world.Fact {
	if m.at(stage) {
		return nil
	}
	return []world.Fact{world.Staged{Name: m.Name, Stage: stage}}
}

// remove takes the next step in removing a machine: drain it, take it out of the
// balancers and etcd, delete its server and its Node, and last free its slot.
func (r *round) remove(m *machine, reason string) {
	r.removing[m.Name] = true
	if r.goal.InfrastructureOnly && m.Entry.Enrolled() {
		r.stuck(KindMachine, m.Name, "it is to go, since %s; that takes an apply without --only", reason)
		return
	}
	h := Header{Name: m.Name, Reason: reason, Destructive: true, Intent: enter(m, world.Leaving), Locks: m.locks(), Recheck: r.witnesses(m)}
	if m.Server.State == world.ServerUnreachable && m.gone() == "" {
		r.awaitAgent(m)
		return
	}
	if m.Server.State == world.ServerRunning && m.gone() == "" && !r.drained(m, h) {
		return
	}
	if !m.dead() && !r.outOfBalancers(m, h) {
		return
	}
	if m.controlPlane() && !r.outOfEtcd(m, h) {
		return
	}
	switch servers := r.w.Machines[m.Name].Servers; {
	case m.dead() && !r.outOfBalancers(m, h):
	case len(servers) > 0 && m.Entry.Role == string(spec.Bastion) && m.answers():
		// Atoll's own connections go through it, and every machine must let its successor in.
		r.whenQuiet = append(r.whenQuiet, func() { r.deleteServer(h, servers[0]) })
	case len(servers) > 0:
		r.deleteServer(h, servers[0])
	case m.node.Is == world.Present:
		r.deleteNode(m)
	default:
		r.note(m, "it is gone, so its addresses are free again", world.Delisted{Name: m.Name})
	}
}

// keep calls off a removal that the spec no longer asks for.
func (r *round) keep(m *machine) {
	r.removing[m.Name] = true
	r.run(Note{describe(Header{
		Action: Update, Kind: KindRecord, Name: m.Name, Reason: "it was to be removed, and stays after all",
		Variant: "keep", Intent: enter(m, world.Maintenance), Locks: m.locks(),
	})})
}

// drained reports whether a machine's pods are out of the way, and otherwise
// works towards that. h says why, and what the drain is the start of.
func (r *round) drained(m *machine, h Header) bool {
	switch node := m.node.Value; {
	case !m.IsNode() || !m.Entry.Enrolled() || !r.w.Identity.Value.Born || m.node.Is == world.Absent:
		return true
	case m.node.Is == world.Pending && m.agent.Value.KubeletAge == 0:
		return true
	case m.node.Is == world.Unknown || r.w.API.Is != world.Present:
		return false
	case (node.Silent && !m.running() && !m.settling()) || node.Cordon == world.Drained || r.alone():
		// No kubelet is there to stop the pods, or they have nowhere to go.
		return true
	}
	rollout := r.pool(m.group()).Rollout
	h.Action, h.Kind, h.Disruption, h.Variant = Update, KindNode, Drain, fmt.Sprint("drain at ", m.Version, m.Entry.RebootFrom)
	h.Reason, h.Limit = "it is drained, since "+h.Reason, rollout.DrainTimeout.Duration+startPatience
	r.run(DrainNode{header: describe(h), Timeout: rollout.DrainTimeout.Duration, Force: rollout.OnDrainTimeout == spec.ForceDrain})
	return false
}

// alone reports whether the cluster is one Node, and is to stay so.
func (r *round) alone() bool {
	wanted := 0
	for _, pool := range r.goal.Spec.Pools {
		if pool.Role.IsNode() {
			wanted += pool.Count
		}
	}
	return wanted == 1 && len(slices.DeleteFunc(sorted(r.machines), func(m *machine) bool { return !m.IsNode() })) == 1
}

func (r *round) deleteNode(m *machine) {
	if r.w.API.Is == world.Present {
		r.run(DeleteNode{describe(Header{
			Action: Delete, Kind: KindNode, Name: m.Name, Reason: "its machine is gone", Locks: m.locks(), Recheck: r.allSites(),
		})})
	}
}

// outOfEtcd reports whether a control-plane machine has no member, and otherwise works towards that.
func (r *round) outOfEtcd(m *machine, h Header) bool {
	if !r.w.Identity.Value.Born || !m.Entry.Enrolled() || r.w.Record.Value.Rebuild.Unfinished {
		return true
	}
	member, listed := r.memberOf(m)
	switch {
	case r.w.Etcd.Is != world.Present:
	case !listed:
		return true
	case !r.mayRemoveMember(member, m):
	case m.answers() && m.configured() && !member.Learner && (!m.at(world.Leaving) || !m.current):
		leaving := m.Machine
		leaving.Entry.Stage = world.Leaving
		h.Reason = "its API server stops, since " + h.Reason
		r.sendDocument(m, leaving, h)
	default:
		h.Intent = append(h.Intent, world.VoterSet{Name: m.Name})
		r.removeMember(h, member)
	}
	return false
}
