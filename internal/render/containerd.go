package render

import (
	"fmt"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/release"
)

const cniDir = "/opt/cni/bin"

// Version 2 of the format is the one that containerd 1.6, 1.7 and 2 all read.
const containerdConfig = `version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
restrict_oom_score_adj = %t
disable_apparmor = %t
enable_unprivileged_ports = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = %q
conf_dir = "/etc/cni/net.d"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
`

// ptp routes every pod's traffic through the host, so Services need no bridge filtering.
const cniConfig = `{
  "cniVersion": "1.0.0",
  "name": "atoll",
  "plugins": [
    {
      "type": "ptp",
      "mtu": %d,
      "ipam": {
        "type": "host-local",
        "dataDir": "/run/cni/atoll",
        "ranges": [[{"subnet": "%s"}]],
        "routes": [{"dst": "0.0.0.0/0"}]
      }
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`

func (b *builder) containerd() {
	doc, host, r := &b.Document, b.m.Host, b.release
	// portmap needs iptables, runc needs libseccomp, and pulls need the public CAs.
	doc.Packages = append(doc.Packages, "iptables", "libseccomp2", "ca-certificates")
	if host.AppArmor {
		doc.Packages = append(doc.Packages, "apparmor")
	}
	if !host.SharedKernel {
		doc.Modules = append(doc.Modules, "overlay")
	}
	for _, plugin := range r.CNI {
		b.install(cniDir, plugin)
	}
	b.text("/etc/cni/net.d/10-atoll.conflist", fmt.Sprintf(cniConfig, b.c.MTU, b.c.Network.PodRange(b.m.Entry.Slot)))
	for _, name := range []string{"containerd-shim-runc-v2", "runc", "ctr"} {
		b.program(name)
	}
	config := b.text("/etc/containerd/config.toml",
		fmt.Sprintf(containerdConfig, r.Pause.Reference, host.RestrictedOOMScore, !host.AppArmor, cniDir))
	b.service(service{
		name:        nodedoc.ContainerdUnit,
		description: "containerd",
		command:     []string{b.program("containerd"), "--config=" + config},
		// KillMode leaves containers running when containerd restarts.
		settings: []string{"Type=notify", "Delegate=yes", "KillMode=process", "OOMScoreAdjust=-999", "TasksMax=infinity", "LimitNOFILE=1048576"},
	})

	for _, image := range []release.Image{r.Pause, r.CoreDNS} {
		b.image(artifactOrigin(image.Artifact), []string{image.Reference}, Download(image.Artifact))
	}
	for _, image := range b.c.Images {
		b.image("archive "+image.SHA256, image.References, LoadedImage{SHA256: image.SHA256})
	}
}

func (b *builder) image(origin string, references []string, supply Supply) {
	b.Supplies[origin] = supply
	b.Document.Images = append(b.Document.Images, nodedoc.Image{Origin: origin, References: references})
}
