// Package static is the provider for hosts that exist already. A marker on a host's
// disk stands in for a cloud's tags: to create a server is to claim a host, and to delete one is to wipe it.
package static

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/world"
)

// Hosts says which hosts to ask. Both maps are by name, and may hold those of other sites.
type Hosts struct {
	// Wanted are in the spec, and Bound are those that Owner may have claimed.
	Wanted, Bound map[string]world.Claim
	Owner         world.Owner
}

// Provider is one set of hosts.
type Provider struct {
	Site  string
	Hosts func() Hosts
	// Dial logs in as a user who may run commands as root.
	Dial func(ctx context.Context, address, hostKey string) (*remote.Client, error)

	lines remote.Lines[netip.AddrPort]
}

var _ provider.Provider = (*Provider)(nil)

// Project is the same for all hosts. Their host keys keep a wrong one from looking empty.
func (*Provider) Project(context.Context) (string, error) { return "static hosts", nil }

// Close ends every connection.
func (p *Provider) Close() { p.lines.Close(func(netip.AddrPort) bool { return true }) }

// Connect logs in to a host that the provider has listed.
func (p *Provider) Connect(ctx context.Context, server world.Server) (*remote.Client, error) {
	hosts := p.Hosts()
	for _, claim := range []world.Claim{hosts.Wanted[server.Tags.Machine], hosts.Bound[server.Tags.Machine]} {
		if claim.SSH == server.SSH {
			return p.connect(ctx, claim)
		}
	}
	return nil, fmt.Errorf("the host %s is in neither the spec nor the identity; run the command again", server.SSH)
}

func (p *Provider) connect(ctx context.Context, claim world.Claim) (*remote.Client, error) {
	return p.lines.Get(ctx, claim.SSH, func(ctx context.Context) (*remote.Client, error) {
		return p.Dial(ctx, claim.SSH.String(), claim.HostKey)
	})
}

func (p *Provider) run(ctx context.Context, claim world.Claim, script string) (string, error) {
	client, err := p.connect(ctx, claim)
	if err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	if err := client.Run(ctx, remote.Command{Line: script, Stdout: &stdout, Stderr: &stderr}); err != nil {
		words := strings.TrimSpace(stderr.String())
		if strings.Contains(words, "sudo") {
			return "", fmt.Errorf("%s; let the user run sudo with no password, or log in as root", words)
		}
		return "", errors.Join(err, errors.New(words))
	}
	return stdout.String(), nil
}

// marker is what a claimed host keeps at nodedoc.ClaimPath.
type marker struct {
	Format int              `json:"format"`
	Tags   world.ServerTags `json:"tags"`
}

// A wipe empties these, so a host that has anything in them is not claimed.
const inspect = `if [ -e ` + nodedoc.ClaimPath + ` ]; then echo; echo claimed:; cat ` + nodedoc.ClaimPath + `; exit; fi
for dir in /etc/kubernetes /var/lib/kubelet /var/lib/etcd /var/lib/containerd; do
	if [ -n "$(ls -A $dir 2>/dev/null)" ]; then echo; echo used:; echo $dir; exit; fi
done`

// finding is what is at one address: a marker, or nothing, or a problem.
type finding struct {
	tags *world.ServerTags
	// silent means that the host could not be asked.
	silent  bool
	problem string
}

func (p *Provider) inspect(ctx context.Context, claim world.Claim) finding {
	out, err := p.run(ctx, claim, inspect)
	if err != nil {
		return finding{silent: true, problem: err.Error()}
	}
	// The host's shell may print words of its own first.
	if _, dir, used := strings.Cut(out, "\nused:\n"); used {
		return finding{problem: strings.TrimSpace(dir) + " is not empty, so another Kubernetes or container engine has been on the host; remove that with its data, or use another host"}
	}
	_, text, claimed := strings.Cut(out, "\nclaimed:\n")
	if !claimed {
		return finding{}
	}
	var m marker
	if err := json.Unmarshal([]byte(text), &m); err != nil || m.Format != world.TagFormat || m.Tags.Owner.ClusterID == "" {
		return finding{silent: true, problem: nodedoc.ClaimPath + " is damaged or of a newer format; restore it, or use a newer Atoll"}
	}
	return finding{tags: &m.Tags}
}

