// Package login reaches hosts that Atoll did not create, the way that ssh would:
// with the operator's keys or agent, and by a pinned host key or known_hosts.
package login

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/secret"
	"github.com/atoll-project/atoll/internal/spec"
)

// Login is one user with one set of keys. Nothing is read until the first dial.
type Login struct {
	User            string
	Key, Passphrase *spec.Secret
	// KnownHosts is a further file of host keys, or empty.
	KnownHosts string
	// Sudo runs every command as root.
	Sudo     bool
	SpecPath string
	Secrets  secret.Finder
	// Pinned, if set, stands in for known_hosts. It gives what KnownKey found on another host.
	Pinned func(address string) (string, error)
	// Ask prompts for a passphrase. It is nil with no terminal.
	Ask func(prompt string) (string, error)
	// Via, if set, gives the jump host.
	Via func(context.Context) (*remote.Client, error)

	once    sync.Once
	signers []ssh.Signer
	err     error
}

// Dial connects to host:port. hostKey is a public key, a fingerprint or empty.
func (l *Login) Dial(ctx context.Context, address, hostKey string) (*remote.Client, error) {
	l.once.Do(func() { l.signers, l.err = l.loadSigners(ctx) })
	if l.err != nil {
		return nil, l.err
	}
	target := remote.Target{Address: address, User: l.User, Signers: l.signers, Sudo: l.Sudo && l.User != "root"}
	err := l.VerifyBy(&target, hostKey)
	if err == nil && l.Via != nil {
		target.Via, err = l.Via(ctx)
	}
	if err != nil {
		return nil, err
	}
	client, err := remote.Dial(ctx, target)
	if errors.Is(err, remote.ErrLogin) {
		return nil, fmt.Errorf("%w; check the user, and that its authorized_keys has the key", err)
	}
	return client, err
}

func (l *Login) loadSigners(ctx context.Context) ([]ssh.Signer, error) {
	held := agentSigners(ctx)
	if l.Key != nil {
		text, err := l.Secrets(*l.Key)
		if err != nil {
			return nil, fmt.Errorf("the SSH key: %w", err)
		}
		signer, err := l.unlock([]byte(text+"\n"), l.Key.File+l.Key.Env, held)
		return []ssh.Signer{signer}, err
	}
	home, _ := os.UserHomeDir()
	var locked error
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		path := filepath.Join(home, ".ssh", name)
		text, err := os.ReadFile(path)
		if err != nil {
			continue
		}
		// A key that nobody named is worth a question only if there is no other.
		signer, err := ssh.ParsePrivateKey(text)
		if err != nil && (len(held) == 0 || l.Passphrase != nil) {
			signer, err = l.unlock(text, path, nil)
		}
		if locked = err; err == nil {
			held = append(held, signer)
		}
	}
	if len(held) == 0 {
		return nil, errors.Join(locked, errors.New("there is no SSH key to log in with; name one under key, or add one to ssh-agent"))
	}
	return held, nil
}

// agentSigners keeps its connection for as long as the process runs.
func agentSigners(ctx context.Context) []ssh.Signer {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	signers, _ := agent.NewClient(conn).Signers() // An agent that fails has no keys.
	return signers
}

// unlock opens a key by its passphrase, or finds it in the agent, or asks.
func (l *Login) unlock(text []byte, where string, held []ssh.Signer) (ssh.Signer, error) {
	signer, err := ssh.ParsePrivateKey(text)
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	var public ssh.PublicKey
	if isLocked {
		public = locked.PublicKey
	} else if err == nil {
		return signer, nil
	} else {
		// As for ssh, a public key names one in the agent.
		public, _, _, _, _ = ssh.ParseAuthorizedKey(text)
	}
	for _, candidate := range held {
		if public != nil && ssh.FingerprintSHA256(candidate.PublicKey()) == ssh.FingerprintSHA256(public) {
			return candidate, nil
		}
	}
	var passphrase string
	switch {
	case !isLocked:
		return nil, fmt.Errorf("the SSH key %s is no private key in OpenSSH or PEM form; name the file without .pub", where)
	case l.Passphrase != nil:
		passphrase, err = l.Secrets(*l.Passphrase)
	case l.Ask != nil:
		passphrase, err = l.Ask("Passphrase of " + where + ": ")
	default:
		return nil, fmt.Errorf("the SSH key %s has a passphrase; add the key to ssh-agent, or set passphrase in the spec", where)
	}
	if err != nil {
		return nil, fmt.Errorf("the passphrase of the SSH key %s: %w", where, err)
	}
	if signer, err = ssh.ParsePrivateKeyWithPassphrase(text, []byte(passphrase)); err != nil {
		return nil, fmt.Errorf("the passphrase does not open the SSH key %s; correct it", where)
	}
	return signer, nil
}
