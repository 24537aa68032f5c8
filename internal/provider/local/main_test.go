//go:build linux

package local_test

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/atoll-project/atoll/internal/localcloud"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/provider/local"
	"github.com/atoll-project/atoll/internal/providertest"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	cloudCommand = "local-cloud"
	fullImage    = "debian-12"
	minimalImage = "debian-12-minimal"
	patience     = 2 * time.Minute
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == cloudCommand {
		if err := localcloud.Main(context.Background(), os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(isolate.Main(m, func(ctx context.Context) (err error) {
		for _, image := range append([]string{minimalImage, fullImage}, moreImages()...) {
			err = errors.Join(err, local.FetchImage(ctx, sharedCache(), image, func(status string) { fmt.Fprintln(os.Stderr, status) }))
		}
		return err
	}))
}

func sharedCache() string {
	base, _ := os.UserCacheDir()
	return cmp.Or(os.Getenv("ATOLL_CACHE"), filepath.Join(base, "atoll"))
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one with %q", err, words)
	}
}

// home is an Atoll home with one cluster, and the keys to its machines.
type home struct {
	path, cache string
	// wrapper goes before the cloud's command.
	wrapper   []string
	clusterID string
	userData  []byte
	login     *ssh.ClientConfig
}

// newHome fails the test if anything is left once the cluster is deleted. The
// path is too long for a socket, and awkward for a mount option.
func newHome(t testing.TB) *home {
	t.Helper()
	h := &home{path: filepath.Join(t.TempDir(), strings.Repeat("long", 30), "a b,c:d"), cache: sharedCache(), clusterID: rand.Text()}
	_, hostKey, _ := ed25519.GenerateKey(nil)
	_, userKey, _ := ed25519.GenerateKey(nil)
	host, user := must(ssh.NewSignerFromKey(hostKey))(t), must(ssh.NewSignerFromKey(userKey))(t)
	h.login = &ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(user)}, HostKeyCallback: ssh.FixedHostKey(host.PublicKey())}
	h.userData = fmt.Appendf(nil, `#cloud-config
users: []
disable_root: false
ssh_keys: {ed25519_private: %q, ed25519_public: %q}
write_files:
  - {path: /etc/ssh/sshd_config.d/test.conf, content: "AuthorizedKeysFile /etc/ssh/test_keys\n"}
  - {path: /etc/ssh/test_keys, content: %q}
runcmd: [echo once >> /root/runcmd]
`, pem.EncodeToMemory(must(ssh.MarshalPrivateKey(hostKey, ""))(t)), ssh.MarshalAuthorizedKey(host.PublicKey()), ssh.MarshalAuthorizedKey(user.PublicKey()))
	t.Cleanup(func() { h.destroy(t) })
	return h
}

func (h *home) destroy(t testing.TB) {
	t.Helper()
	check(t, providertest.Sweep(context.WithoutCancel(t.Context()), h.provider(t, "here", spec.Local{}), h.clusterID))
	h.wantNothing(t)
}

func (h *home) wantNothing(t testing.TB) {
	t.Helper()
	if left := must(isolate.Leftovers(context.WithoutCancel(t.Context()), h.path))(t); len(left) > 0 {
		t.Errorf("left on the host:\n%s", strings.Join(left, "\n"))
	}
}

func (h *home) provider(t testing.TB, site string, settings spec.Local) *local.Provider {
	t.Helper()
	return must(local.New(local.Options{
		Site: site, Spec: settings, Home: h.path, Cache: h.cache,
		Command: slices.Concat(h.wrapper, []string{must(os.Executable())(t), cloudCommand}),
	}))(t)
}

// site is a provider with its network.
type site struct {
	*local.Provider
	home    *home
	owner   world.Owner
	network world.Network
}

func (h *home) site(t testing.TB, name string, settings spec.Local) *site {
	t.Helper()
	s := &site{Provider: h.provider(t, name, settings), home: h, owner: world.Owner{ClusterID: h.clusterID, ClusterName: "test", Site: name}}
	s.network = must(s.CreateNetwork(t.Context(), provider.NetworkRequest{Owner: s.owner}))(t)
	return s
}

func (s *site) request(name string) provider.ServerRequest {
	return provider.ServerRequest{
		Tags: world.ServerTags{Owner: s.owner, Machine: name}, Nonce: name,
		NetworkID: s.network.ID, Size: "unlimited", Image: fullImage, UserData: s.home.userData,
	}
}

func (s *site) create(t testing.TB, name string) world.Server {
	t.Helper()
	return must(s.CreateServer(t.Context(), s.request(name)))(t)
}

// shell is a root login on a machine.
type shell struct{ client *ssh.Client }

// connect waits for the server to run and to let root in.
func (s *site) connect(t testing.TB, server world.Server) shell {
	t.Helper()
	providertest.AwaitState(t, s, server.ID, world.ServerRunning)
	return s.home.connect(t, server)
}

func (h *home) connect(t testing.TB, server world.Server) (sh shell) {
	t.Helper()
	check(t, wait.For(t.Context(), "SSH on "+server.Tags.Machine, patience, func(ctx context.Context) error {
		address := netip.AddrPortFrom(server.Address, 22).String()
		conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		_ = conn.SetDeadline(time.Now().Add(patience))
		session, channels, requests, err := ssh.NewClientConn(conn, address, h.login)
		if err == nil {
			sh.client = ssh.NewClient(session, channels, requests)
		}
		return err
	}))
	t.Cleanup(func() { sh.client.Close() })
	return sh
}

func (sh shell) try(command string) (string, error) {
	session, err := sh.client.NewSession()
	if err != nil {
		return "", err
	}
	defer session.Close()
	out, err := session.CombinedOutput(command)
	return strings.TrimSpace(string(out)), err
}

func (sh shell) run(t testing.TB, command string) string {
	t.Helper()
	out, err := sh.try(command)
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return out
}

func (sh shell) want(t testing.TB, command, want string) {
	t.Helper()
	if got, err := sh.try(command); err != nil || got != want {
		t.Errorf("%s\n got: %q, %v\nwant: %q", command, got, err, want)
	}
}

func (sh shell) wantFailure(t testing.TB, command, words string) {
	t.Helper()
	if got, err := sh.try(command); err == nil || !strings.Contains(got, words) {
		t.Errorf("%s\n got: %q, %v\nwant a failure with %q", command, got, err, words)
	}
}

// settle waits for the boot to end, and wants no unit to have failed.
func (sh shell) settle(t testing.TB) {
	t.Helper()
	sh.want(t, "systemctl is-system-running --wait || systemctl --failed", "running")
}

// shutDown orders a reboot or poweroff. The answer may be lost with the
// machine, so it is for the caller to check the effect.
func (sh shell) shutDown(t testing.TB, command string) {
	t.Helper()
	sh.settle(t)
	go sh.try(command) //nolint:errcheck // see above
}
