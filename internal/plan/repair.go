package plan

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/world"
)

// judge applies the controller's verdicts to a machine.
func (s *Standing) judge(m *machine) {
	if s == nil {
		return
	}
	m.spared, m.struck = !slices.Contains(s.Lapsed, m.Name), slices.Contains(s.Struck, m.Name)
	// It has no Node to be the second witness.
	m.node.Value.Silent = m.node.Value.Silent || (!m.spared && !m.IsNode())
}

// lapsed reports whether a machine is to be replaced for its silence.
func (m *machine) lapsed() bool { return m.silent() && !m.spared }

// RestartServer has the cloud cut a server's power and start it again.
type RestartServer struct {
	header
	Server world.Server
}

// Predict implements Step.
func (s RestartServer) Predict(*world.World) []world.Fact {
	return []world.Fact{world.ServerStarted{Server: s.Server}}
}

// repair reboots the machines that the controller asks for. They serve nothing, so none is drained.
func (r *round) repair() {
	if r.goal.Standing == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(r.goal.Standing.Restart)) {
		m, boot := r.machines[name], r.goal.Standing.Restart[name]
		if m == nil || m.serving() || m.started || m.Server.State != world.ServerRunning || !r.mayMend(m) {
			continue
		}
		h := Header{Action: Update, Kind: KindMachine, Name: name, Reason: "it reboots, since it has stayed unwell", Disruption: Restart, Locks: m.locks(), Limit: bootPatience, Recheck: r.witnesses(m)}
		if m.answers() && m.agent.Value.BootID == boot {
			r.run(RebootMachine{header: describe(h), Server: m.Server, BootID: boot})
		} else if !m.answers() && !r.static(m.Entry.Site) {
			r.run(RestartServer{header: describe(h), Server: m.Server})
		}
	}
}

// stopped leaves a server to whoever has stopped it, for a while, and tells Kubernetes.
func (r *round) stopped(m *machine) {
	if r.goal.Standing != nil && m.spared {
		if _, due := r.goal.Standing.Restart[m.Name]; !due {
			if m.node.Is == world.Present && len(diffMarks(m.node.Value.Marks, r.marks(m))) > 0 {
				r.markNode(m)
			}
			r.stuck(KindMachine, m.Name, "it is stopped; the controller starts it after controller.repairAfter")
			return
		}
	}
	r.startServer(m)
}

// rescue moves the routed addresses and names of machines that have failed, and nothing else.
func (t *traffic) rescue() {
	failed := func(m *machine) bool { return m.Entry.Fronts && (m.dead() || (m.answers() && !m.listening())) }
	for _, ip := range slices.SortedFunc(maps.Keys(t.routed), netip.Addr.Compare) {
		if first(sorted(t.balancing), func(m *machine) bool { return m.Server.ID == t.routed[ip].Target && !failed(m) }) == nil && t.routed[ip].Target != "" {
			t.route(t.routed[ip])
		}
	}
	for _, zone := range t.w.Identity.Value.Zones {
		t.ownNames(zone, func(name string, have world.Name) {
			want := t.wantedIPs[name]
			loses := slices.ContainsFunc(have.Addresses, func(ip netip.Addr) bool { return !slices.Contains(want, ip) })
			if len(want) > 0 && loses && first(sorted(t.balancing), failed) != nil {
				t.name(zone, name, want, "a machine that it led to has failed")
			}
		})
	}
}
