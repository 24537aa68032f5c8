package artifact

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/atoll-project/atoll/internal/release"
)

// ImageSpec describes a Linux container image of one layer.
type ImageSpec struct {
	// Reference is the image's name. A short one is completed as Docker would.
	Reference string
	// Arch is amd64 or arm64.
	Arch       string
	Entrypoint []string
	Cmd        []string
	// Env holds NAME=value entries.
	Env []string
	// User is a numeric UID or UID:GID; empty means root.
	User  string
	Files []ImageFile
}

// ImageFile is one entry of an image, owned by root. With neither Source nor
// Link, it holds Content, or is a directory if Mode says so.
type ImageFile struct {
	// Path is the place in the image. Missing parents are added.
	Path string
	// Source is a file on this host to copy.
	Source string
	// Link is the target of a symbolic link.
	Link    string
	Content []byte
	// Mode defaults to 0644 for Content and 0755 for the rest.
	Mode fs.FileMode
}

// WriteImage writes an OCI archive that containerd imports under the image's
// reference. The same spec and contents always give the same bytes.
func WriteImage(w io.Writer, image ImageSpec) error {
	if err := writeImage(w, image); err != nil {
		return fmt.Errorf("write the image %s: %w", image.Reference, err)
	}
	return nil
}

func writeImage(w io.Writer, image ImageSpec) error {
	name, err := normalizeName(image.Reference)
	if err != nil {
		return err
	}
	if _, err := elfMachine(image.Arch); err != nil {
		return err
	}
	files, err := layerEntries(image.Files)
	if err != nil {
		return err
	}
	// The layer is written twice, first only to measure it, so that it is never held in memory.
	hash, size := sha256.New(), new(byteCounter)
	if err := writeLayer(io.MultiWriter(hash, size), files); err != nil {
		return err
	}
	layer := oci.Descriptor{MediaType: oci.MediaTypeImageLayer, Digest: digest.NewDigest(digest.SHA256, hash), Size: int64(*size)}
	platform := oci.Platform{OS: "linux", Architecture: image.Arch}

	archive := &layoutWriter{tar: tar.NewWriter(w)}
	archive.addJSON(oci.ImageLayoutFile, oci.ImageLayout{Version: oci.ImageLayoutVersion})
	archive.add(blobName(layer), layer.Size, func(w io.Writer) error { return writeLayer(w, files) })
	config := archive.addBlob(oci.MediaTypeImageConfig, oci.Image{
		Platform: platform,
		Config:   oci.ImageConfig{User: image.User, Entrypoint: image.Entrypoint, Cmd: image.Cmd, Env: image.Env},
		RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{layer.Digest}},
	})
	versioned := specs.Versioned{SchemaVersion: 2}
	manifest := archive.addBlob(oci.MediaTypeImageManifest, oci.Manifest{
		Versioned: versioned, MediaType: oci.MediaTypeImageManifest, Config: config, Layers: []oci.Descriptor{layer},
	})
	manifest.Platform = &platform
	manifest.Annotations = map[string]string{containerdName: name, oci.AnnotationRefName: name}
	archive.addJSON(oci.ImageIndexFile, oci.Index{Versioned: versioned, MediaType: oci.MediaTypeImageIndex, Manifests: []oci.Descriptor{manifest}})
	return archive.close()
}

// systemImage wraps program in the image of a, if a is an image.
func systemImage(a release.Artifact, arch, program string) (ImageSpec, bool) {
	image := ImageSpec{Reference: release.ImageOf(a).Reference, Arch: arch, Files: []ImageFile{{Path: a.Name, Source: program}}}
	switch a.Name {
	case "pause":
		image.Entrypoint, image.User = []string{"/pause", "-P"}, "65535:65535"
	case "coredns":
		image.Entrypoint, image.User = []string{"/coredns"}, "65532:65532"
	default:
		return ImageSpec{}, false
	}
	return image, true
}

func writeImageFile(path string, image ImageSpec) error {
	return createFile(path, func(w io.Writer) error { return WriteImage(w, image) })
}

// layerEntries sorts files by relative path, with their parents added.
func layerEntries(files []ImageFile) ([]ImageFile, error) {
	var entries []ImageFile
	isDir := map[string]bool{}
	for _, f := range files {
		f.Path = strings.TrimPrefix(path.Clean("/"+f.Path), "/")
		if _, taken := isDir[f.Path]; taken || f.Path == "" {
			return nil, fmt.Errorf("/%s is there already: give each file a path of its own", f.Path)
		}
		isDir[f.Path] = f.Mode.IsDir()
		entries = append(entries, f)
	}
	for _, f := range slices.Clone(entries) {
		for parent := path.Dir(f.Path); parent != "."; parent = path.Dir(parent) {
			if dir, listed := isDir[parent]; !listed {
				isDir[parent] = true
				entries = append(entries, ImageFile{Path: parent, Mode: fs.ModeDir})
			} else if !dir {
				return nil, fmt.Errorf("/%s lies under /%s, which is no directory: move one of them", f.Path, parent)
			}
		}
	}
	slices.SortFunc(entries, func(a, b ImageFile) int { return strings.Compare(a.Path, b.Path) })
	return entries, nil
}

func writeLayer(w io.Writer, files []ImageFile) error {
	layer := tar.NewWriter(w)
	for _, f := range files {
		if err := writeLayerEntry(layer, f); err != nil {
			return err
		}
	}
	return layer.Close()
}

func writeLayerEntry(layer *tar.Writer, f ImageFile) error {
	header := &tar.Header{Name: f.Path, Typeflag: tar.TypeReg, Mode: 0o755, ModTime: time.Unix(0, 0)}
	var content io.Reader = strings.NewReader("")
	switch {
	case f.Mode.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, f.Path+"/"
	case f.Link != "":
		header.Typeflag, header.Linkname = tar.TypeSymlink, f.Link
	case f.Source != "":
		source, err := os.Open(f.Source)
		if err != nil {
			return err
		}
		defer source.Close()
		info, err := source.Stat()
		if err != nil {
			return err
		}
		header.Size, content = info.Size(), source
	default:
		header.Size, header.Mode, content = int64(len(f.Content)), 0o644, bytes.NewReader(f.Content)
	}
	if f.Mode.Perm() != 0 {
		header.Mode = int64(f.Mode.Perm())
	}
	if f.Mode&fs.ModeSticky != 0 {
		header.Mode |= 0o1000
	}
	if err := layer.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(layer, content)
	return err
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

// layoutWriter writes an OCI layout, and keeps its first error for close.
type layoutWriter struct {
	tar *tar.Writer
	err error
}

func blobName(d oci.Descriptor) string { return "blobs/sha256/" + d.Digest.Encoded() }

func (l *layoutWriter) add(name string, size int64, write func(io.Writer) error) {
	if l.err == nil {
		l.err = l.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0)})
	}
	if l.err == nil {
		l.err = write(l.tar)
	}
}

func (l *layoutWriter) addBytes(name string, data []byte) {
	l.add(name, int64(len(data)), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func (l *layoutWriter) marshal(document any) []byte {
	data, err := json.Marshal(document)
	l.err = errors.Join(l.err, err)
	return data
}

func (l *layoutWriter) addJSON(name string, document any) { l.addBytes(name, l.marshal(document)) }

func (l *layoutWriter) addBlob(mediaType string, document any) oci.Descriptor {
	data := l.marshal(document)
	d := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	l.addBytes(blobName(d), data)
	return d
}

func (l *layoutWriter) close() error {
	if l.err != nil {
		return l.err
	}
	return l.tar.Close()
}
