package artifact

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	// containerdName is the annotation that containerd takes as an image's name, letter for letter.
	containerdName = "io.containerd.image.name"

	dockerManifestFile      = "manifest.json"
	mediaTypeDockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
	mediaTypeDockerList     = "application/vnd.docker.distribution.manifest.list.v2+json"
	deepestIndex            = 4
)

var errNoName = errors.New("no image in it has a name, so no pod could use it: save it by name, not by ID, as with " +
	"`docker save -o FILE.tar NAME:TAG` or `skopeo copy SOURCE oci-archive:FILE.tar:NAME:TAG`")

// normalizeName completes a name as the kubelet's runtime does with a pod's image.
func normalizeName(name string) (string, error) {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return "", fmt.Errorf("%q is not an image name (%w): use one such as example.com/app:1.0", name, err)
	}
	return named.String(), nil
}

// inspection is what an import of an archive gives, once edits are made to it.
type inspection struct {
	names, architectures []string
	edits                map[string][]byte
	images               map[string]digest.Digest
}

func (i *inspection) add(name string, image digest.Digest, architectures []string) error {
	if i.images == nil {
		i.images, i.architectures = map[string]digest.Digest{}, slices.Compact(slices.Sorted(slices.Values(architectures)))
	}
	if other, ok := i.images[name]; ok && other != image {
		return fmt.Errorf("two of its images are named %s, and a node would keep only one: save one, or a multi-platform index of both", name)
	}
	i.images[name] = image
	i.names = slices.Sorted(maps.Keys(i.images))
	i.architectures = slices.DeleteFunc(i.architectures, func(arch string) bool { return !slices.Contains(architectures, arch) })
	return nil
}

// inspect reads the archive as containerd does: as an OCI layout if it is one.
func (a *imageArchive) inspect() (inspection, error) {
	switch {
	case a.has(oci.ImageLayoutFile):
		found, err := a.inspectLayout()
		if errors.Is(err, errNoName) && a.has(dockerManifestFile) {
			// Without the layout's marker, containerd turns to Docker's list and its names.
			found, err = a.inspectDocker()
			found.edits = map[string][]byte{oci.ImageLayoutFile: nil}
		}
		return found, err
	case a.has(dockerManifestFile):
		return a.inspectDocker()
	}
	return inspection{}, damaged("it is neither an OCI nor a Docker image archive, having no %s and no %s", oci.ImageLayoutFile, dockerManifestFile)
}

func (a *imageArchive) inspectLayout() (inspection, error) {
	var found inspection
	layout, err := decodeNamed[oci.ImageLayout](a, oci.ImageLayoutFile)
	if err != nil {
		return found, err
	}
	if layout.Version != oci.ImageLayoutVersion {
		return found, damaged("its OCI layout has version %q, not %s", layout.Version, oci.ImageLayoutVersion)
	}
	index, err := decodeNamed[oci.Index](a, oci.ImageIndexFile)
	if err != nil {
		return found, err
	}
	renamed := false
	checked := map[digest.Digest][]string{}
	for _, d := range index.Manifests {
		architectures, err := a.checkTree(d, 0, checked)
		if err != nil {
			return found, err
		}
		given := d.Annotations[containerdName]
		// Often the standard annotation holds a bare tag, which names nothing.
		if standard := d.Annotations[oci.AnnotationRefName]; given == "" && strings.ContainsAny(standard, "/:@") {
			given = standard
		}
		if given == "" {
			continue
		}
		name, err := normalizeName(given)
		if err != nil {
			return found, err
		}
		if len(architectures) == 0 {
			return found, damaged("it holds no Linux image for %s", name)
		}
		if err := found.add(name, d.Digest, architectures); err != nil {
			return found, err
		}
		renamed = renamed || d.Annotations[containerdName] != name
		d.Annotations[containerdName] = name
	}
	if len(found.names) == 0 {
		return found, errNoName
	}
	// containerd would invent a dated name for an image that has only a tag.
	listed := len(index.Manifests)
	index.Manifests = slices.DeleteFunc(index.Manifests, func(d oci.Descriptor) bool {
		return d.Annotations[containerdName] == "" && d.Annotations[oci.AnnotationRefName] != ""
	})
	if renamed || len(index.Manifests) != listed {
		data, err := json.Marshal(index)
		found.edits = map[string][]byte{oci.ImageIndexFile: data}
		return found, err
	}
	return found, nil
}

