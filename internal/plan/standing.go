package plan

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// Standing is the part of a goal that only the controller has. Nobody reviews its plans,
// so an unwell machine is left as it is until the controller has given its verdict.
type Standing struct {
	// Restart maps the machines to start or reboot to the boot that is to end, if that is known.
	Restart map[string]string
	// Lapsed lists the machines to replace.
	Lapsed []string
	// Struck lists the machines of balancers that have stopped answering the controller's probe.
	Struck []string
	// Rescue limits the run to leading traffic away from those. It takes no lock, and writes no record.
	Rescue bool
}

// OverlayOf is the zero value for a record that has none.
func OverlayOf(record *world.Record) (overlay spec.Overlay) {
	if record != nil && record.Overlay != nil {
		_ = json.Unmarshal(record.Overlay, &overlay) // It was marshalled from this type.
	}
	return overlay
}

// Declared is the spec as it was written.
func (g *Goal) Declared() *spec.Cluster {
	if g.declared != nil {
		return g.declared
	}
	return g.Spec
}

// Effective returns the goal with the record's overlay in its spec.
func (g *Goal) Effective(w *world.World) *Goal {
	next := *g
	next.Spec, next.declared, next.spare = g.Declared(), nil, nil
	if record := w.Record.Value; record != nil && record.Overlay != nil {
		overlay := OverlayOf(record)
		next.Spec, next.declared, next.spare = next.Spec.With(overlay), next.Spec, overlay.Spare
	}
	return &next
}

// secrets returns what the record is to say of them. One that this run could not read stays as it is.
func (r *round) secrets() (marks map[string]world.SecretMark, changes []Change) {
	var old map[string]world.SecretMark
	if r.w.Record.Value != nil {
		old = r.w.Record.Value.Secrets
	}
	if r.goal.Standing != nil || r.goal.InfrastructureOnly {
		return old, nil
	}
	marks = map[string]world.SecretMark{}
	for name, sum := range r.goal.Secrets {
		mark, known := old[name]
		if digest := nodedoc.Digest(r.w.Identity.Value.ClusterID, sum); sum != "" && digest != mark.Digest {
			mark, known = world.SecretMark{Digest: digest, Revision: mark.Revision + 1}, true
		}
		if known {
			marks[name] = mark
		}
	}
	return marks, diffMaps("secrets.", secretFields(old), secretFields(marks))
}

func secretFields(marks map[string]world.SecretMark) map[string]string {
	fields := map[string]string{}
	for name, mark := range marks {
		fields[name] = "revision " + strconv.Itoa(mark.Revision)
	}
	return fields
}

// overlay reports whether the record has the goal's.
func (r *round) overlay() bool {
	if r.goal.Overlay == nil {
		return true
	}
	have, want := r.w.Record.Value.Overlay, r.overlayJSON
	if bytes.Equal(have, want) {
		return true
	}
	r.run(Note{describe(Header{
		Action: Update, Kind: KindRecord, Name: r.goal.Spec.Name, Reason: "Services or autoscaled counts have changed", Variant: nodedoc.Digest(string(want)),
		Changes: diffJSON(have, want), Intent: []world.Fact{world.OverlayRecorded{Overlay: want}}, Locks: lock(world.OfRecord, ""),
	})})
	return false
}

func (r *round) pause(paused bool) {
	if r.w.Record.Is != world.Present || r.w.Record.Value.Paused == paused {
		return
	}
	if r.refuseOlderWriter(); len(r.holds) > 0 {
		return
	}
	r.run(Note{describe(Header{
		Action: Update, Kind: KindRecord, Name: r.goal.Spec.Name, Reason: map[bool]string{true: "the controller pauses", false: "the controller goes on"}[paused],
		Intent: []world.Fact{world.PauseSet{Paused: paused}}, Locks: lock(world.OfRecord, ""),
	})})
}

func (r *round) refuseBesideGit() {
	git := r.applied.Controller.Git
	if git != nil && len(r.specChanges) > 0 && !r.w.Record.Value.Paused && r.w.Identity.Value.Born && r.goal.Standing == nil && !r.goal.FromGit && r.goal.Rebuild.Token == "" {
		r.refusal(KindRecord, r.goal.Spec.Name, "the controller applies branch %s of %s, and this spec differs from the applied one at %s; push it there, or run atoll pause first",
			git.Branch, git.URL, r.specChanges[0].Path)
	}
}
