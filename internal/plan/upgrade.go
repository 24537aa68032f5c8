package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// TakeBackup stores a snapshot of etcd before an upgrade.
type TakeBackup struct {
	header
	// Kubernetes is the version that the control plane is still on.
	Kubernetes spec.Version
}

// Predict implements Step.
func (s TakeBackup) Predict(*world.World) []world.Fact {
	return []world.Fact{world.BackedUp{For: s.head.Variant}}
}

// hop is the version that machines move to now. It follows from what they run,
// so an upgrade that was cut short needs no note to go on.
func (r *round) hop() spec.Version {
	goal := r.goal.Spec.Kubernetes.Version
	if len(r.versions) == 0 {
		return goal
	}
	lowest := slices.MinFunc(slices.Collect(maps.Keys(r.versions)), spec.Version.Compare)
	for _, known := range spec.KnownVersions() {
		if known.Minor == lowest.Minor+1 && known.Minor < goal.Minor {
			return known
		}
	}
	return goal
}

// lags reports whether a machine on a version has to move to the hop.
func (r *round) lags(version spec.Version) bool {
	hop := r.hop()
	return version != spec.Version{} && (version.Minor < hop.Minor || (version != hop && hop == r.goal.Spec.Kubernetes.Version))
}

// behind lists up to count of a pool's machines that lag.
func (r *round) behind(p pool, count int) []*machine {
	var machines []*machine
	for _, version := range slices.SortedFunc(maps.Keys(p.byVersion), spec.Version.Compare) {
		if line := p.byVersion[version]; r.lags(version) {
			machines = append(machines, line[:min(len(line), count-len(machines))]...)
		}
	}
	return machines
}

func (r *round) controlPlaneVersions() []spec.Version {
	var versions []spec.Version
	for _, m := range r.controlPlanes {
		if m.Version != (spec.Version{}) && m.gone() == "" {
			versions = append(versions, m.Version)
		}
	}
	slices.SortFunc(versions, spec.Version.Compare)
	return versions
}

// firstVersion is the version of a new machine: no kubelet may be newer than an
// API server. It reports false while that cannot be known.
func (r *round) firstVersion(m *machine) (spec.Version, bool) {
	if m.Version != (spec.Version{}) || !m.IsNode() {
		return m.Version, true
	}
	versions := r.controlPlaneVersions()
	if m.controlPlane() {
		versions = slices.Collect(maps.Keys(r.versions))
		var wrote spec.Version
		if rebuild := r.w.Record.Value.Rebuild; rebuild.Unfinished && wrote.UnmarshalText([]byte(rebuild.Kubernetes)) == nil {
			versions = append(versions, wrote)
		}
	}
	switch {
	case len(versions) == 0:
		return r.goal.Spec.Kubernetes.Version, m.controlPlane() || !r.w.Identity.Value.Born
	case m.controlPlane() && slices.Contains(versions, r.hop()):
		return r.hop(), true
	case m.controlPlane():
		return slices.MaxFunc(versions, spec.Version.Compare), true
	}
	// An upgrade in place needs no new worker, which would only have to be drained for it next.
	upgrading := slices.ContainsFunc(versions, r.lags) && r.controlPlaneAsSpecified() && len(r.w.Failed) == 0
	return versions[0], !upgrading
}

// nextVersion is what a machine may run now: the control plane goes first, after a backup.
func (r *round) nextVersion(m *machine) spec.Version {
	if r.lags(m.Version) && ((m.controlPlane() && r.backedUp()) || !slices.ContainsFunc(r.controlPlaneVersions(), r.lags)) && len(r.controlPlaneVersions()) > 0 {
		return r.hop()
	}
	return m.Version
}

func (r *round) upgradeName() string {
	return fmt.Sprintf("%s in generation %d", r.hop(), r.w.Record.Value.Generation)
}

func (r *round) backedUp() bool {
	return r.w.Record.Value.BackedUpFor == r.upgradeName() || slices.Contains(r.controlPlaneVersions(), r.hop())
}

// backUp reports whether the upgrade has its backup, and otherwise takes it.
func (r *round) backUp() bool {
	if !r.backedUp() {
		r.run(TakeBackup{Kubernetes: r.controlPlaneVersions()[0], header: describe(Header{
			Action: Create, Kind: KindBackup, Name: r.goal.Spec.Name, Reason: fmt.Sprintf("Kubernetes moves to %s next", r.hop()),
			Variant: r.upgradeName(), Locks: lock(world.OfEtcd, ""), Limit: transferLimit,
		})})
	}
	return r.backedUp()
}

// refuseDowngrade goes by the machines, so an upgrade that none has begun can still be called off.
func (r *round) refuseDowngrade() {
	goal := r.goal.Spec.Kubernetes.Version
	if len(r.versions) == 0 {
		return
	}
	if highest := slices.MaxFunc(slices.Collect(maps.Keys(r.versions)), spec.Version.Compare); highest.Minor > goal.Minor {
		r.refusal(KindRecord, r.goal.Spec.Name,
			"kubernetes.version %s would be a downgrade from %s, and Kubernetes cannot go back a minor version; set it to %[2]s or later", goal, highest)
	}
}
