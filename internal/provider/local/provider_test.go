//go:build linux

package local_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/client"
	"github.com/atoll-project/atoll/internal/localcloud/image"
	"github.com/atoll-project/atoll/internal/localcloud/process"
	"github.com/atoll-project/atoll/internal/localcloud/state"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/provider/local"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func TestWithoutRootNewSaysSo(t *testing.T) {
	const nobody = 65534
	check(t, syscall.Seteuid(nobody))
	_, err := local.New(local.Options{Home: "home", Cache: "cache", Command: []string{"true"}})
	check(t, syscall.Seteuid(0))
	wantError(t, err, "needs root")
}

func TestEmptyCloudNeedsNoProcessAndNoWrite(t *testing.T) {
	h := newHome(t)
	// Starting the server would fail the call.
	h.wrapper = []string{must(exec.LookPath("false"))(t)}
	p, owner := h.provider(t, "here", spec.Local{}), world.Owner{ClusterID: h.clusterID}
	must(p.Project(t.Context()))(t)
	must(p.Inventory(t.Context()))(t)
	check(t, p.DeleteServer(t.Context(), owner, "srv-0"))
	check(t, p.DeleteNetwork(t.Context(), owner, "net-0"))
	if _, err := os.Stat(h.path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the home was made: %v", err)
	}
	_, err := p.CreateNetwork(t.Context(), provider.NetworkRequest{Owner: owner})
	wantError(t, err, "start the local cloud's server")
}

func TestProjectFollowsTheHome(t *testing.T) {
	project := func(path string) string {
		return must((&home{path: path, cache: "cache"}).provider(t, "here", spec.Local{}).Project(t.Context()))(t)
	}
	base := t.TempDir()
	direct, linked := filepath.Join(base, "real", "home"), filepath.Join(base, "link", "home")
	check(t, os.Symlink("real", filepath.Join(base, "link")))
	first := project(linked)
	check(t, os.MkdirAll(filepath.Join(direct, "local"), 0o700))
	if project(direct) != first || project(linked) != first || project(base) == first {
		t.Errorf("projects: %q at first, then %q and %q, and %q for another home", first, project(direct), project(linked), project(base))
	}
}

func TestDamagedStateIsAnError(t *testing.T) {
	h := newHome(t)
	s := h.site(t, "here", spec.Local{})
	file := must(state.In(h.path))(t).File()
	good := must(os.ReadFile(file))(t)
	check(t, isolate.KillServer(t.Context(), h.path))
	check(t, os.WriteFile(file, good[:len(good)/2], 0o600))
	_, err := s.Inventory(t.Context())
	wantError(t, err, "state.json is damaged")
	_, err = s.CreateNetwork(t.Context(), provider.NetworkRequest{Owner: s.owner})
	wantError(t, err, "state.json is damaged")
	check(t, os.WriteFile(file, good, 0o600))
}

func TestBadRequestsChangeNothing(t *testing.T) {
	h := newHome(t)
	for words, settings := range map[string]spec.Local{
		"the MTU 100":    {MTU: 100},
		"machine itself": {PackageMirror: "http://127.0.0.1:8080/debian"},
		"plain URL":      {PackageMirror: "http://mirror.test/debian\ndeb http://other.test/"},
	} {
		_, err := h.provider(t, "here", settings).CreateNetwork(t.Context(), provider.NetworkRequest{Owner: world.Owner{ClusterID: h.clusterID}})
		wantError(t, err, words)
		h.wantNothing(t)
	}
	s := h.site(t, "here", spec.Local{})
	for words, spoil := range map[string]func(*provider.ServerRequest){
		`no size "huge"`:      func(r *provider.ServerRequest) { r.Size = "huge" },
		`no image "../etc"`:   func(r *provider.ServerRequest) { r.Image = "../etc" },
		"cannot be a host":    func(r *provider.ServerRequest) { r.Tags.Machine = "a\nb" },
		`no network "net-00"`: func(r *provider.ServerRequest) { r.NetworkID = "net-00" },
	} {
		req := s.request("bad")
		spoil(&req)
		_, err := s.CreateServer(t.Context(), req)
		wantError(t, err, words)
	}
	if servers := must(s.Inventory(t.Context()))(t).Servers; len(servers) > 0 {
		t.Errorf("made %+v", servers)
	}
}

func TestSpecOffersOnlyWhatTheCloudHas(t *testing.T) {
	for _, name := range spec.LocalImages() {
		must(image.Find(name))(t)
	}
	s := newHome(t).site(t, "here", spec.Local{})
	for _, size := range spec.LocalSizes() {
		// The size is checked before the network.
		req := s.request("sized")
		req.Size, req.NetworkID = size, "net-00"
		_, err := s.CreateServer(t.Context(), req)
		wantError(t, err, "no network")
	}
}

func TestAPIWantsItsToken(t *testing.T) {
	h := newHome(t)
	h.site(t, "here", spec.Local{})
	dir := must(os.Open(string(must(state.In(h.path))(t))))(t)
	defer dir.Close()
	transport := http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", state.SocketPath(dir))
	}}
	response, err := transport.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://local"+api.InventoryPath, nil))(t))
	check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusUnauthorized {
		t.Errorf("without a token the answer is %s", response.Status)
	}
}

func TestUnusedServerExits(t *testing.T) {
	h := newHome(t)
	program := process.Program{Path: must(os.Executable())(t), Args: []string{"test", cloudCommand}}
	cmd := program.Command(client.ServeCommand, string(must(state.In(h.path))(t)))
	server := must(process.Start(cmd))(t)
	defer server.Close()
	go cmd.Wait() //nolint:errcheck // only its exit matters
	check(t, server.Release(t.Context()))
	check(t, server.ID.Wait(t.Context(), "the unused server", patience))
	h.wantNothing(t)
}
