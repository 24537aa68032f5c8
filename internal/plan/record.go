package plan

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/world"
)

// recordRead reports whether the record has been read, or is known not to exist yet.
func (r *round) recordRead() bool {
	if r.w.Record.Is != world.Unknown {
		return true
	}
	name := r.goal.Spec.Name
	machines := sorted(r.controlPlanes)
	switch {
	case r.w.Identity.Value.Born && !slices.ContainsFunc(machines, (*machine).hasServer):
		r.stuck(KindEtcd, name, "no control-plane machine is left, and Atoll never founds a second, empty cluster in its place; run atoll backup restore latest")
	case slices.ContainsFunc(machines, func(m *machine) bool { return m.agent.Is == world.Pending }):
		r.stuck(KindRecord, name, "it is on the control plane, so whatever else is needed is planned once that has started")
	default:
		r.hold(Hold{Kind: KindRecord, Name: name, Reason: r.w.Record.Why() + r.recoveryHint(), Patience: readPatience, Watch: lock(world.OfRecord, "")})
	}
	return false
}

// record reports whether the record holds the goal, which it must before any step acts on it.
func (r *round) record() bool {
	h := Header{Action: Update, Kind: KindRecord, Name: r.goal.Spec.Name, Locks: lock(world.OfRecord, "")}
	recorded := []world.Fact{world.SpecRecorded{Spec: r.specJSON, Source: string(r.goal.Source(r.w))}}
	secrets, changedSecrets := r.secrets()
	if len(changedSecrets) > 0 {
		recorded = append(recorded, world.SecretsRecorded{Secrets: secrets})
	}
	switch images := r.images(); {
	case r.w.Record.Is == world.Absent:
		h.Action, h.Reason, h.Intent = Create, "what is intended is written down before it is done", recorded
	case len(r.specChanges) > 0:
		h.Reason, h.Changes, h.Intent = "the spec has changed", slices.Concat(r.specChanges, changedSecrets), recorded
	case len(changedSecrets) > 0:
		h.Reason, h.Variant, h.Changes, h.Intent = "the controller is to have other credentials", "secrets", changedSecrets, recorded[1:]
	case !reflect.DeepEqual(images, r.cluster.Images):
		h.Reason, h.Variant, h.Intent = "an image is to be on every node", "images", []world.Fact{world.ImagesRecorded{Images: images}}
		h.Changes = diffMaps("images.", imageDigests(r.cluster.Images), imageDigests(images))
	default:
		return r.overlay() && r.adopt() && r.renamePools()
	}
	r.run(Note{describe(h)})
	return false
}

// renamePools reports whether no machine is left under a pool's former name.
func (r *round) renamePools() bool {
	for _, name := range slices.Sorted(maps.Keys(r.goal.Spec.Pools)) {
		pool := r.goal.Spec.Pools[name]
		if from := pool.RenamedFrom; from != "" && r.group(groupKey{from, pool.Role}).size > 0 {
			r.run(Note{describe(Header{
				Action: Update, Kind: KindPool, Name: name, Reason: "it is renamed, and its machines stay", Changes: []Change{{Path: "name", From: from, To: name}},
				Intent: []world.Fact{world.PoolRenamed{From: from, To: name}}, Locks: lock(world.OfRecord, ""),
			})})
			return false
		}
	}
	return true
}

// images adds the goal's archives to the record's. A name belongs to the archive that was loaded last.
func (r *round) images() []world.Image {
	images := r.cluster.Images
	for _, added := range r.goal.Load {
		if slices.ContainsFunc(images, func(image world.Image) bool { return reflect.DeepEqual(image, added) }) {
			continue
		}
		var kept []world.Image
		for _, image := range images {
			image.References = slices.DeleteFunc(slices.Clone(image.References), func(name string) bool { return slices.Contains(added.References, name) })
			if len(image.References) > 0 {
				kept = append(kept, image)
			}
		}
		images = append(kept, added)
	}
	return images
}

func imageDigests(images []world.Image) map[string]string {
	digests := map[string]string{}
	for _, image := range images {
		digests[strings.Join(image.References, " ")] = "sha256:" + image.SHA256
	}
	return digests
}

// adopt gives an entry to each own server that has none, as after the loss of the
// record, and reports whether there was none. It comes before any slot is handed out.
func (r *round) adopt() bool {
	var entries []world.Fact
	var changes []Change
	claimed := map[int]bool{}
	for _, m := range sorted(r.unsettled) {
		if slot := m.Entry.Slot; m.phase == Unlisted && r.onSlot[slot] == 0 && !claimed[slot] {
			claimed[slot] = true
			entries = append(entries, world.Enlisted{Name: m.Name, Entry: m.Entry})
			changes = append(changes, Change{Path: "machines." + m.Name, To: m.Server.ID})
		}
	}
	if len(entries) > 0 {
		r.run(Note{describe(Header{
			Action: Update, Kind: KindRecord, Name: r.goal.Spec.Name, Reason: "servers carry the cluster's ID but have no entry",
			Changes: changes, Variant: changes[0].Path, Intent: entries, Locks: lock(world.OfRecord, ""),
		})})
	}
	return len(entries) == 0
}
