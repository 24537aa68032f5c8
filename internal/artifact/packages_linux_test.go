package artifact

import (
	"cmp"
	"context"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/wait"
)

// packaged gets a real program through the user's cache, since a cold build takes minutes.
func packaged(t *testing.T, artifacts ...release.Artifact) map[string]string {
	s := Open(cmp.Or(os.Getenv("ATOLL_CACHE"), filepath.Join(must(os.UserCacheDir()), "atoll")), "")
	if err := s.Fetch(t.Context(), artifacts, runtime.GOARCH, nil); err != nil {
		if DefaultSource(true) != spec.Packages {
			unavailable(t, "this host is not set up for the source packages: "+err.Error())
		}
		t.Fatal(err)
	}
	paths := map[string]string{}
	for _, a := range artifacts {
		paths[a.Name] = must(s.Get(t.Context(), a, runtime.GOARCH, nil)).Path
	}
	return paths
}

func TestPackagedProgramsRun(t *testing.T) {
	r := testRelease(spec.Packages)
	paths := packaged(t, r.All()...)
	for _, a := range r.All() {
		t.Run(a.Name, func(t *testing.T) {
			path, args, want := paths[a.Name], []string{"--version"}, a.Version
			if a == r.Pause.Artifact || a == r.CoreDNS.Artifact {
				path = tempFile(t, layerOf(read(path))[a.Name])
				check(t, os.Chmod(path, 0o755))
				program := must(elf.Open(path))
				defer program.Close()
				if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
					t.Error("it needs a loader, which its image lacks")
				}
			}
			switch {
			case a.Name == "kubectl":
				args = []string{"version", "--client"}
			case a.Name == "etcdutl":
				args = []string{"version"}
			case a.Name == "containerd-shim-runc-v2":
				args = []string{"-v"}
			case slices.Contains(r.CNI, a):
				want = "CNI " + a.Name + " plugin"
			case a.Name == "coredns":
				plugins := string(must(exec.CommandContext(t.Context(), path, "-plugins").Output()))
				for name := range strings.FieldsSeq("errors health ready kubernetes prometheus forward cache loop reload loadbalance log hosts rewrite") {
					if !slices.Contains(strings.Fields(plugins), name) {
						t.Errorf("the plugin %s is not among %q", name, plugins)
					}
				}
			}
			output, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput()
			if err != nil || !strings.Contains(string(output), want) {
				t.Errorf("printed %q, %v; want %q", output, err, want)
			}
		})
	}
}

func TestEmbeddedModulesPinTheReleasesVersions(t *testing.T) {
	for name, module := range map[string]string{"etcd": "go.etcd.io/etcd/server/v3", "coredns": "github.com/coredns/coredns"} {
		want := module + " v" + pinned(name).Version
		if !strings.Contains(string(must(modules.ReadFile("modules/"+name+"/go.mod.txt"))), want) {
			t.Errorf("the module of %s does not require %s", name, want)
		}
	}
}

func TestMissingToolsAreNamed(t *testing.T) {
	tools := t.TempDir()
	t.Setenv("PATH", tools)
	err := Open(t.TempDir(), "").Fetch(t.Context(), testRelease(spec.Packages).All(), "amd64", nil)
	wantError(t, err, "needs micromamba", "needs go", "needs dpkg-deb", useUpstream)
	if got := DefaultSource(true); got != spec.Upstream {
		t.Errorf("with no micromamba the default is %s", got)
	}
	check(t, os.WriteFile(filepath.Join(tools, "micromamba"), nil, 0o755))
	if local, cloud := DefaultSource(true), DefaultSource(false); local != spec.Packages || cloud != spec.Upstream {
		t.Errorf("with micromamba the defaults are %s and %s", local, cloud)
	}
}

func TestDebianSourcesAskTheHostsMirrorForBookworm(t *testing.T) {
	got := debianSources(`mirror+file:/etc/apt/mirrors/debian.list/ trixie main
mirror+file:/etc/apt/mirrors/debian.list/ trixie main
http://mirror.example/debian/ trixie-backports main
http://mirror.example/debian/ trixie contrib
http://mirror.example/security/ trixie-security main
http://mirror.example/ubuntu/ noble main
`)
	const options = "deb [signed-by=" + debianKeyring + " target=Packages] "
	want := []string{options + "mirror+file:/etc/apt/mirrors/debian.list/ bookworm main\n", options + "http://mirror.example/security/ bookworm-security main\n"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestContainerdListsImagesUnderTheirReferences(t *testing.T) {
	if os.Geteuid() != 0 {
		unavailable(t, "containerd needs root")
	}
	r := testRelease(spec.Packages)
	checkImports(t, packaged(t, pinned("containerd"), pinned("ctr"), r.Pause.Artifact, r.CoreDNS.Artifact))
}

func checkImports(t *testing.T, paths map[string]string) {
	ctr := startContainerd(t, paths["containerd"], paths["ctr"])
	imports := func(path string, want ...string) {
		t.Helper()
		_, err := ctr("images", "import", path)
		check(t, err)
		got := strings.Fields(must(ctr("images", "list", "--quiet")))
		if !slices.Equal(got, want) {
			t.Errorf("containerd lists %q, want %q", got, want)
		}
		must(ctr(append([]string{"images", "remove"}, got...)...))
	}
	r := testRelease(spec.Packages)
	imports(paths["pause"], r.Pause.Reference)
	imports(paths["coredns"], r.CoreDNS.Reference)
	s := Open(t.TempDir(), "")
	for name, c := range goodArchives(runtime.GOARCH) {
		t.Log(name)
		image := must(s.AddImage(t.Context(), tempFile(t, c.content)))
		imports(image.Path, image.References...)
	}
}

// startContainerd runs a containerd with its own mounts, network and /run.
func startContainerd(t *testing.T, containerd, ctr string) func(args ...string) (string, error) {
	socket := filepath.Join(t.TempDir(), "s")
	config := tempFile(t, "version = 2\ndisabled_plugins = [\"io.containerd.grpc.v1.cri\", \"io.containerd.internal.v1.opt\"]\n")
	daemon := exec.CommandContext(t.Context(), "sh", "-c", `mount -t tmpfs run /run && exec "$@"`, "sh",
		containerd, "--config", config, "--root", "/run/root", "--state", "/run/state", "--address", socket, "--log-level", "error")
	daemon.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	daemon.Stderr = t.Output()
	check(t, daemon.Start())
	t.Cleanup(func() { _ = daemon.Wait() })
	check(t, wait.For(t.Context(), "containerd's socket", time.Minute, func(context.Context) error {
		_, err := os.Stat(socket)
		return err
	}))
	return func(args ...string) (string, error) {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), ctr, append([]string{"--address", socket, "--namespace", "k8s.io"}, args...)...)
		cmd.Stderr = &stderr
		output, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("ctr %s: %w: %s", args, err, &stderr)
		}
		return string(output), nil
	}
}
