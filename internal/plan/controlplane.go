package plan

import (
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

// controlPlane waits for the API, notes the cluster's birth, and then keeps its add-ons and health.
func (r *round) controlPlane() {
	if r.w.API.Is != world.Present {
		r.awaitAPI()
		return
	}
	if identity := r.w.Identity.Value; !identity.Born {
		identity.Born = true
		r.updateIdentity("once etcd serves, no later run may found another", []Change{{Path: "born", From: "false", To: "true"}}, identity)
		return
	}
	r.addons()
	r.etcdHealth()
	if api := r.w.API.Value; !api.DNSReady && api.Addons["dns"].Value {
		r.hold(Hold{Kind: KindAddon, Name: "dns", Reason: api.DNSProblem, Patience: startPatience, Watch: lock(world.OfAPI, "")})
	}
}

func (r *round) awaitAPI() {
	hold := Hold{
		Kind: KindAPI, Name: r.goal.Spec.Name, Reason: r.w.API.Why(), Patience: startPatience,
		Watch: lock(world.OfAPI, ""), Routine: r.w.API.Is == world.Pending,
	}
	born, configured := r.w.Identity.Value.Born, 0
	var members []world.EtcdMember
	for _, m := range sorted(r.controlPlanes) {
		if m.configured() {
			configured++
		}
		// A unit that fails later is what explains an API that never comes.
		if m.answers() {
			hold.Watch = append(hold.Watch, m.locks()...)
		}
		members = append(members, world.EtcdMember{Name: m.Name})
	}
	if !born {
		if configured == 0 || configured < len(members) {
			return
		}
		hold.Expect = []world.Fact{
			world.APIExpected{API: world.Have(world.API{DNSReady: true})},
			world.EtcdSeen{Etcd: world.Have(world.Etcd{Members: members})},
		}
	}
	r.hold(hold)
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
