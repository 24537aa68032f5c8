package plan

import (
	"fmt"

	"github.com/atoll-project/atoll/internal/world"
)

// SendRoster gives the record's roster to machines that cannot pull it.
type SendRoster struct {
	header
	Revision int64
	To       []world.Server
}

// Predict implements Step.
func (s SendRoster) Predict(*world.World) []world.Fact {
	facts := make([]world.Fact, len(s.To))
	for i, server := range s.To {
		facts[i] = world.RosterHeld{Machine: server.Tags.Machine, Revision: s.Revision}
	}
	return facts
}

// behindOnRoster picks the machines that answer and have an old roster.
func (r *round) behindOnRoster(machines map[string]*machine) map[string]*machine {
	behind := map[string]*machine{}
	for name, m := range machines {
		if m.answers() && m.agent.Value.RosterRevision < r.w.Record.Value.MeshRevision && !m.at(world.Leaving) && m.gone() == "" {
			behind[name] = m
		}
	}
	return behind
}

// roster goes to the control plane, which the others pull from, and to new
// machines, which need it to find the control plane. It goes to all that have not
// pulled it once everything else is done, or when their source may be about to go.
func (r *round) roster() {
	if !r.etcdFounded() {
		return
	}
	revision := r.w.Record.Value.MeshRevision
	behind := r.behindOnRoster(r.controlPlanes)
	for name, m := range r.behindOnRoster(r.unsettled) {
		if m.agent.Value.RosterRevision == 0 || r.quiet() {
			behind[name] = m
		}
	}
	if r.quiet() && r.w.Identity.Value.Born && (len(r.unsettled) == 0 || !r.controlPlaneAtRest() || len(r.whenQuiet) > 0) {
		behind = r.behindOnRoster(r.machines)
	}
	if len(behind) == 0 {
		return
	}
	step := SendRoster{Revision: revision}
	for _, m := range sorted(behind) {
		step.To = append(step.To, m.Server)
	}
	step.header = describe(Header{
		Action: Update, Kind: KindMesh, Name: "roster", Reason: "machines must know their peers",
		Variant: fmt.Sprint(revision, step.To[0].ID), Locks: lock(world.OfMesh, ""),
	})
	r.run(step)
}
