package spec

import (
	"net/netip"
	"regexp"
)

// Access says who may reach the machines.
type Access struct {
	SSHFrom []netip.Prefix `json:"sshFrom,omitempty" example:"[203.0.113.0/24]" doc:"Where SSH may come from. Left out, anywhere. The cluster's own machines always may."`
	APIFrom []netip.Prefix `json:"apiFrom,omitempty" example:"[203.0.113.0/24]" doc:"Where the Kubernetes API may be reached from. Left out, anywhere."`
}

// SSH says how a provider's machines are reached.
type SSH struct {
	Via *Via `json:"via,omitempty" doc:"A jump host that connections to the provider's machines go through."`
}

// Via is a pool of bastions, or else a host that others run.
type Via struct {
	Pool       string  `json:"pool,omitempty" example:"gate" doc:"A pool with the role bastion."`
	Address    string  `json:"address,omitempty" example:"jump.shop.example" doc:"The address or name of a host that others run."`
	Port       int     `json:"port,omitempty" example:"2222" min:"1" max:"65535" doc:"Its SSH port. The default is 22."`
	User       string  `json:"user,omitempty" example:"ops" doc:"The user to log in as. The default is root."`
	Key        *Secret `json:"key,omitempty" doc:"Where the private key is found. Left out, ssh-agent and the usual files in ~/.ssh are tried."`
	Passphrase *Secret `json:"passphrase,omitempty" doc:"Where the key's passphrase is found. Left out, ssh-agent must have the key, or Atoll asks."`
	HostKey    string  `json:"hostKey,omitempty" example:"ssh-ed25519 AAAA" doc:"The host's public key or its SHA256 fingerprint. Left out, known_hosts must have it."`
}

var (
	userSyntax    = regexp.MustCompile(`^[A-Za-z0-9_][-A-Za-z0-9_.@]{0,63}$`)
	hostKeySyntax = regexp.MustCompile(`^(SHA256:[A-Za-z0-9+/]{43}|(ssh|ecdsa)-[-a-z0-9]+ [A-Za-z0-9+/]+=*( .*)?)\n?$`)
)

func checkAccess(r *report, c *Cluster, root *place) {
	checkRanges(r, c.Access.SSHFrom, root.at("access", "sshFrom"))
	checkRanges(r, c.Access.APIFrom, root.at("access", "apiFrom"))
	for _, name := range sortedKeys(c.Providers) {
		if via := c.Providers[name].SSH.Via; via != nil && !r.full() {
			checkVia(r, c, name, *via, root)
		}
	}
}

func checkVia(r *report, c *Cluster, provider string, via Via, root *place) {
	at := root.at("providers", provider, "ssh", "via")
	if (via.Pool == "") == (via.Address == "") {
		r.refuse(at, &fault{"a jump host is either a pool or an address", "give it exactly one of pool and address"})
		return
	}
	if via.Address != "" {
		if _, err := netip.ParseAddr(via.Address); err != nil && !isDomain(via.Address) {
			r.refuse(at.at("address"), &fault{quote(via.Address) + " is neither an address nor a name", "write it in lower case, and give a port under port"})
		}
		checkLogin(r, via.User, via.Key, via.Passphrase, at)
		checkHostKey(r, via.HostKey, at.at("hostKey"))
		return
	}
	for _, field := range []string{"port", "user", "key", "passphrase", "hostKey"} {
		if at.at(field).given {
			r.refuse(at.at(field), &fault{"Atoll logs in to its own bastions with the cluster's keys", "remove it"})
		}
	}
	if !checkReference(r, at.at("pool"), root.at("pools"), "pool", via.Pool, c.Pools) {
		return
	}
	switch pool := c.Pools[via.Pool]; {
	case pool.Role != Bastion || pool.Count == 0 || pool.Private():
		r.refuse(at.at("pool"), &fault{"the pool " + quote(via.Pool) + " has no bastion that can be reached", "give it `role: bastion`, a public address and at least one machine"})
	case c.Providers[provider].Static != nil || c.Providers[pool.Provider].Static != nil:
		r.refuse(at.at("pool"), &fault{"static hosts are reached before any pool exists, so they neither use nor form a pool of bastions", "name the jump host by its address"})
	}
}

func checkLogin(r *report, user string, key, passphrase *Secret, at *place) {
	if user != "" && !userSyntax.MatchString(user) {
		r.refuse(at.at("user"), &fault{quote(user) + " is not a user's name", "write the name alone"})
	}
	if key != nil {
		checkSecret(r, *key, at.at("key"))
	}
	if passphrase != nil {
		checkSecret(r, *passphrase, at.at("passphrase"))
	}
}

// checkHostKey quotes no value, in case a private key was put there.
func checkHostKey(r *report, key string, at *place) {
	if key != "" && !hostKeySyntax.MatchString(key) {
		r.refuse(at, &fault{"this is not a public host key", "copy the line from the host's /etc/ssh/ssh_host_ed25519_key.pub"})
	}
}