func (p *Provider) own(claims map[string]world.Claim) (names []string) {
	for name, claim := range claims {
		if claim.Site == p.Site {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// survey asks each address once, with the spec's host key where it has one.
func (p *Provider) survey(ctx context.Context, hosts Hosts) map[netip.AddrPort]finding {
	claims, found := map[netip.AddrPort]world.Claim{}, map[netip.AddrPort]finding{}
	for _, set := range []map[string]world.Claim{hosts.Bound, hosts.Wanted} {
		for _, name := range p.own(set) {
			claims[set[name].SSH] = set[name]
		}
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for address, claim := range claims {
		asking.Go(func() {
			result := p.inspect(ctx, claim)
			mu.Lock()
			defer mu.Unlock()
			found[address] = result
		})
	}
	asking.Wait()
	return found
}

// Inventory lists a bound host that does not answer as unreachable, and so never as gone.
func (p *Provider) Inventory(ctx context.Context) (world.Inventory, error) {
	hosts := p.Hosts()
	found := p.survey(ctx, hosts)
	inventory, listed := world.Inventory{Hosts: map[string]world.Vacancy{}}, map[string]bool{}
	owner := world.Owner{ClusterID: hosts.Owner.ClusterID, ClusterName: hosts.Owner.ClusterName, Site: p.Site}
	list := func(name string, claim world.Claim) {
		if tags := found[claim.SSH].tags; tags != nil && tags.Machine == name && !listed[tags.Owner.ClusterID+name] {
			inventory.Servers, listed[tags.Owner.ClusterID+name] = append(inventory.Servers, claim.Server(*tags)), true
		}
	}
	for _, name := range p.own(hosts.Wanted) {
		claim := hosts.Wanted[name]
		vacancy := world.Vacancy{Problem: found[claim.SSH].problem}
		if tags := found[claim.SSH].tags; tags != nil {
			vacancy.ClaimedBy = tags.Owner
			if _, known := hosts.Bound[tags.Machine]; tags.Owner.ClusterID == hosts.Owner.ClusterID && !known && (tags.Machine != name || tags.Owner.Site != p.Site) {
				vacancy.Problem = "it is still claimed as " + tags.Machine + ", which was given up; run " + nodedoc.AgentPath + " wipe on it"
			}
		}
		inventory.Hosts[name] = vacancy
		list(name, claim)
	}
	for _, name := range p.own(hosts.Bound) {
		claim := hosts.Bound[name]
		if list(name, claim); found[claim.SSH].silent && !listed[hosts.Owner.ClusterID+name] {
			server := claim.Server(world.ServerTags{Owner: owner, Machine: name, Pool: claim.Pool, Role: claim.Role})
			server.State, server.Fault = world.ServerUnreachable, found[claim.SSH].problem
			inventory.Servers = append(inventory.Servers, server)
		}
	}
	return inventory, ctx.Err()
}

// A link cannot replace a file, so of two clusters only one gets the host.
const claimScript = `set -e
mkdir -p ` + nodedoc.StateDir + `
new=$(mktemp ` + nodedoc.ClaimPath + `.XXXXXX)
printf '%%s\n' %s >"$new"
sync "$new"
ln "$new" ` + nodedoc.ClaimPath + ` 2>/dev/null || true
rm "$new"
sync ` + nodedoc.StateDir

// CreateServer claims the host that has the machine's name.
func (p *Provider) CreateServer(ctx context.Context, req provider.ServerRequest) (world.Server, error) {
	claim, bound := p.Hosts().Bound[req.Tags.Machine]
	if !bound {
		return world.Server{}, fmt.Errorf("the identity has no host %s; run apply again", req.Tags.Machine)
	}
	found := p.inspect(ctx, claim)
	if found == (finding{}) {
		text, _ := json.Marshal(marker{world.TagFormat, req.Tags}) // Plain data always marshals.
		if _, err := p.run(ctx, claim, fmt.Sprintf(claimScript, remote.Quote(string(text)))); err != nil {
			return world.Server{}, fmt.Errorf("claim the host %s: %w", claim.SSH, err)
		}
		found = p.inspect(ctx, claim)
	}
	switch {
	case found.tags == nil:
		return world.Server{}, fmt.Errorf("claim the host %s: %s", claim.SSH, found.problem)
	case found.tags.Owner != req.Tags.Owner || found.tags.Machine != req.Tags.Machine:
		return world.Server{}, fmt.Errorf("the host %s is claimed as %s by cluster %s: %w", claim.SSH, found.tags.Machine, found.tags.Owner.ClusterName, provider.ErrNotOwned)
	}
	return claim.Server(*found.tags), nil
}

// StartServer is never needed, since a host is never known to be stopped.
func (*Provider) StartServer(_ context.Context, _ world.Owner, id string) (world.Server, error) {
	return world.Server{}, fmt.Errorf("%s is a static host, which Atoll cannot switch on; start it yourself", id)
}

// The agent takes the marker away last. With no agent, nothing but the marker and an upload can be there.
const wipeScript = `set -e
if [ -x ` + nodedoc.AgentPath + ` ]; then ` + nodedoc.AgentPath + ` wipe; fi
rm -rf ` + nodedoc.BlobDir + ` ` + nodedoc.AgentPath + ` ` + nodedoc.ClaimPath + `*
rmdir ` + nodedoc.StateDir + ` 2>/dev/null || true`

// DeleteServer takes all that is Atoll's off a host.
func (p *Provider) DeleteServer(ctx context.Context, owner world.Owner, id string) error {
	hosts := p.Hosts()
	var failure error
	for _, set := range []map[string]world.Claim{hosts.Wanted, hosts.Bound} {
		for _, name := range p.own(set) {
			claim := set[name]
			if claim.Server(world.ServerTags{Machine: name}).ID != id {
				continue
			}
			switch found := p.inspect(ctx, claim); {
			case found.silent:
				failure = fmt.Errorf("wipe the host %s: %s", claim.SSH, found.problem)
			case found.tags == nil || found.tags.Machine != name:
				failure = nil
			case found.tags.Owner.ClusterID != owner.ClusterID:
				failure = fmt.Errorf("wipe the host %s: %w", claim.SSH, provider.ErrNotOwned)
			default:
				_, err := p.run(ctx, claim, wipeScript)
				return err
			}
		}
	}
	return failure
}
