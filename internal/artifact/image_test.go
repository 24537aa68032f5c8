package artifact

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
)

func written(image ImageSpec) string {
	var out strings.Builder
	must(0, WriteImage(&out, image))
	return out.String()
}

func TestWriteImageIsReproducible(t *testing.T) {
	source := tempFile(t, "program")
	image := ImageSpec{Reference: "app:1", Arch: "amd64", Files: []ImageFile{
		{Path: "/bin/busybox", Source: source}, {Path: "bin/sh", Link: "busybox"}, {Path: "/srv/www/index.html", Content: []byte("hello")},
	}}
	first := written(image)
	want := tree{"bin/": "", "bin/busybox": "program", "bin/sh": "-> busybox", "srv/": "", "srv/www/": "", "srv/www/index.html": "hello"}
	if diff := cmp.Diff(want, layerOf(first)); diff != "" {
		t.Error(diff)
	}
	slices.Reverse(image.Files)
	check(t, os.Chtimes(source, time.Time{}, time.Unix(1, 0)))
	check(t, os.Chmod(source, 0o600))
	if written(image) != first {
		t.Error("the order, times or modes of the sources changed the archive")
	}
}

func TestWriteImageRefusesABadSpec(t *testing.T) {
	for want, image := range map[string]ImageSpec{
		"not an image name": {Reference: "My App", Arch: "amd64"},
		"amd64 or arm64":    {Reference: "app"},
		"there already":     {Reference: "app", Arch: "amd64", Files: []ImageFile{{Path: "a"}, {Path: "/a"}}},
		"no directory":      {Reference: "app", Arch: "amd64", Files: []ImageFile{{Path: "a"}, {Path: "a/b"}}},
	} {
		wantError(t, WriteImage(io.Discard, image), want)
	}
}

// sample holds the parts of one image, which the formats arrange differently.
type sample struct{ layer, config, manifest string }

func newSample(arch string) sample {
	s := sample{layer: tree{"hello": "world"}.tar()}
	s.config = fmt.Sprintf(`{"os":"linux","architecture":%q,"rootfs":{"type":"layers","diff_ids":["sha256:%s","sha256:%[2]s"]}}`, arch, sum(s.layer))
	s.manifest = fmt.Sprintf(`{"schemaVersion":2,"config":%s,"layers":[%s,%[2]s]}`,
		describe("config.v1+json", s.config, ""), describe("layer.v1.tar", s.layer, ""))
	return s
}

func describe(kind, content, more string) string {
	return fmt.Sprintf(`{"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%d%s}`, kind, sum(content), len(content), more)
}

func indexOf(descriptors ...string) string {
	return `{"schemaVersion":2,"manifests":[` + strings.Join(descriptors, ",") + `]}`
}

func (s sample) annotated(key, value string) string {
	return describe("manifest.v1+json", s.manifest, fmt.Sprintf(`,"annotations":{%q:%q}`, key, value))
}

func (s sample) layout(descriptors ...string) tree {
	files := tree{"./oci-layout": `{"imageLayoutVersion":"1.0.0"}`, "./index.json": indexOf(descriptors...)}
	return files.withBlobs(s.layer, s.config, s.manifest)
}

func (s sample) docker(tags string) tree {
	return tree{
		"manifest.json": `[{"Config":"config.json","RepoTags":` + tags + `,"Layers":["a/layer.tar","b/layer.tar"]}]`,
		"config.json":   s.config, "a/layer.tar": s.layer, "b/layer.tar": "-> ../a/layer.tar",
	}
}

func (files tree) withBlobs(blobs ...string) tree {
	for _, blob := range blobs {
		files["blobs/sha256/"+sum(blob)] = blob
	}
	return files
}

func (files tree) with(more tree) tree {
	maps.Copy(files, more)
	return files
}

func (files tree) without(name string) tree {
	delete(files, name)
	return files
}

const refName = "org.opencontainers.image.ref.name"

type goodArchive struct {
	content string
	names   []string
}

