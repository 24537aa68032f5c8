// Package nodedoc defines what Atoll sends to a machine's agent: the node
// document and the mesh roster. Both are plain data.
package nodedoc

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io/fs"
	"strings"
)

// Format is the version of the document, the roster and the mesh settings.
const Format = 1

// Document is the whole desired state of one machine.
type Document struct {
	Format    int    `json:"format"`
	ClusterID string `json:"clusterID"`
	Machine   string `json:"machine"`
	// Kubernetes is the version that the programs are of.
	Kubernetes string `json:"kubernetes"`
	// Ports must be free before the machine is first set up.
	Ports    []int    `json:"ports,omitempty"`
	Packages []string `json:"packages,omitempty"`
	Modules  []string `json:"modules,omitempty"`
	Sysctls  []Sysctl `json:"sysctls,omitempty"`
	Files    []File   `json:"files,omitempty"`
	// Units start in this order.
	Units  []Unit  `json:"units,omitempty"`
	Images []Image `json:"images,omitempty"`
}

// Sysctl is one kernel setting.
type Sysctl struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// File is a file whose content is either Text or supplied by the sender.
type File struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	Text string      `json:"text,omitempty"`
	// Origin describes supplied content, such as a program's version or a
	// certificate's subject. Documents are compared by it, so a plan needs neither
	// downloads nor keys.
	Origin string `json:"origin,omitempty"`
	// Secret or Blob is the supplied content. With neither, the agent keeps what
	// it has for the same path and origin.
	Secret []byte `json:"secret,omitempty"`
	Blob   string `json:"blob,omitempty"`
	// Check is a command that, with the path of a copy appended, fails if the content is bad.
	Check []string `json:"check,omitempty"`
}

// Unit is a systemd service that is enabled and running.
type Unit struct {
	// Name has no .service suffix.
	Name string `json:"name"`
	Text string `json:"text"`
	// Inputs are the files whose change restarts the unit.
	Inputs []string `json:"inputs,omitempty"`
	// Reloads are the files whose change only reloads it.
	Reloads []string `json:"reloads,omitempty"`
	// Blocking keeps later units from starting until this one is active.
	Blocking bool `json:"blocking,omitempty"`
	// Health is a URL on loopback that answers 200 while the unit does its job.
	Health string `json:"health,omitempty"`
	// Probe is a command whose output must stay as it was right after the unit
	// started. It guards state that lives in the kernel, such as the firewall.
	Probe []string `json:"probe,omitempty"`
}

// Image is a container image archive that containerd must hold.
type Image struct {
	Origin     string   `json:"origin"`
	References []string `json:"references"`
	Blob       string   `json:"blob,omitempty"`
}

// Manifest maps each item of a document, as in "unit kubelet", to a digest that
// leaves supplied content out. A unit's digest covers its inputs.
func (d *Document) Manifest() map[string]string {
	items := make(map[string]string, len(d.Files)+len(d.Units)+len(d.Sysctls)+len(d.Packages)+len(d.Images)+len(d.Modules))
	for _, name := range d.Packages {
		items["package "+name] = "installed"
	}
	for _, name := range d.Modules {
		items["module "+name] = "loaded"
	}
	for _, s := range d.Sysctls {
		items["sysctl "+s.Name] = s.Value
	}
	for _, f := range d.Files {
		items[FileItem(f.Path)] = Digest(f.Mode.String(), f.Text, f.Origin)
	}
	for _, u := range d.Units {
		parts := append([]string{u.Text, u.Health}, u.Probe...)
		for _, path := range u.Inputs {
			parts = append(parts, items[FileItem(path)])
		}
		items[UnitItem(u.Name)] = Digest(parts...)
	}
	for _, image := range d.Images {
		items[ImageItem(image)] = Digest(image.Origin)
	}
	return items
}

const unitPrefix = "unit "

// FileItem is a file's key in a manifest.
func FileItem(path string) string { return "file " + path }

// ImageItem is an image's key in a manifest.
func ImageItem(image Image) string { return "image " + strings.Join(image.References, " ") }

// UnitItem is a unit's key in a manifest.
func UnitItem(name string) string { return unitPrefix + name }

// UnitOf returns the unit that a manifest key stands for, if it is one.
func UnitOf(item string) (string, bool) { return strings.CutPrefix(item, unitPrefix) }

// Digest is a short fingerprint of a list of strings.
func Digest(parts ...string) string {
	data := make([]byte, 0, 4096)
	for _, part := range parts {
		data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// CheckFormat refuses data that another version of Atoll wrote.
func CheckFormat(what string, format int) error {
	if format != Format {
		return fmt.Errorf("%s has format %d and this agent reads format %d; run apply with the newest Atoll", what, format, Format)
	}
	return nil
}
