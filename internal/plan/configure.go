package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/world"
)

// Configure sends a machine its node document.
type Configure struct {
	header
	Cluster *render.Cluster
	Machine render.Machine
	// Renew issues every certificate again.
	Renew    bool
	manifest map[string]string
}

// Predict implements Step.
func (s Configure) Predict(w *world.World) []world.Fact {
	name := s.head.Name
	report, node := w.Machines[name].Agent.Value, w.Machines[name].Node
	report.Manifest, report.Kubernetes, node.Value.Version = s.manifest, s.Machine.Kubernetes(), s.Machine.Kubernetes()
	report.Drift, report.Lost, report.Down, report.Busy = nil, nil, nil, false
	if s.Renew {
		report.Certificates = nil
	}
	if s.head.Action == Create && node.Is != world.Present && s.Machine.IsNode() {
		node = world.Seen[world.Node]{Is: world.Pending}
	}
	facts := []world.Fact{world.AgentSeen{Machine: name, Agent: world.Have(report)}, world.NodeSeen{Machine: name, Node: node}}
	if len(s.Machine.Entry.EtcdPeers) > 0 && w.API.Is == world.Unknown {
		facts = append(facts, world.APIExpected{API: world.Seen[world.API]{Is: world.Pending}})
	}
	return facts
}

// configure is for a machine that is outdated and not waiting in its pool's queue.
func (r *round) configure(m *machine) {
	target, h := m.Machine, Header{Name: m.Name, Locks: m.locks()}
	switch {
	case m.agent.Value.RosterRevision == 0 || !r.etcdFounded():
	case !m.configured():
		// A new member starts with the list of those it joins, or with none during a rebuild.
		ready := !m.controlPlane() || len(m.Entry.EtcdPeers) > 0 || r.w.Record.Value.Rebuild.Unfinished
		// Its certificate is to be issued once, with the addresses of the API's balancer.
		if _, allocated := endpointOf(r.goal.Spec, r.w); m.controlPlane() && !allocated && r.traffic != nil && len(r.w.Failed) == 0 && !r.w.Identity.Value.Born {
			return
		}
		if version, known := r.firstVersion(m); ready && known {
			target.Version = version
			r.sendDocument(m, target, h)
		}
	case r.newcomer(m) || m.expired || !m.wantsTurn():
		// None of these can do harm: the machine does not serve, or nothing new restarts.
		r.sendDocument(m, target, h)
	default:
		r.mend(m)
	}
}

// sendDocument emits the step that gives a machine the document of target. It fills in what h leaves open.
func (r *round) sendDocument(m *machine, target render.Machine, h Header) {
	if arch := m.Host.Arch; arch != "" && r.goal.Agents[arch] == "" {
		r.stuck(KindAgent, m.Name, "there is no agent for %[1]s beside atoll; build one there with: GOOS=linux GOARCH=%[1]s go build -o atoll-agent-linux-%[1]s ./cmd/atoll-agent", arch)
		return
	}
	if arch := m.Host.Arch; arch != "" && m.controlPlane() && r.goal.Spec.Controller.Enabled && r.goal.Controllers[arch] == "" {
		r.stuck(KindAgent, m.Name, "there is no atoll for linux/%[1]s beside this one, to run as the controller; build one there with: GOOS=linux GOARCH=%[1]s go build -o atoll-linux-%[1]s ./cmd/atoll", arch)
		return
	}
	step := Configure{Cluster: r.cluster, Machine: target, Renew: renews(m, target), manifest: r.manifestOf(target)}
	h.Action, h.Kind, h.Limit, h.Variant = Create, KindSoftware, transferLimit, target.Version.String()
	if !m.configured() && !m.IsNode() {
		h.Reason = "the machine needs its firewall and the mesh, as " + m.Entry.Role
	} else if !m.configured() {
		h.Reason = fmt.Sprintf("the machine needs Kubernetes %s as %s", target.Version, m.Entry.Role)
	} else {
		var reason string
		h.Action = Update
		reason, h.Disruption, h.Changes = whyReconfigure(m, target, step.manifest)
		h.Reason = cmp.Or(h.Reason, reason)
	}
	if h.Disruption == Restart {
		h.Intent = append(slices.Clip(h.Intent), world.UnitsRestarted{Machine: m.Name})
	}
	step.header = describe(h)
	r.run(step)
}

func whyReconfigure(m *machine, target render.Machine, manifest map[string]string) (string, Disruption, []Change) {
	report := m.agent.Value
	changes := diffMaps("", report.Manifest, manifest)
	units := strings.Join(restartedUnits(changes), ", ")
	// The digests of units and files say nothing more than that they differ.
	if target.Version != m.Version {
		return "it moves to Kubernetes " + target.Version.String() + ", which restarts " + units, Restart,
			[]Change{{Path: "kubernetes.version", From: m.Version.String(), To: target.Version.String()}}
	}
	if renews(m, target) {
		soonest := slices.MinFunc(report.Certificates, func(a, b world.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		return "its certificates are renewed, which restarts the units that use them", Restart,
			append(changes, Change{Path: "certificates", From: "valid until " + soonest.NotAfter.UTC().Format(time.RFC3339), To: "new"})
	}
	switch etcd := nodedoc.UnitItem(nodedoc.EtcdUnit); {
	case report.Manifest[etcd] != "" && manifest[etcd] == "":
		return "etcd and the API server stop, so that etcd can be rebuilt", Restart, nil
	case report.Manifest[etcd] == "" && manifest[etcd] != "":
		return "etcd and the API server start", Restart, nil
	case units != "":
		return "its settings have changed, which restarts " + units, Restart, changes
	case len(changes) > 0:
		return "its settings have changed", None, changes
	case len(report.Lost) > 0:
		return "it has lost " + strings.Join(report.Lost, ", "), Restart, nil
	}
	return "it has drifted: " + strings.Join(report.Drift, "; "), Restart, nil
}

// renews spares a machine that is leaving the restart, as long as its certificates last.
func renews(m *machine, target render.Machine) bool {
	return m.expired || (m.renew && target.Entry.Stage != world.Leaving)
}
