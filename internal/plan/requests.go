package plan

import (
	"github.com/atoll-project/atoll/internal/world"
)

// Request is an operator's wish for one machine. It goes into the record, so any later apply finishes it.
type Request struct {
	Machine string
	// Fate or RebootFrom is set.
	Fate       world.Fate
	RebootFrom string
}

// request reports whether the goal's request, if it has one, is on record.
func (r *round) request() bool {
	wish := r.goal.Request
	m := r.machines[wish.Machine]
	recorded, _ := r.w.Entry(wish.Machine)
	h := Header{Action: Update, Kind: KindRecord, Name: wish.Machine, Variant: "request", Locks: lock(world.OfRecord, "")}
	switch {
	case m == nil || !m.listed || r.granted:
		return true
	case wish.Fate == world.ToReplace && m.controlPlane() && r.static(m.Entry.Site) && len(r.controlPlanes) < 3:
		r.refusal(KindMachine, m.Name, "a host is wiped before it joins again, and etcd cannot spare this one; put another host in its place in the spec")
		return false
	case wish.Fate != "" && wish.Fate != recorded.Fate && recorded.Fate != world.ToForget:
		h.Reason, h.Intent = "it is marked to "+string(wish.Fate), []world.Fact{world.Condemned{Name: m.Name, Fate: wish.Fate}}
	case wish.RebootFrom != "" && wish.RebootFrom != m.Entry.RebootFrom:
		h.Reason, h.Intent = "it is marked to reboot", []world.Fact{world.RebootAsked{Name: m.Name, BootID: wish.RebootFrom}}
	default:
		r.granted = true
		return true
	}
	r.run(Note{describe(h)})
	return false
}
