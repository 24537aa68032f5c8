package plan

import (
	"slices"

	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/world"
)

// ApplyAddon creates or corrects the objects of a built-in add-on.
type ApplyAddon struct {
	header
	Addon render.Addon
}

// Predict implements Step.
func (s ApplyAddon) Predict(*world.World) []world.Fact {
	return []world.Fact{world.AddonApplied{Name: s.Addon.Name}}
}

// birth reports whether the API has answered for the first time. Noting that comes before all else,
// so no Node takes pods, and no data is made, until it is on record.
func (r *round) birth() bool {
	identity := r.w.Identity.Value
	if identity.Born || r.w.API.Is != world.Present || r.goal.InfrastructureOnly {
		return false
	}
	identity.Born = true
	r.updateIdentity("once etcd serves, no later run may found another", []Change{{Path: "born", From: "false", To: "true"}}, identity)
	return true
}

// controlPlane waits for the API, and then keeps its add-ons and health.
func (r *round) controlPlane() {
	if r.w.Record.Value.Rebuild.Unfinished {
		return
	}
	if r.w.API.Is != world.Present {
		r.awaitAPI()
		return
	}
	r.addons()
	r.etcdHealth()
	if api := r.w.API.Value; !api.DNSReady && api.Addons["dns"].Value {
		r.hold(Hold{Kind: KindAddon, Name: "dns", Reason: api.DNSProblem, Patience: startPatience, Watch: lock(world.OfAPI, "")})
	}
}

func (r *round) awaitAPI() {
	born, expected := r.w.Identity.Value.Born, r.w.API.Is == world.Pending
	hold := Hold{
		Kind: KindAPI, Name: r.goal.Spec.Name, Reason: r.w.API.Why(), Patience: startPatience,
		// A unit that fails later is what explains an API that never comes.
		Watch: append(lock(world.OfAPI, ""), r.controlPlaneWitnesses()...), Routine: expected,
	}
	var members []world.EtcdMember
	started, left := 0, 0
	for _, m := range sorted(r.controlPlanes) {
		if len(m.Entry.EtcdPeers) == 0 {
			continue
		}
		members = append(members, world.EtcdMember{Name: m.Name, PeerURL: render.EtcdPeerURL(r.goal.Spec.Network, m.Entry.Slot)})
		if r.runsEtcd(m) {
			started++
		}
		if m.gone() == "" {
			left++
		}
	}
	if !born && (started == 0 || started < len(members)) {
		return
	}
	if born && r.w.Etcd.Is == world.Unknown {
		if hold.Reason += r.recoveryHint(); left <= len(members)/2 {
			hold.Patience = 0
		}
	}
	if !born || (expected && started > len(members)/2) {
		api := world.API{DNSReady: true, Addons: map[string]world.Seen[bool]{}}
		for _, addon := range r.builtIns {
			api.Addons[addon.Name] = world.Seen[bool]{Value: born}
		}
		hold.Expect = []world.Fact{world.APIExpected{API: world.Have(api)}}
		if r.w.Etcd.Is != world.Present {
			hold.Expect = append(hold.Expect, world.EtcdSeen{Etcd: world.Have(world.Etcd{Members: members})})
		}
	}
	hold.Routine = hold.Routine && hold.Expect != nil
	r.hold(hold)
}

// recoveryHint says what to do if the machines that do not answer never will.
func (r *round) recoveryHint() string {
	machines := sorted(r.controlPlanes)
	survivor := first(machines, func(m *machine) bool { return m.answers() && m.Entry.Voter })
	allAnswer := first(machines, func(m *machine) bool { return !m.answers() }) == nil
	failing := first(machines, func(m *machine) bool {
		return slices.ContainsFunc(m.agent.Value.Down, func(u world.DownUnit) bool { return u.Journal != "" })
	})
	switch {
	case allAnswer && (survivor == nil || failing != nil || r.w.Record.Is != world.Present):
		return ""
	case allAnswer:
		// Members that have no machine count against the quorum too.
		return "\nif etcd does not regain its quorum, run atoll recover --from-machine " + survivor.Name
	case survivor == nil:
		return "\nif the control plane is gone for good, run atoll backup restore latest"
	}
	return "\nif the other machines are gone for good, run atoll recover --from-machine " + survivor.Name
}

func (r *round) addons() {
	for _, addon := range r.builtIns {
		state := r.w.API.Value.Addons[addon.Name]
		if state.Value {
			continue
		}
		h := Header{Action: Create, Kind: KindAddon, Name: addon.Name, Reason: addon.Purpose, Locks: lock(world.OfAddon, addon.Name)}
		if state.Is == world.Present {
			h.Action, h.Reason = Update, "its objects are not as they should be"
		}
		r.run(ApplyAddon{header: describe(h), Addon: addon})
	}
}
