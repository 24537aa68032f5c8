package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/etcd"
	"github.com/atoll-project/atoll/internal/fleet"
	"github.com/atoll-project/atoll/internal/gitops"
	"github.com/atoll-project/atoll/internal/identity"
	"github.com/atoll-project/atoll/internal/kube"
	"github.com/atoll-project/atoll/internal/login"
	"github.com/atoll-project/atoll/internal/pki"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/spec"
)

// runLife covers the longest run. These certificates never leave the process.
const runLife = 7 * 24 * time.Hour

// host is what Atoll takes from the machine that it runs on.
type host struct {
	home, cache, executable string
	// operator is as in "user@host".
	operator string
}

func findHost() (h host, err error) {
	if h.home, err = directory("ATOLL_HOME", os.UserConfigDir); err != nil {
		return h, err
	}
	if h.cache, err = directory("ATOLL_CACHE", os.UserCacheDir); err != nil {
		return h, err
	}
	if h.executable, err = os.Executable(); err != nil {
		return h, fmt.Errorf("find atoll's own path: %w", err)
	}
	name := "operator"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	hostname, _ := os.Hostname()
	h.operator = cmp.Or(os.Getenv("SUDO_USER"), name) + "@" + cmp.Or(hostname, "unknown")
	return h, nil
}

func ownAddresses() (own []netip.Addr) {
	addresses, _ := net.InterfaceAddrs() // Without them a warning is only less sure.
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own
}

func directory(variable string, usual func() (string, error)) (string, error) {
	if dir := os.Getenv(variable); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := usual()
	if err != nil {
		return "", fmt.Errorf("find Atoll's directory: %w; set %s", err, variable)
	}
	return filepath.Join(dir, "atoll"), nil
}

// session is one spec, wired to everything that acts on its cluster.
type session struct {
	accounts *cloudhttp.Accounts
	host
	// file is the spec's path.
	file  string
	vault *identity.Vault
	// ask prompts for a secret, and is nil with no terminal.
	ask func(prompt string) (string, error)
	// inside is nil unless the session is the controller's.
	inside *inside

	// The rest is set by wire.
	etcd      etcd.Cluster
	kube      *kube.API
	git       *gitops.Repository
	goal      *plan.Goal
	store     *artifact.Store
	fleet     *fleet.Fleet
	engine    *engine.Engine
	handovers map[string]handover
	closers   []func()
}

// withSession loads the spec and runs a command on its cluster.
func (a *app) withSession(ctx context.Context, run func(*session) error) error {
	cluster, err := spec.Load(ctx, a.file)
	if err != nil {
		return err
	}
	return a.withSpec(cluster, run)
}

func (a *app) withSpec(cluster *spec.Cluster, run func(*session) error) error {
	h, err := findHost()
	if err != nil {
		return err
	}
	s := &session{accounts: &cloudhttp.Accounts{}, host: h, file: a.file, vault: identity.NewVault(a.file, h.home)}
	if isTerminal(a.in) && isTerminal(a.log) {
		s.ask = a.askSecret
	}
	if err := s.wire(cluster); err != nil {
		return err
	}
	defer s.close()
	return run(s)
}

func (s *session) close() {
	for _, end := range s.closers {
		end()
	}
}

// wire contacts nothing.
func (s *session) wire(cluster *spec.Cluster) (err error) {
	s.goal = &plan.Goal{
		Spec: cluster, Atoll: version, Agents: map[string]string{}, Controllers: map[string]string{}, OwnAddresses: ownAddresses(),
		DefaultSource: artifact.DefaultSource(cluster.AllLocal() && cluster.Downloads.Mirror == ""),
	}
	s.store, s.handovers = artifact.Open(s.cache, cluster.Downloads.Mirror), map[string]handover{}
	for _, ref := range cluster.ControllerSecrets() {
		s.hand(ref.Name(), func() (string, error) { return s.secret(ref) })
	}
	if git := cluster.Controller.Git; git != nil {
		_, address := git.SSH()
		s.git = &gitops.Repository{Git: *git, Login: s.newLogin(&login.Login{}, unpinned(address, git.HostKey)...)}
	}
	providers, routes, zones := map[string]provider.Provider{}, map[string]fleet.Route{}, map[string]engine.Zone{}
	for _, name := range slices.Sorted(maps.Keys(cluster.Providers)) {
		if providers[name], routes[name], err = s.newProvider(name, cluster.Providers[name]); err != nil {
			return fmt.Errorf("provider %s: %w", name, err)
		}
	}
	for name, settings := range cluster.DNS {
		zones[name] = s.newZone(name, settings, providers)
	}
	s.fleet = fleet.New(fleet.Options{
		Keys: s.vault.Keys, Store: s.store, Operator: s.operator, Routes: routes,
		Agent: programFinder(artifact.FindAgent, s.executable), Atoll: programFinder(artifact.FindAtoll, s.executable),
		Identity: s.vault.Export, Secret: s.readHandover, Destroying: func() bool { return s.goal.Destroy },
	})
	s.closers = append(s.closers, s.fleet.Close)
	// Atoll itself is in system:masters, because it makes the binding that admins get their rights from.
	s.kube = kube.New(s.fleet.Tunnel, s.credentials(func(k identity.Keys) pki.Pair { return k.Kubernetes }, "system:masters"))
	s.etcd = etcd.Cluster{Tunnel: s.fleet.Tunnel, Credentials: s.credentials(func(k identity.Keys) pki.Pair { return k.Etcd })}
	s.engine = &engine.Engine{
		Vault:      s.vault,
		Providers:  providers,
		Zones:      zones,
		Machines:   s.fleet,
		Kubernetes: s.kube,
		Etcd:       s.etcd,
		Backups:    engineBackups{s},
		Holder:     fmt.Sprintf("%s, process %d, since %s", s.operator, os.Getpid(), time.Now().Format(time.RFC3339)),
	}
	return nil
}

func (s *session) credentials(authority func(identity.Keys) pki.Pair, groups ...string) func() (*tls.Config, error) {
	return func() (*tls.Config, error) {
		keys, err := s.vault.Keys()
		if err != nil {
			return nil, err
		}
		return authority(keys).ClientTLS(pki.Profile{CommonName: "atoll:" + s.operator, Groups: groups, Client: true}, time.Now(), runLife)
	}
}

func architectures() []string { return []string{"amd64", "arm64"} }

// programFinder hashes each program once.
func programFinder(find func(executable, arch string) (artifact.File, error), executable string) func(arch string) (artifact.File, error) {
	finders := map[string]func() (artifact.File, error){}
	for _, arch := range architectures() {
		finders[arch] = sync.OnceValues(func() (artifact.File, error) { return find(executable, arch) })
	}
	return func(arch string) (artifact.File, error) {
		if find := finders[arch]; find != nil {
			return find()
		}
		return artifact.File{}, fmt.Errorf("the machine is %s; use one that is amd64 or arm64", arch)
	}
}
