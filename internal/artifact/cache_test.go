package artifact

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/spec"
)

const kubeletIndex = "/downloads/index/upstream-kubelet-1.34.3-amd64.json"

func TestADamagedFileIsFetchedAgain(t *testing.T) {
	files := publishedFiles()
	for name, c := range map[string]struct {
		change    func(dir string, f File) error
		downloads int
	}{
		"truncated": {func(_ string, f File) error { return os.Truncate(f.Path, 10) }, 2},
		"removed":   {func(_ string, f File) error { return os.Remove(f.Path) }, 2},
		"changed":   {func(_ string, f File) error { return os.WriteFile(f.Path, make([]byte, f.Size), 0) }, 2},
		"bad index": {func(dir string, _ File) error { return os.Truncate(dir+kubeletIndex, 20) }, 2},
		"touched":   {func(_ string, f File) error { return os.Chtimes(f.Path, time.Now(), time.Now()) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			dir, m := t.TempDir(), startMirror(t, files, nil)
			check(t, c.change(dir, wantKubelet(t, Open(dir, m.url))))
			wantKubelet(t, Open(dir, m.url))
			if n := len(m.requests(kubeletPath)); n != c.downloads {
				t.Errorf("%d downloads, want %d", n, c.downloads)
			}
		})
	}
}

func TestAWarmGetNeitherWritesNorHashes(t *testing.T) {
	dir := t.TempDir()
	file := wantKubelet(t, Open(dir, startMirror(t, publishedFiles(), nil).url))
	// Files in place of these directories stop even root from locking or working.
	for _, name := range []string{"locks", "work"} {
		path := filepath.Join(dir, "downloads", name)
		check(t, os.RemoveAll(path))
		check(t, os.WriteFile(path, nil, 0o444))
	}
	check(t, os.WriteFile(file.Path, make([]byte, file.Size), 0))
	check(t, seal(file.Path))
	if got, err := getKubelet(t, Open(dir, "not a URL")); err != nil || got != file {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestANewerIndexIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := Open(dir, startMirror(t, publishedFiles(), nil).url)
	wantKubelet(t, s)
	check(t, os.WriteFile(dir+kubeletIndex, []byte(`{"format": 2, "size": "large"}`), 0))
	_, err := getKubelet(t, s)
	wantError(t, err, "newer Atoll")
}

func TestOnlyAbandonedPartsAreSwept(t *testing.T) {
	dir := t.TempDir()
	s := Open(dir, startMirror(t, publishedFiles(), nil).url)
	held := must(s.cache.claim(t.Context(), "held", nil))
	defer held.release()
	work, longAgo := filepath.Dir(held.dir), time.Now().Add(-2*abandonedAfter)
	for _, name := range []string{"held", "old", "recent"} {
		check(t, copyToFile(t.Context(), filepath.Join(work, name, partialPrefix+"x"), strings.NewReader("part")))
		if name != "recent" {
			check(t, os.Chtimes(filepath.Join(work, name), longAgo, longAgo))
		}
	}
	wantKubelet(t, s)
	if left := must(os.ReadDir(work)); len(left) != 2 || left[0].Name() != "held" || left[1].Name() != "recent" {
		t.Errorf("left %v", left)
	}
}

func TestWhatNoSourceServesIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		artifact   release.Artifact
		arch, want string
	}{
		{upstreamKubelet(), "riscv64", "use amd64 or arm64"},
		{release.Artifact{Name: "kubelet", Version: "../1.2.3", Source: spec.Upstream}, "amd64", "use the form 1.2.3"},
		{release.Artifact{Name: "kubelet", Version: "1.34.3"}, "amd64", "unknown source"},
		{release.Artifact{Name: "kubeadm", Version: "1.34.3", Source: spec.Upstream}, "amd64", "no program named"},
		{release.Artifact{Name: "etcd", Version: "3.5.0", Source: spec.Packages}, "amd64", "not 3.5.0: set downloads.source to upstream"},
	} {
		_, err := Open(dir, "not a URL").Get(t.Context(), c.artifact, c.arch, nil)
		wantError(t, err, c.want)
	}
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("wrote %v", left)
	}
}

func BenchmarkWarmGet(b *testing.B) {
	s := Open(b.TempDir(), startMirror(b, publishedFiles(), nil).url)
	must(getKubelet(b, s))
	for b.Loop() {
		must(getKubelet(b, s))
	}
}
