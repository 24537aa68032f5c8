//go:build linux

package harness

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/providertest"
	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/world"
)

// Passphrase opens Host.Key.
const Passphrase = "correct horse"

// Host is a local machine that is no cluster's: user ops has sudo, and sshd is on port 2222.
type Host struct {
	c       *Cluster
	server  world.Server
	signer  ssh.Signer
	Address netip.Addr
	// Key is the user's private key, and HostKey the host's public one.
	Key, HostKey string
	Private      ed25519.PrivateKey
}

const hostUserData = `#cloud-config
users:
- {name: ops, shell: /bin/bash, sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: [%s]}
ssh_keys: {ed25519_private: %s, ed25519_public: %s}
write_files:
- {path: /etc/ssh/sshd_config.d/port.conf, content: "Port 2222\n"}
`

// NewHost boots a host in a network of its own, which lasts until the test ends.
func (c *Cluster) NewHost(name string) *Host {
	c.t.Helper()
	check := func(err error) {
		if err != nil {
			c.t.Fatal(err)
		}
	}
	_, userKey, _ := ed25519.GenerateKey(nil)
	_, hostKey, _ := ed25519.GenerateKey(nil)
	user, _ := ssh.NewSignerFromKey(userKey)
	host, _ := ssh.NewSignerFromKey(hostKey)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(userKey, "", []byte(Passphrase))
	check(err)
	open, err := ssh.MarshalPrivateKey(hostKey, "")
	check(err)
	public := func(s ssh.Signer) string { return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(s.PublicKey()))) }
	quoted := func(text string) []byte { data, _ := json.Marshal(text); return data }
	h := &Host{c: c, signer: user, Key: string(pem.EncodeToMemory(locked)), HostKey: public(host), Private: userKey}

	cloud, err := c.cloud()
	check(err)
	owner := world.Owner{ClusterID: "somebody-else", ClusterName: "rack", Site: "here"}
	c.t.Cleanup(func() { check(providertest.Sweep(c.ctx(), cloud, owner.ClusterID)) })
	network, err := cloud.CreateNetwork(c.ctx(), provider.NetworkRequest{Owner: owner})
	check(err)
	h.server, err = cloud.CreateServer(c.ctx(), provider.ServerRequest{
		Tags: world.ServerTags{Owner: owner, Machine: name}, NetworkID: network.ID, Image: "debian-12",
		UserData: fmt.Appendf(nil, hostUserData, quoted(public(user)), quoted(string(pem.EncodeToMemory(open))), quoted(h.HostKey)),
	})
	check(err)
	h.Address = h.server.Address
	h.await()
	return h
}

func (h *Host) await() {
	h.c.Eventually("the host's first boot", func() error { _, err := h.try("test -e /run/cloud-init/result.json"); return err })
}

func (h *Host) try(script string) (string, error) {
	ctx, cancel := context.WithCancel(h.c.ctx())
	defer cancel()
	client, err := remote.Dial(ctx, remote.Target{
		Address: netip.AddrPortFrom(h.Address, 2222).String(), User: "ops", Signers: []ssh.Signer{h.signer}, Sudo: true,
		CheckHostKey: func(ssh.PublicKey) error { return nil },
	})
	if err != nil {
		return "", err
	}
	defer client.Close()
	var out, complaint strings.Builder
	if err := client.Run(ctx, remote.Command{Line: script, Stdout: &out, Stderr: &complaint}); err != nil {
		return "", fmt.Errorf("%w: %s", err, &complaint)
	}
	return out.String(), nil
}

// Run runs a script as root, which must succeed.
func (h *Host) Run(script string) string {
	h.c.t.Helper()
	out, err := h.try(script)
	if err != nil {
		h.c.t.Fatal(err)
	}
	return out
}

// WhileOff runs a function with the host switched off.
func (h *Host) WhileOff(run func()) {
	cloud, _ := h.c.cloud()
	_, _ = h.try("systemctl poweroff --force --force") // The connection ends with the machine.
	providertest.AwaitState(h.c.t, cloud, h.server.ID, world.ServerStopped)
	run()
	if _, err := cloud.StartServer(h.c.ctx(), h.server.Tags.Owner, h.server.ID); err != nil {
		h.c.t.Fatal(err)
	}
	h.await()
}
