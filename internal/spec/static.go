package spec

import (
	"fmt"
	"net/netip"
	"regexp"
)

// Static is a set of hosts that exist already.
type Static struct {
	User       string  `json:"user" default:"root" doc:"The user to log in as. Any but root needs sudo with no password."`
	Key        *Secret `json:"key,omitempty" doc:"Where the private key is found. Left out, ssh-agent and the usual files in ~/.ssh are tried."`
	Passphrase *Secret `json:"passphrase,omitempty" doc:"Where the key's passphrase is found. Left out, ssh-agent must have the key, or Atoll asks."`
	KnownHosts string  `json:"knownHosts,omitempty" example:"known_hosts" doc:"A file of host keys, relative to the spec, beside the usual ones."`
	MTU        int     `json:"mtu" default:"1500" min:"1360" max:"9000" doc:"The MTU of the hosts' network."`
}

// Host is one machine of a static provider.
type Host struct {
	Address        netip.Addr `json:"address" required:"true" doc:"Where Atoll and the other machines reach the host."`
	PrivateAddress netip.Addr `json:"privateAddress,omitzero" doc:"Where the provider's other hosts reach it, if they share a private network."`
	Port           int        `json:"port" default:"22" min:"1" max:"65535" doc:"The host's SSH port."`
	HostKey        string     `json:"hostKey,omitempty" example:"ssh-ed25519 AAAA" doc:"The host's public key or its SHA256 fingerprint. Left out, known_hosts must have it."`
}

func (*Static) traits() Traits { return Traits{} }

func (*Static) fillPool(pool *Pool, at *place) {
	if !at.at("count").given {
		pool.Count = len(pool.Hosts)
	}
	if !at.at("zones").given {
		pool.Zones = []string{defaultZone}
	}
}

func (s *Static) check(r *report, at *place, pools []placedPool) {
	checkLogin(r, s.User, s.Key, s.Passphrase, at)
	for _, pool := range pools {
		for field, set := range map[string]bool{"size": pool.Size != "", "image": pool.Image != "", "disk": pool.Disk != Disk{}} {
			if set {
				r.refuse(pool.at.at(field), &fault{"a static host is as it is, so Atoll cannot choose its " + field, "remove it"})
			}
		}
		if pool.Count != len(pool.Hosts) && pool.at.at("hosts").usable() {
			r.refuse(pool.at.at("count"), &fault{"a pool of static hosts has as many machines as it lists", "remove count, and list them under hosts"})
		}
		if len(pool.Zones) > 1 {
			r.refuse(pool.at.at("zones"), &fault{"Atoll cannot spread static hosts over zones", "make a pool for each zone"})
		}
	}
}

// checkHosts makes sure that a name and an address each stand for one machine.
func checkHosts(r *report, c *Cluster, root *place) {
	type endpoint struct {
		address netip.Addr
		port    int
	}
	generated := regexp.MustCompile(`^` + regexp.QuoteMeta(c.Name) + `-(.+)-[0-9]+$`)
	names, endpoints := map[string]*place{}, map[endpoint]*place{}
	for _, poolName := range sortedKeys(c.Pools) {
		pool, hosts := c.Pools[poolName], root.at("pools", poolName, "hosts")
		if kind := c.Providers[pool.Provider].Kind(); kind != "" && kind != "static" && hosts.given {
			r.refuse(hosts, &fault{"only a static provider has hosts", "give the pool a count, or such a provider"})
		}
		for _, name := range sortedKeys(pool.Hosts) {
			host, at := pool.Hosts[name], hosts.at(name)
			if r.full() || !at.usable() {
				continue
			}
			wrong := nameFault("host name", name)
			if match := generated.FindStringSubmatch(name); match != nil && c.Pools[match[1]].Count > len(c.Pools[match[1]].Hosts) {
				wrong = &fault{"a machine of the pool " + quote(match[1]) + " may get this name", "choose another"}
			}
			if first := names[name]; first != nil {
				wrong = &fault{"the name is taken by " + first.path(), "give each host its own: it is its Node's name"}
			}
			r.add(at.key, at, wrong)
			if first := endpoints[endpoint{host.Address, host.Port}]; first != nil {
				r.refuse(at.at("address"), &fault{fmt.Sprintf("%s has this address and port too", first.path()), "list each host once"})
			}
			names[name], endpoints[endpoint{host.Address, host.Port}] = at, at
			r.refuse(at.at("address"), c.ownRangeFault(host.Address))
			r.refuse(at.at("privateAddress"), c.ownRangeFault(host.PrivateAddress))
			checkHostKey(r, host.HostKey, at.at("hostKey"))
		}
	}
}

func (*Static) template() string {
	return `# A Kubernetes cluster on hosts that exist already: Debian 12 or 13, or Ubuntu 24.04.
# "atoll plan" shows what this file would change, and "atoll apply" does it.
apiVersion: atoll/v1
kind: Cluster
name: {{name}}

kubernetes:
  version: {{version}}

providers:
  rack:
    static:
      user: root            # any other needs sudo with no password
      # key: {file: rack.key}   # left out, ssh-agent and ~/.ssh are tried
    # ssh: {via: {address: jump.example, user: ops}}

pools:
  control:
    provider: rack
    role: control-plane
    hosts:                  # 1, 3 or 5; known_hosts must have their keys, or give hostKey
      control-1: {address: 192.0.2.11}
  workers:
    provider: rack
    hosts:
      worker-1: {address: 192.0.2.21}
      worker-2: {address: 192.0.2.22, port: 22}
`
}
