package artifact

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/spec"
)

// bundle is one download or build, which may yield several artifacts.
type bundle struct {
	name, version, arch string
	source              spec.Source
	members             []member
	// obtain leaves every member's program in the directory work.
	obtain func(ctx context.Context, work string, report *reporter) error
}

type member struct {
	artifact release.Artifact
	// path is where obtain leaves the program, relative to the work directory.
	path string
}

func (b bundle) key() string {
	return artifactKey(release.Artifact{Name: b.name, Version: b.version, Source: b.source}, b.arch)
}

func (b bundle) member(name string) (member, bool) {
	i := slices.IndexFunc(b.members, func(m member) bool { return m.artifact.Name == name })
	if i < 0 {
		return member{}, false
	}
	return b.members[i], true
}

// plainVersion keeps a version safe to use in paths, URLs and package names.
var plainVersion = regexp.MustCompile(`^\d+\.\d+\.\d+$`)

// bundleOf says how to obtain a. It does no I/O.
func (s *Store) bundleOf(a release.Artifact, arch string) (bundle, error) {
	if _, err := elfMachine(arch); err != nil {
		return bundle{}, err
	}
	if !plainVersion.MatchString(a.Version) {
		return bundle{}, fmt.Errorf("%s has the version %q: use the form 1.2.3", a.Name, a.Version)
	}
	var candidates []bundle
	switch a.Source {
	case spec.Upstream:
		candidates = s.upstreamBundles(a.Version, arch)
	case spec.Packages:
		candidates = packageBundles(a.Version, arch)
	default:
		return bundle{}, fmt.Errorf("%s has the unknown source %q: set downloads.source to upstream or packages", a.Name, a.Source)
	}
	for _, b := range candidates {
		m, ok := b.member(a.Name)
		if !ok {
			continue
		}
		if m.artifact != a {
			return bundle{}, fmt.Errorf("the source %s serves %s %s, not %s: %s", a.Source, a.Name, m.artifact.Version, a.Version, useUpstream)
		}
		return b, nil
	}
	return bundle{}, fmt.Errorf("this Atoll knows no program named %q: use the Atoll that last applied the cluster, or a newer one", a.Name)
}

// membersIn lists programs of one version that lie in dir under their own names.
func membersIn(dir, version string, source spec.Source, names ...string) []member {
	members := make([]member, len(names))
	for i, name := range names {
		members[i] = member{release.Artifact{Name: name, Version: version, Source: source}, dir + name}
	}
	return members
}

func kubernetesPrograms() []string {
	return []string{"kubelet", "kube-proxy", "kubectl", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
}
