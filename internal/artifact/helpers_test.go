package artifact

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/spec"
)

func testRelease(source spec.Source) release.Release {
	return release.For(spec.Version{Major: 1, Minor: 34, Patch: 3}, source)
}

func upstreamKubelet() release.Artifact {
	return release.Artifact{Name: "kubelet", Version: "1.34.3", Source: spec.Upstream}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q: %v", part, err)
		}
	}
}

// unavailable skips a test that this host cannot run, except in CI.
func unavailable(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

func sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func read(path string) string { return string(must(os.ReadFile(path))) }

func tempFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// tree maps the names in a tar file to contents; "-> target" stands for a symbolic link.
type tree map[string]string

func (files tree) tar() string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header, content := &tar.Header{Name: name, Mode: 0o755}, files[name]
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			header.Typeflag, header.Linkname, content = tar.TypeSymlink, target, ""
		}
		header.Size = int64(len(content))
		must(0, w.WriteHeader(header))
		must(io.WriteString(w, content))
	}
	must(0, w.Close())
	return out.String()
}

func untar(archive string) tree {
	files := tree{}
	for r := tar.NewReader(strings.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		files[must(header, err).Name] = string(must(io.ReadAll(r)))
		if header.Linkname != "" {
			files[header.Name] = "-> " + header.Linkname
		}
	}
}

func gzipped(content string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(io.WriteString(w, content))
	must(0, w.Close())
	return out.String()
}

// layerOf returns the files in an archive that WriteImage wrote.
func layerOf(archive string) tree {
	for _, content := range untar(archive) {
		if !strings.HasPrefix(content, "{") {
			return untar(content)
		}
	}
	return nil
}

func wantNoLitter(t *testing.T, dir string) {
	t.Helper()
	if left := must(filepath.Glob(filepath.Join(dir, "downloads", "work", "*"))); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
