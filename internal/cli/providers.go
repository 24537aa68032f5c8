package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/dns"
	"github.com/atoll-project/atoll/internal/dns/designate"
	"github.com/atoll-project/atoll/internal/dns/rfc2136"
	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/fleet"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/localcloud"
	"github.com/atoll-project/atoll/internal/login"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/provider/cloudscale"
	"github.com/atoll-project/atoll/internal/provider/local"
	"github.com/atoll-project/atoll/internal/provider/openstack"
	"github.com/atoll-project/atoll/internal/provider/static"
	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/secret"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const localCloudVerb = "local-cloud"

// newProvider also says how the provider's machines are reached.
func (s *session) newProvider(site string, settings spec.Provider) (provider.Provider, fleet.Route, error) {
	route := s.newRoute(settings.SSH.Via)
	switch {
	case settings.Local != nil:
		p, err := s.newLocal(site, *settings.Local)
		return p, route, err
	case settings.Cloudscale != nil:
		p := cloudscale.New(cloudscale.Options{
			Site: site, Spec: *settings.Cloudscale, Accounts: s.accounts, MoveTime: cloudscale.MoveTime, Mine: s.isMine,
			Token: func() (string, error) { return s.secret(settings.Cloudscale.Token) },
		})
		route.HostKeys = p.HostKeys
		return p, route, nil
	case settings.OpenStack != nil:
		account := keystone.New(*settings.OpenStack, s.accounts, os.Getenv)
		if s.hand(openStackSecret(site), account.Export); s.inside != nil {
			account = keystone.Handed(*settings.OpenStack, s.accounts, func() (string, error) { return secret.Handed(openStackSecret(site)) })
		}
		return openstack.New(openstack.Options{Site: site, Spec: *settings.OpenStack, Lent: settings.Network.Existing, Account: account, Mine: s.isMine}), route, nil
	case settings.Static != nil:
		var addresses []string
		for _, claim := range plan.Claims(s.goal.Spec) {
			if claim.Site == site {
				addresses = append(addresses, unpinned(claim.SSH.String(), claim.HostKey)...)
			}
		}
		hosts := s.newLogin(&login.Login{
			User: settings.Static.User, Key: settings.Static.Key, Passphrase: settings.Static.Passphrase, KnownHosts: settings.Static.KnownHosts, Sudo: true, Via: route.Jump,
		}, addresses...)
		p := &static.Provider{Site: site, Hosts: s.staticHosts, Dial: hosts.Dial}
		s.closers = append(s.closers, p.Close)
		return p, fleet.Route{Login: p.Connect}, nil
	}
	return nil, route, fmt.Errorf("this Atoll has no %s provider; use a newer one", settings.Kind())
}

func (s *session) newLocal(site string, settings spec.Local) (*local.Provider, error) {
	if s.inside == nil {
		p, err := local.New(local.Options{Site: site, Spec: settings, Home: s.home, Cache: s.cache, Command: []string{s.executable, localCloudVerb}})
		s.handovers[localSecret] = handover{read: p.Export, constant: true}
		return p, err
	}
	s.hand(localSecret, nil)
	exported, err := secret.Handed(localSecret)
	if err != nil {
		return nil, err
	}
	own := s.inside.record.Machines[s.inside.machine]
	if s.goal.Spec.Providers[own.Site].Local == nil {
		own = world.Entry{}
	}
	return local.Inside(site, settings, exported, own.PrivateAddress)
}

func unpinned(address, hostKey string) []string {
	if address == "" || hostKey != "" {
		return nil
	}
	return []string{address}
}

func (s *session) isMine(clusterID string) bool {
	id, _ := s.vault.Current() // With no identity no cluster is this one.
	return id.ClusterID == clusterID
}

// staticHosts keeps a command that is to contact no new machine to the hosts that a full apply has.
func (s *session) staticHosts() static.Hosts {
	id, _ := s.vault.Current() // With no identity no host is bound.
	hosts := static.Hosts{Wanted: plan.Claims(s.goal.Spec), Bound: id.Hosts}
	for name := range hosts.Wanted {
		if _, bound := id.Hosts[name]; !bound && (s.goal.InfrastructureOnly || s.goal.Destroy) {
			delete(hosts.Wanted, name)
		}
	}
	hosts.Owner = world.Owner{ClusterID: id.ClusterID, ClusterName: id.Name}
	return hosts
}

func (s *session) newRoute(via *spec.Via) fleet.Route {
	switch {
	case via == nil:
		return fleet.Route{}
	case via.Pool != "":
		return fleet.Route{Bastions: func(ctx context.Context) ([]world.Server, error) {
			id, _ := s.vault.Current() // With no identity no server is the cluster's.
			site := s.goal.Spec.Pools[via.Pool].Provider
			inventory, err := s.engine.Providers[site].Inventory(ctx)
			return slices.DeleteFunc(inventory.Servers, func(server world.Server) bool {
				return server.Tags.Owner.ClusterID != id.ClusterID || server.Tags.Owner.Site != site || server.Tags.Role != string(spec.Bastion)
			}), err
		}}
	}
	address, lines := net.JoinHostPort(via.Address, strconv.Itoa(cmp.Or(via.Port, 22))), new(remote.Lines[string])
	jump := s.newLogin(&login.Login{User: cmp.Or(via.User, "root"), Key: via.Key, Passphrase: via.Passphrase}, unpinned(address, via.HostKey)...)
	s.closers = append(s.closers, func() { lines.Close(func(string) bool { return true }) })
	return fleet.Route{Jump: func(ctx context.Context) (*remote.Client, error) {
		client, err := lines.Get(ctx, address, func(ctx context.Context) (*remote.Client, error) { return jump.Dial(ctx, address, via.HostKey) })
		if err != nil {
			return nil, fmt.Errorf("the jump host: %w", err)
		}
		return client, nil
	}}
}

func (s *session) newZone(name string, settings spec.Zone, providers map[string]provider.Provider) engine.Zone {
	if cloud, is := providers[settings.Provider].(*openstack.Provider); is {
		return dns.Zone{Name: name, Service: &designate.Service{Zone: name, Account: cloud.Account}}
	}
	server := *settings.RFC2136
	resolve := func() (string, error) { return s.secret(server.Secret) }
	return dns.Zone{Name: name, Service: rfc2136.Service{Zone: name, Settings: server, Secret: resolve}}
}

// localCloudCommand is how the local provider runs the cloud's server and its machines.
func localCloudCommand() *cobra.Command {
	return &cobra.Command{
		Use: localCloudVerb, Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error { return localcloud.Main(cmd.Context(), args) },
	}
}