func (a *imageArchive) described(d oci.Descriptor) (archiveEntry, error) {
	entry, ok := a.byDigest[d.Digest]
	if !ok || entry.size != d.Size {
		return entry, damaged("its part %s is missing or changed", d.Digest)
	}
	return entry, nil
}

// checkTree checks that all below d is present, and returns the architectures of its Linux images.
func (a *imageArchive) checkTree(d oci.Descriptor, depth int, checked map[digest.Digest][]string) ([]string, error) {
	entry, err := a.described(d)
	if architectures, ok := checked[d.Digest]; ok || err != nil {
		return architectures, err
	}
	var architectures []string
	switch d.MediaType {
	case oci.MediaTypeImageManifest, mediaTypeDockerManifest:
		architectures, err = a.checkManifest(entry)
	case oci.MediaTypeImageIndex, mediaTypeDockerList:
		architectures, err = a.checkIndex(entry, depth, checked)
	}
	checked[d.Digest] = architectures
	return architectures, err
}

func (a *imageArchive) checkIndex(entry archiveEntry, depth int, checked map[digest.Digest][]string) ([]string, error) {
	if depth == deepestIndex {
		return nil, damaged("its indexes are nested too deeply")
	}
	index, err := decodeEntry[oci.Index](a, entry)
	if err != nil {
		return nil, err
	}
	// Docker saves a whole index, but only the platforms that it has pulled.
	var architectures []string
	var incomplete error
	for _, child := range index.Manifests {
		more, err := a.checkTree(child, depth+1, checked)
		architectures, incomplete = append(architectures, more...), cmp.Or(incomplete, err)
	}
	if len(architectures) == 0 {
		return nil, incomplete
	}
	slices.Sort(architectures)
	return slices.Compact(architectures), nil
}

func (a *imageArchive) checkManifest(entry archiveEntry) ([]string, error) {
	manifest, err := decodeEntry[oci.Manifest](a, entry)
	if err != nil {
		return nil, err
	}
	for _, layer := range manifest.Layers {
		if _, err := a.described(layer); err != nil {
			return nil, err
		}
	}
	configEntry, err := a.described(manifest.Config)
	if err != nil {
		return nil, err
	}
	config, err := decodeEntry[imageConfig](a, configEntry)
	if err != nil || config.OS != "linux" {
		return nil, err
	}
	return []string{config.Architecture}, nil
}

type imageConfig struct {
	oci.Platform
	RootFS oci.RootFS `json:"rootfs"`
}

// dockerImage is an entry of manifest.json.
type dockerImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func (a *imageArchive) inspectDocker() (inspection, error) {
	var found inspection
	images, err := decodeNamed[[]dockerImage](a, dockerManifestFile)
	if err != nil {
		return found, err
	}
	for _, image := range images {
		entry, err := a.named(image.Config)
		if err != nil {
			return found, err
		}
		config, err := decodeEntry[imageConfig](a, entry)
		if err != nil {
			return found, err
		}
		if err := a.checkDockerLayers(image.Layers, config.RootFS.DiffIDs); err != nil {
			return found, err
		}
		for _, tag := range image.RepoTags {
			name, err := normalizeName(tag)
			if err != nil {
				return found, err
			}
			if config.OS != "linux" {
				return found, damaged("it holds no Linux image for %s", name)
			}
			if err := found.add(name, entry.digest, []string{config.Architecture}); err != nil {
				return found, err
			}
		}
	}
	if len(found.names) == 0 {
		return found, errNoName
	}
	return found, nil
}

func (a *imageArchive) checkDockerLayers(layers []string, diffIDs []digest.Digest) error {
	if len(layers) != len(diffIDs) {
		return damaged("it has %d layers for an image of %d", len(layers), len(diffIDs))
	}
	for i, name := range layers {
		layer, err := a.named(name)
		if err != nil {
			return err
		}
		// Docker's format has no digest for a compressed layer.
		if layer.isTar && layer.digest != diffIDs[i] {
			return damaged("its layer %s is changed", name)
		}
	}
	return nil
}
