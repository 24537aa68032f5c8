package plan

import (
	"cmp"
	"slices"

	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// SeedEtcd founds etcd afresh on one machine, from a backup or from that machine's own data.
type SeedEtcd struct {
	header
	Server  world.Server
	Seed    world.EtcdPeer
	PeerURL string
	Rebuild world.Rebuild
}

// Predict implements Step.
func (s SeedEtcd) Predict(*world.World) []world.Fact {
	return []world.Fact{
		world.EtcdSeeded{Seed: s.Seed},
		world.APIExpected{API: world.Seen[world.API]{Is: world.Pending}},
		world.EtcdSeen{Etcd: world.Seen[world.Etcd]{Is: world.Pending}},
	}
}

// beginRebuild reports whether the goal's restore or recovery, if it has one, is
// on record. It needs no quorum: the machines that answer are all that is left to agree.
func (r *round) beginRebuild() bool {
	wish, known := r.goal.Rebuild, cmp.Or(r.w.Record.Value, r.goal.BackupRecord)
	if wish.Token == "" || (known != nil && known.Rebuild.Token == wish.Token) {
		return true
	}
	if reason := r.whyNotRebuild(known); reason != "" {
		r.refusal(KindEtcd, r.goal.Spec.Name, "%s", reason)
		return false
	}
	record := known.Clone()
	record.Rebuild = wish
	record.Rebuild.Unfinished = true
	// The copy in hand may be old, and must still win against every other.
	const ahead = 1000
	record.Revision = max(record.Revision+ahead, r.began.UnixMilli())
	record.MeshRevision = max(record.MeshRevision+ahead, r.began.UnixMilli())
	for name := range record.Machines {
		if seen := r.w.Machines[name]; seen == nil || len(seen.Servers) == 0 {
			delete(record.Machines, name)
		}
	}
	for _, m := range sorted(r.controlPlanes) {
		if !m.hasServer() {
			continue
		}
		entry := m.Entry
		entry.EtcdPeers, entry.EtcdJoined, entry.Stage = nil, false, world.Joining
		if m.agent.Is == world.Unknown || m.Server.State != world.ServerRunning || !m.listed || entry.Fate == world.ToForget {
			entry.Fate = world.ToForget
		}
		entry.Voter = entry.Fate != world.ToForget && entry.Enrolled()
		record.Machines[m.Name] = entry
		record.Serials[entry.Pool] = max(record.Serials[entry.Pool], m.serial)
	}
	r.run(Note{describe(Header{
		Action: Update, Kind: KindRecord, Name: r.goal.Spec.Name, Reason: "etcd is to be rebuilt " + origin(wish), Destructive: true,
		Variant: "rebuild", Intent: []world.Fact{world.RecordReplaced{Record: record}}, Locks: lock(world.OfRecord, ""),
	})})
	return false
}

func (r *round) whyNotRebuild(known *world.Record) string {
	name := r.goal.Rebuild.Survivor
	switch survivor := r.controlPlanes[name]; {
	case !r.w.Identity.Value.Born:
		return "the cluster has never run, so there is nothing to bring back; run atoll apply"
	case known == nil:
		return r.w.Record.Why()
	case name == "":
		return ""
	case r.w.Etcd.Is == world.Present && r.w.Record.Is == world.Present:
		return "it has its quorum, so there is nothing to recover from; run atoll apply to replace lost machines"
	case survivor == nil || !survivor.answers() || survivor.Entry.Fate == world.ToForget:
		return name + " is not a control-plane machine that answers; choose one from atoll machine list, or run atoll backup restore latest"
	case !survivor.Entry.Voter || (len(survivor.Entry.EtcdPeers) == 0 && known.Rebuild.Survivor != name):
		return name + " was no voting member, so it may lack data; choose another, or run atoll backup restore latest"
	}
	return ""
}

func origin(rebuild world.Rebuild) string {
	if rebuild.Survivor != "" {
		return "from the data on " + rebuild.Survivor
	}
	return "from backup " + rebuild.Backup
}

// rebuild fences the old etcd first: each control-plane machine is deleted, or
// stops its member. Only then does one of them start the new one.
func (r *round) rebuild() {
	rebuild, machines := r.w.Record.Value.Rebuild, sorted(r.controlPlanes)
	for _, m := range machines {
		if m.gone() != "" || m.at(world.Leaving) || (m.phase == Planned && m.old != "") {
			r.remove(m, cmp.Or(m.gone(), m.old, "its removal has begun"))
		}
	}
	seed := r.controlPlanes[rebuild.Survivor]
	switch {
	case rebuild.Survivor != "" && seed == nil:
		r.stuck(KindEtcd, r.goal.Spec.Name, "it was to be recovered from %s, which is gone; run atoll backup restore latest", rebuild.Survivor)
		return
	case len(machines) == 0:
		pools := r.pools(spec.ControlPlane)
		r.grow(pools[slices.IndexFunc(pools, func(p pool) bool { return p.Count > 0 })], 1)
		return
	case seed == nil:
		seed = cmp.Or(first(machines, func(m *machine) bool { return m.old == "" }), machines[0])
	}
	if first(machines, func(m *machine) bool {
		return !m.answers() || m.phase == Outdated || m.agent.Value.Busy || r.removing[m.Name]
	}) != nil {
		return
	}
	r.run(SeedEtcd{
		header: describe(Header{
			Action: Create, Kind: KindEtcd, Name: seed.Name, Destructive: true, Disruption: Replace, Variant: "seed",
			Reason: "it starts again " + origin(rebuild) + "; its old data is set aside, and Nodes and add-ons are then brought in line",
			Locks:  slices.Concat(lock(world.OfAPI, ""), r.controlPlaneWitnesses()), Recheck: r.witnesses(seed), Limit: transferLimit,
		}),
		Server: seed.Server, Seed: world.EtcdPeer{Name: seed.Name, Slot: seed.Entry.Slot},
		PeerURL: render.EtcdPeerURL(r.goal.Spec.Network, seed.Entry.Slot), Rebuild: rebuild,
	})
}
