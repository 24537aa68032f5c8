package release

import (
	"slices"

	"github.com/atoll-project/atoll/internal/spec"
)

// Both sources serve these versions.
const (
	etcdVersion    = "3.6.17"
	coreDNSVersion = "1.12.1"
)

// runtimeVersions are the versions that differ between sources. The pause
// image takes the version of catatonit, its program.
type runtimeVersions struct{ containerd, runc, cni, pause string }

func runtimeOf(source spec.Source) runtimeVersions {
	if source == spec.Packages {
		// Debian 12's, which stay the same throughout its life.
		return runtimeVersions{containerd: "1.6.20", runc: "1.1.5", cni: "1.1.1", pause: "0.1.7"}
	}
	return runtimeVersions{containerd: "2.2.4", runc: "1.3.6", cni: "1.9.1", pause: "0.2.1"}
}

// For lists what machines need to run Kubernetes v with programs from source.
func For(v spec.Version, source spec.Source) Release {
	at := func(version string, names ...string) []Artifact {
		artifacts := make([]Artifact, len(names))
		for i, name := range names {
			artifacts[i] = Artifact{Name: name, Version: version, Source: source}
		}
		return artifacts
	}
	kubernetes, runtime := v.String(), runtimeOf(source)
	return Release{
		Node: slices.Concat(
			at(kubernetes, "kubelet", "kube-proxy"),
			at(runtime.containerd, "containerd", "containerd-shim-runc-v2", "ctr"),
			at(runtime.runc, "runc"),
		),
		CNI: at(runtime.cni, "ptp", "host-local", "loopback", "portmap"),
		ControlPlane: slices.Concat(
			at(kubernetes, "kube-apiserver", "kube-controller-manager", "kube-scheduler"),
			at(etcdVersion, "etcd", "etcdutl"),
		),
		Kubectl: Artifact{Name: "kubectl", Version: kubernetes, Source: source},
		Pause:   ImageOf(Artifact{Name: "pause", Version: runtime.pause, Source: source}),
		CoreDNS: ImageOf(Artifact{Name: "coredns", Version: coreDNSVersion, Source: source}),
	}
}

// ImageOf names the image in a's archive. The top-level domain "invalid" never
// resolves, so no registry can supply another image under that name.
func ImageOf(a Artifact) Image {
	return Image{Artifact: a, Reference: "atoll.invalid/" + a.Name + ":" + a.Version}
}

// All lists every artifact of the release once.
func (r Release) All() []Artifact {
	return slices.Concat(r.Node, r.CNI, r.ControlPlane, []Artifact{r.Kubectl, r.Pause.Artifact, r.CoreDNS.Artifact})
}
