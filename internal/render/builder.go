package render

import (
	"encoding/json"
	"io/fs"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/pki"
	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/spec"
)

const (
	binDir        = "/usr/local/bin"
	kubernetesDir = "/etc/kubernetes"
	pkiDir        = kubernetesDir + "/pki"
)

// builder collects one document. Its methods that add a file return the file's
// path, so that a unit can list what it reads.
type builder struct {
	c       *Cluster
	m       Machine
	release release.Release
	Node
}

func (b *builder) controlPlane() bool { return b.m.Entry.Role == string(spec.ControlPlane) }

func (b *builder) meshAddress() netip.Addr { return b.c.Network.MeshAddress(b.m.Entry.Slot) }

func (b *builder) add(file nodedoc.File) string {
	for i := range b.Document.Files {
		if b.Document.Files[i].Path == file.Path {
			return file.Path
		}
	}
	b.Document.Files = append(b.Document.Files, file)
	return file.Path
}

func (b *builder) text(path, text string) string {
	return b.add(nodedoc.File{Path: path, Mode: 0o600, Text: text})
}

func (b *builder) supplied(path string, mode fs.FileMode, origin string, supply Supply) string {
	b.Supplies[origin] = supply
	return b.add(nodedoc.File{Path: path, Mode: mode, Origin: origin})
}

func artifactOrigin(a release.Artifact) string {
	return a.Name + " " + a.Version + " from " + string(a.Source)
}

func (b *builder) install(dir string, a release.Artifact) string {
	return b.supplied(dir+"/"+a.Name, 0o755, artifactOrigin(a), Download(a))
}

// program installs the release's program of that name.
func (b *builder) program(name string) string {
	for _, list := range [][]release.Artifact{b.release.Node, b.release.ControlPlane} {
		for _, a := range list {
			if a.Name == name {
				return b.install(binDir, a)
			}
		}
	}
	return binDir + "/" + name
}

func (b *builder) keyed(path string, mode fs.FileMode, what string, supply Supply) string {
	return b.supplied(path, mode, what+", key epoch "+strconv.Itoa(b.c.Identity.KeyEpoch), supply)
}

func (b *builder) authority(ca Authority) string {
	file := pkiDir + "/" + string(ca) + "-ca.crt"
	if ca == KubernetesCA {
		file = nodedoc.CAPath
	}
	return b.keyed(file, 0o644, string(ca)+" CA", ca)
}

func (b *builder) key(name string, key Key) string {
	return b.keyed(pkiDir+"/"+name, 0o600, string(key), key)
}

func (b *builder) certificate(name string, ca Authority, p pki.Profile) string {
	subject := slices.Concat([]string{p.CommonName}, p.Groups, p.DNSNames)
	for _, address := range p.Addresses {
		subject = append(subject, address.String())
	}
	what := string(ca) + " certificate " + name + " for " + strings.Join(subject, " ")
	return b.keyed(pkiDir+"/"+name+".pem", 0o600, what, Certificate{Authority: ca, Profile: p, Lifetime: b.c.Kubernetes.CertificateLifetime.Duration})
}

// toJSON renders settings. JSON is YAML too, and keeps every string a string.
func toJSON[T any](settings T) string {
	// The settings are structs of strings, numbers and addresses, which always marshal.
	data, _ := json.MarshalIndent(settings, "", "  ")
	return string(data) + "\n"
}

func loopback() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func httpsURL(address netip.Addr, port uint16) string {
	return "https://" + netip.AddrPortFrom(address, port).String()
}
