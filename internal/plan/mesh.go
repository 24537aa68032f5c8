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

// roster goes to the control plane, which the others pull from, and to new
// machines, which need it to find the control plane. Once all else is done it
// also goes to any machine that has not pulled it.
func (r *round) roster() {
	if !r.etcdFounded() {
		return
	}
	revision := r.w.Record.Value.MeshRevision
	behind := map[string]*machine{}
	find := func(machines map[string]*machine, below int64) {
		for name, m := range machines {
			if m.answers() && m.agent.Value.RosterRevision < below {
				behind[name] = m
			}
		}
	}
	find(r.controlPlanes, revision)
	find(r.unsettled, 1)
	if r.quiet() && len(r.unsettled) == 0 {
		find(r.machines, revision)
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