func goodArchives(arch string) map[string]goodArchive {
	s := newSample(arch)
	platforms := indexOf(
		describe("manifest.v1+json", "not pulled", `,"platform":{"os":"linux","architecture":"s390x"}`),
		describe("manifest.v1+json", s.manifest, fmt.Sprintf(`,"platform":{"os":"linux","architecture":%q}`, arch)))
	return map[string]goodArchive{
		"docker": {s.docker(`["app:1","team/app:2","localhost:5000/app:3"]`).tar(),
			[]string{"docker.io/library/app:1", "docker.io/team/app:2", "localhost:5000/app:3"}},
		"gzip":                    {gzipped(s.docker(`["index.docker.io/app"]`).tar()), []string{"docker.io/library/app:latest"}},
		"zstd":                    {string(must(zstd.NewWriter(nil)).EncodeAll([]byte(s.docker(`["app:z"]`).tar()), nil)), []string{"docker.io/library/app:z"}},
		"containerd's name":       {s.layout(s.annotated(containerdName, "example.com/app:1")).tar(), []string{"example.com/app:1"}},
		"containerd's name short": {s.layout(s.annotated(containerdName, "app")).tar(), []string{"docker.io/library/app:latest"}},
		"standard name":           {s.layout(s.annotated(refName, "example.com/app:1")).tar(), []string{"example.com/app:1"}},
		"short name and bare tag": {s.layout(s.annotated(refName, "app:1"), s.annotated(refName, "v1")).tar(), []string{"docker.io/library/app:1"}},
		"name and no name":        {s.layout(s.annotated(refName, "app:1"), s.annotated("other", "x")).tar(), []string{"docker.io/library/app:1"}},
		"named only for Docker":   {s.layout(s.annotated(refName, "1")).with(s.docker(`["app:1"]`)).tar(), []string{"docker.io/library/app:1"}},
		"one platform of two": {s.layout(describe("index.v1+json", platforms, `,"annotations":{"io.containerd.image.name":"example.com/multi:1"}`)).withBlobs(platforms).tar(),
			[]string{"example.com/multi:1"}},
		"written here": {written(ImageSpec{Reference: "demo", Arch: arch, Files: []ImageFile{{Path: "a"}}}), []string{"docker.io/library/demo:latest"}},
	}
}

func TestAddImageNamesAndKeepsAnArchive(t *testing.T) {
	dir := t.TempDir()
	for name, c := range goodArchives("arm64") {
		t.Run(name, func(t *testing.T) {
			image, err := Open(dir, "").AddImage(t.Context(), tempFile(t, c.content))
			check(t, err)
			file, _ := Open(dir, "").Blob(sum(read(image.Path)))
			if diff := cmp.Diff(UserImage{File: file, References: c.names, Architectures: []string{"arm64"}}, image); diff != "" {
				t.Error(diff)
			}
			if again := must(Open(dir, "").AddImage(t.Context(), image.Path)); again.File != image.File {
				t.Error("adding the cached archive changed it")
			}
		})
	}
	wantNoLitter(t, dir)
	for _, digest := range []string{sum("never added"), "../index/x", ""} {
		if _, ok := Open(dir, "").Blob(digest); ok {
			t.Errorf("found %q", digest)
		}
	}
}

func TestAddImageRefusesABadArchive(t *testing.T) {
	s, other, dir := newSample("amd64"), newSample("arm64"), t.TempDir()
	named, layer := s.annotated(refName, "app:1"), "blobs/sha256/"+sum(s.layer)
	whole := s.docker(`["app:1"]`).tar()
	for _, c := range []struct{ content, want string }{
		{"", "neither an OCI nor a Docker"},
		{tree{"etc/passwd": "root"}.tar(), "neither an OCI nor a Docker"},
		{"plain text", "not a whole tar file"},
		{whole[:1000], "cut short"},
		{gzipped(whole)[:100], "cannot be read to its end"},
		{s.docker(`null`).tar(), "save it by name"},
		{s.docker(`["App:1"]`).tar(), "not an image name"},
		{s.docker(`[`).tar(), "manifest.json is not valid"},
		{s.docker(`["app:1"]`).without("a/layer.tar").tar(), "lacks a/layer.tar"},
		{s.docker(`["app:1"]`).with(tree{"a/layer.tar": tree{"x": "y"}.tar()}).tar(), "is changed"},
		{s.layout(s.annotated(refName, "latest")).tar(), "save it by name"},
		{s.layout(named).without(layer).tar(), "missing or changed"},
		{s.layout(named).with(tree{layer: strings.ToUpper(s.layer)}).tar(), "missing or changed"},
		{s.layout(named, other.annotated(refName, "app:1")).withBlobs(other.config, other.manifest).tar(), "two of its images"},
	} {
		path := tempFile(t, c.content)
		_, err := Open(dir, "").AddImage(t.Context(), path)
		wantError(t, err, path, c.want)
	}
	if _, err := os.Stat(dir + "/downloads/blobs"); err == nil {
		t.Error("a bad archive reached the cache")
	}
	wantNoLitter(t, dir)
}
