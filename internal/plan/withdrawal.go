package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// AwaitIdle gives the connections to some ports of a machine time to end.
type AwaitIdle struct {
	header
	Server world.Server
	Ports  []int
	Within time.Duration
	// Blind is set if the machine cannot be asked, so that they get the whole time.
	Blind bool
}

// Predict implements Step.
func (s AwaitIdle) Predict(*world.World) []world.Fact {
	return []world.Fact{world.Withdrew{Name: s.head.Name, To: world.Withdrawn}}
}

// outOfBalancers reports whether no traffic is led to a machine that is to go or to
// reboot, and otherwise works towards that. h says why, and what this is a part of.
//
// It follows the drain. Before it, the machine's pods may be the only ones that can answer.
func (r *round) outOfBalancers(m *machine, h Header) bool {
	t := r.traffic
	if t == nil || !r.w.Identity.Value.Born {
		return true
	}
	if m.dead() || m.Server.State != world.ServerRunning {
		// Its address may go to a stranger next. A zone that cannot be read must not hold up a repair, though.
		return !m.hasServer() || !t.published(m.Server.Reach())
	}
	ports, involved, sole := t.involvement(m)
	serves := t.isBackend(m) || m.Entry.Fronts
	goes := h.Destructive
	if goes && !m.at(world.Leaving) {
		h.Prelude = Header{Action: Delete, Kind: KindMachine, Name: m.Name}.Title()
	}
	h.Action, h.Kind, h.Disruption, h.Destructive = Update, KindTraffic, None, false
	switch {
	case !m.aside() && !serves && (!involved || m.at(world.Joining)):
		return !t.unsure || m.at(world.Joining)
	case !m.aside() && sole && !goes:
		// With nobody to take over, a reboot is a shorter outage than a withdrawal.
		return !t.takingOver(m)
	case !m.aside():
		h.Reason, h.Variant = "it leaves the balancers, since "+h.Reason, fmt.Sprint("withdraw ", m.Entry.RebootFrom)
		h.Bookkeeping = !involved
		h.Intent = append(slices.Clip(h.Intent), world.Withdrew{Name: m.Name, To: world.Withdrawing})
		r.run(Note{describe(h)})
	case serves || (t.unsure && m.Entry.Enrolled()):
		r.await(KindTraffic, m.Name, "it waits until no balancer or name leads to it")
	case m.Entry.Withdrawal == world.Withdrawn || len(ports) == 0:
		return true
	case m.agent.Is == world.Pending:
		r.awaitAgent(m)
	default:
		h.Reason, h.Variant = "its connections get up to "+idleWithin.String()+" to end", fmt.Sprint("idle ", m.Entry.RebootFrom)
		r.run(AwaitIdle{header: describe(h), Server: m.Server, Ports: ports, Within: idleWithin, Blind: !m.answers()})
	}
	return false
}

// takingOver reports whether a machine of another pool may be about to leave an address to m.
func (t *traffic) takingOver(m *machine) bool {
	return m.Entry.Fronts && (t.unsure || slices.ContainsFunc(t.hosts, func(other *machine) bool {
		return other.Entry.Pool != m.Entry.Pool && slices.ContainsFunc(m.traffic().Floating, func(f world.Floating) bool {
			name, _ := t.userOf(f.IP)
			return other.traffic().Binds(f.IP) && !slices.Contains(t.goal.Spec.Balancers[name].Pools, other.Entry.Pool)
		})
	}))
}

// involvement returns a machine's TCP ports as a backend, whether the spec gives
// it any part in a balancer, and whether some balancer or listener has no other.
func (t *traffic) involvement(m *machine) (ports []int, involved, sole bool) {
	alone := func(machines []*machine) bool {
		return !slices.ContainsFunc(machines, func(other *machine) bool { return other != m && other.serving() })
	}
	for _, b := range t.goal.Spec.Balancers {
		if slices.Contains(b.Pools, m.Entry.Pool) {
			involved, sole = true, sole || alone(t.in(b.Pools))
		}
		for _, l := range b.Listeners {
			if !m.isBackend(l) {
				continue
			}
			// The API server ends its own connections as it stops.
			if involved, sole = true, sole || alone(t.behind(l)); l.Protocol == spec.TCP && !l.To.API() {
				ports = append(ports, l.To.Port)
			}
		}
	}
	// The pool may have left the spec along with its listeners' references to it.
	if _, exists := t.goal.Spec.Pools[m.Entry.Pool]; !exists && m.IsNode() {
		ports = t.backendPorts()
	}
	slices.Sort(ports)
	return slices.Compact(ports), involved || len(ports) > 0, sole
}

func (t *traffic) backendPorts() (ports []int) {
	for _, b := range t.goal.Spec.Balancers {
		for _, l := range b.Listeners {
			if l.Protocol == spec.TCP && !l.To.API() {
				ports = append(ports, l.To.Port)
			}
		}
	}
	return ports
}

// isBackend reports whether some balancer has a machine now, or may be getting it.
func (t *traffic) isBackend(m *machine) bool {
	has := func(l world.Listener) bool { return l.Has(m.Name) }
	for _, b := range t.allCloudBalancers() {
		if slices.ContainsFunc(b.Listeners, has) || (m.aside() && t.w.Busy(world.Subject{Kind: world.OfBalancer, Name: b.Name})) {
			return true
		}
	}
	for _, host := range t.hosts {
		if slices.ContainsFunc(host.traffic().Fronts, func(f world.Front) bool { return slices.ContainsFunc(f.Listeners, has) }) {
			return true
		}
	}
	return false
}
