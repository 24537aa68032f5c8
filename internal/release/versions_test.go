package release

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll-project/atoll/internal/spec"
)

func TestAllListsEachArtifactOnceFromItsSource(t *testing.T) {
	for _, source := range []spec.Source{spec.Upstream, spec.Packages} {
		seen := map[string]bool{}
		for _, a := range For(spec.Version{Major: 1, Minor: 34, Patch: 3}, source).All() {
			if seen[a.Name] || a.Source != source || a.Version == "" {
				t.Errorf("%s: %+v is repeated or incomplete", source, a)
			}
			seen[a.Name] = true
		}
		if len(seen) != 18 {
			t.Errorf("%s has %d artifacts, want 18", source, len(seen))
		}
	}
}

func TestAnUpgradeChangesOnlyKubernetes(t *testing.T) {
	before := For(spec.Version{Major: 1, Minor: 32, Patch: 3}, spec.Upstream).All()
	var changed []string
	for i, a := range For(spec.Version{Major: 1, Minor: 34, Patch: 3}, spec.Upstream).All() {
		if a != before[i] {
			changed = append(changed, a.Name)
		}
	}
	want := []string{"kubelet", "kube-proxy", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"}
	if diff := cmp.Diff(want, changed); diff != "" {
		t.Error(diff)
	}
}
