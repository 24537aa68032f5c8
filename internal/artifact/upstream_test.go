package artifact

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/wait"
)

func getKubelet(t testing.TB, s *Store) (File, error) {
	return s.Get(t.Context(), upstreamKubelet(), "amd64", nil)
}

func wantKubelet(t *testing.T, s *Store) File {
	t.Helper()
	file, err := getKubelet(t, s)
	check(t, err)
	want := program("kubelet", "amd64")
	if read(file.Path) != want || file.SHA256 != sum(want) || file.Size != int64(len(want)) {
		t.Fatalf("%+v is not the kubelet", file)
	}
	return file
}

func TestUpstreamServesEveryArtifact(t *testing.T) {
	dir, m := t.TempDir(), startMirror(t, publishedFiles(), nil)
	all := testRelease(spec.Upstream).All()
	for _, arch := range []string{"amd64", "arm64"} {
		last := map[string]Event{}
		check(t, Open(dir, m.url+"/").Fetch(t.Context(), all, arch, func(e Event) { last[e.Name] = e }))
		for name, e := range last {
			if !e.Finished || e.Status != "done" || e.Done != e.Total {
				t.Errorf("%s ended with %+v", name, e)
			}
		}
		if got := last["runc"].Total; got != int64(len(program("runc", arch))) {
			t.Errorf("progress gave runc %d bytes", got)
		}
		for _, a := range all {
			file, err := Open(dir, "not a URL").Get(t.Context(), a, arch, func(e Event) { t.Errorf("a cache hit reported %+v", e) })
			check(t, err)
			got := read(file.Path)
			if file.SHA256 != sum(got) {
				t.Errorf("%s has the wrong digest", a.Name)
			}
			if a.Name == "pause" || a.Name == "coredns" {
				got = layerOf(got)[a.Name]
			}
			if a.Name == "pause" && arch == "arm64" {
				check(t, checkLinuxProgram(tempFile(t, got), must(elfMachine(arch))))
			} else if got != program(a.Name, arch) {
				t.Errorf("%s for %s holds %.40q", a.Name, arch, got)
			}
		}
	}
	if blobs := must(os.ReadDir(filepath.Join(dir, "downloads", "blobs"))); len(blobs) != 2*len(all) {
		t.Errorf("the cache holds %d files, want %d", len(blobs), 2*len(all))
	}
	wantNoLitter(t, dir)
}

func TestWithoutAMirrorTheProjectsHostIsUsed(t *testing.T) {
	if got := must(newDownloader("").resolve("dl.k8s.io/release/x")).String(); got != "https://dl.k8s.io/release/x" {
		t.Error(got)
	}
}

func TestConcurrentCallersShareOneDownload(t *testing.T) {
	dir, m := t.TempDir(), startMirror(t, publishedFiles(), nil)
	var callers sync.WaitGroup
	for _, a := range slices.Repeat(testRelease(spec.Upstream).CNI, 4) {
		callers.Go(func() {
			if file, err := Open(dir, m.url).Get(t.Context(), a, "amd64", nil); err != nil || read(file.Path) != program(a.Name, "amd64") {
				t.Errorf("%s: %+v, %v", a.Name, file, err)
			}
		})
	}
	callers.Wait()
	if n := len(m.requests("/github.com/containernetworking/plugins/releases/download/v1.9.1/cni-plugins-linux-amd64-v1.9.1.tgz")); n != 1 {
		t.Errorf("%d downloads, want 1", n)
	}
}

func TestFetchReportsEveryFailureAndKeepsTheRest(t *testing.T) {
	files, dir := publishedFiles(), t.TempDir()
	const base = "/dl.k8s.io/release/v1.34.3/bin/linux/amd64/"
	const coreDNS = "/github.com/coredns/coredns/releases/download/v1.12.1/coredns_1.12.1_linux_amd64.tgz"
	files[kubeletPath] = "tampered"
	delete(files, base+"kubectl")
	files[base+"kube-proxy.sha256"] = "<html>Sign in</html>"
	files[coreDNS] = gzipped(tree{"coredns": "-> /etc/passwd"}.tar())
	files[coreDNS+".sha256"] = sum(files[coreDNS])
	m := startMirror(t, files, nil)

	wantError(t, Open(dir, m.url).Fetch(t.Context(), testRelease(spec.Upstream).All(), "amd64", nil),
		m.url+kubeletPath+" has the wrong checksum", sum("tampered"), sum(program("kubelet", "amd64")),
		m.url+base+"kubectl: the server answered 404", "holds no SHA-256 for kube-proxy", "it lacks coredns")
	if n := len(m.requests(base + "kubectl")); n != 1 {
		t.Errorf("a missing file was asked for %d times", n)
	}
	offline := Open(dir, "not a URL")
	check(t, offline.Fetch(t.Context(), testRelease(spec.Upstream).ControlPlane, "amd64", nil))
	_, err := getKubelet(t, offline)
	wantError(t, err, "downloads.mirror")
}

func TestFaultyTransfersRecover(t *testing.T) {
	whole := program("kubelet", "amd64")
	first := func(answer http.HandlerFunc) fault {
		return func(w http.ResponseWriter, r *http.Request, nth int) bool {
			if nth == 1 {
				answer(w, r)
			}
			return nth == 1
		}
	}
	for name, c := range map[string]struct {
		fault  fault
		ranges []string
	}{
		"cut":      {first(func(w http.ResponseWriter, _ *http.Request) { sendPart(w, whole[:1000]) }), []string{"", "bytes=1000-"}},
		"bad part": {first(func(w http.ResponseWriter, _ *http.Request) { sendPart(w, "junk") }), []string{"", "bytes=4-", ""}},
		"busy":     {first(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }), []string{"", ""}},
		"part too long": {first(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "999999")
			fmt.Fprint(w, whole+"x")
		}), []string{"", fmt.Sprintf("bytes=%d-", len(whole)+1), ""}},
		"no ranges, cut often": {func(w http.ResponseWriter, r *http.Request, nth int) bool {
			r.Header.Del("Range")
			if nth <= 6 {
				sendPart(w, whole[:nth])
			}
			return nth <= 6
		}, []string{"", "bytes=1-", "bytes=2-", "bytes=3-", "bytes=4-", "bytes=5-", "bytes=6-"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			m := startMirror(t, tree{kubeletPath: whole, kubeletPath + ".sha256": sum(whole)}, func(w http.ResponseWriter, r *http.Request, nth int) bool {
				return r.URL.Path == kubeletPath && c.fault(w, r, nth)
			})
			wantKubelet(t, impatientStore(dir, m.url))
			if diff := cmp.Diff(c.ranges, m.requests(kubeletPath)); diff != "" {
				t.Error(diff)
			}
			wantNoLitter(t, dir)
		})
	}
}

func TestAStalledTransferEnds(t *testing.T) {
	for _, sendsHeaders := range []bool{false, true} {
		m := startMirror(t, nil, func(w http.ResponseWriter, r *http.Request, _ int) bool {
			if sendsHeaders {
				sendPart(w, "a")
			}
			<-r.Context().Done()
			return true
		})
		s := impatientStore(t.TempDir(), m.url)
		s.downloader.stall = 20 * time.Millisecond
		_, err := getKubelet(t, s)
		wantError(t, err, kubeletPath, "stalled", "5 attempts")
	}
}

func TestCancellingIsReportedOnce(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	m := startMirror(t, nil, func(_ http.ResponseWriter, r *http.Request, _ int) bool {
		cancel()
		<-r.Context().Done()
		return true
	})
	err := Open(t.TempDir(), m.url).Fetch(ctx, testRelease(spec.Upstream).All(), "amd64", nil)
	if !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), "\n") {
		t.Error(err)
	}
}

// TestMain lets a test run Get in a process of its own.
func TestMain(m *testing.M) {
	if dir := os.Getenv("ARTIFACT_TEST_CHILD"); dir != "" {
		must(Open(dir, os.Args[1]).Get(context.Background(), upstreamKubelet(), "amd64", nil))
		return
	}
	m.Run()
}

func child(t *testing.T, dir, mirror string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), mirror)
	cmd.Env, cmd.Stderr = []string{"ARTIFACT_TEST_CHILD=" + dir}, t.Output()
	return cmd
}

func TestAWaitingCallerResumesAKilledDownload(t *testing.T) {
	dir := t.TempDir()
	m := startMirror(t, publishedFiles(), func(w http.ResponseWriter, r *http.Request, nth int) bool {
		if r.URL.Path != kubeletPath || nth > 1 {
			return false
		}
		sendPart(w, program("kubelet", "amd64")[:1000])
		<-r.Context().Done()
		return true
	})
	other := child(t, dir, m.url)
	check(t, other.Start())
	check(t, wait.For(t.Context(), "the first bytes", time.Minute, func(context.Context) error {
		if parts := must(filepath.Glob(dir + "/downloads/work/*/*")); len(parts) != 1 || len(read(parts[0])) != 1000 {
			return fmt.Errorf("found %v", parts)
		}
		return nil
	}))
	s := Open(dir, m.url)
	must(s.Get(t.Context(), upstreamKubelet(), "amd64", func(e Event) {
		if strings.HasPrefix(e.Status, "waiting") {
			check(t, other.Process.Kill())
		}
	}))
	wantError(t, other.Wait(), "killed")
	wantKubelet(t, s)
	if diff := cmp.Diff([]string{"", "bytes=1000-"}, m.requests(kubeletPath)); diff != "" {
		t.Error(diff)
	}
	wantNoLitter(t, dir)
}

func TestTheEnvironmentsProxyIsUsed(t *testing.T) {
	dir, proxy := t.TempDir(), startMirror(t, publishedFiles(), nil)
	cmd := child(t, dir, "http://mirror.invalid")
	cmd.Env = append(cmd.Env, "HTTP_PROXY="+proxy.url)
	check(t, cmd.Run())
	wantKubelet(t, Open(dir, "not a URL"))
}

func TestMirrorCredentialsAreSentButNeverShown(t *testing.T) {
	m := startMirror(t, publishedFiles(), func(w http.ResponseWriter, r *http.Request, _ int) bool {
		user, password, _ := r.BasicAuth()
		if user == "secret-cut" {
			panic(http.ErrAbortHandler)
		}
		if password != "secret-right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return password != "secret-right"
	})
	as := func(credentials string) string { return strings.Replace(m.url, "//", "//"+credentials+"@", 1) }
	wantKubelet(t, Open(t.TempDir(), as("user:secret-right")))
	for _, url := range []string{as("secret:secret-wrong"), as("secret-cut"), as("user:secret%zz"), m.url + "?token=secret"} {
		if _, err := getKubelet(t, impatientStore(t.TempDir(), url)); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v", url, err)
		}
	}
}
