package login

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/spec"
)

// VerifyBy sets how a target's host key is checked. A key is never trusted on first use.
func (l *Login) VerifyBy(target *remote.Target, hostKey string) (err error) {
	if hostKey == "" && l.Pinned != nil {
		if hostKey, err = l.Pinned(target.Address); err != nil {
			return err
		}
	}
	fingerprint := strings.TrimSpace(hostKey)
	if fingerprint == "" {
		return l.verifyByKnownHosts(target)
	}
	if !strings.HasPrefix(fingerprint, "SHA256:") {
		pinned, _, _, _, err := ssh.ParseAuthorizedKey([]byte(fingerprint))
		if err != nil {
			return errors.New("its hostKey is not a whole public key; copy the line from the host's /etc/ssh/ssh_host_ed25519_key.pub")
		}
		fingerprint, target.HostKeyAlgorithms = ssh.FingerprintSHA256(pinned), algorithmsOf(pinned)
	}
	target.CheckHostKey = func(key ssh.PublicKey) error {
		if cert, ok := key.(*ssh.Certificate); ok {
			key = cert.Key
		}
		if got := ssh.FingerprintSHA256(key); got != fingerprint {
			return fmt.Errorf("it has %s %s, and hostKey says %s; if the host was installed anew, correct hostKey", key.Type(), got, fingerprint)
		}
		return nil
	}
	return nil
}

func algorithmsOf(key ssh.PublicKey) []string {
	if key.Type() == ssh.KeyAlgoRSA {
		return []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}
	return []string{key.Type()}
}

// knownHosts also returns the keys that are on file for an address.
func (l *Login) knownHosts(address string) (check func(ssh.PublicKey) error, onFile []knownhosts.KnownKey, err error) {
	var files []string
	home, _ := os.UserHomeDir()
	for _, path := range []string{filepath.Join(home, ".ssh", "known_hosts"), "/etc/ssh/ssh_known_hosts"} {
		if _, err := os.Stat(path); err == nil {
			files = append(files, path)
		}
	}
	if l.KnownHosts != "" {
		files = append(files, spec.PathFrom(l.SpecPath, l.KnownHosts))
	}
	known, err := knownhosts.New(files...)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; correct that file, or give the host's key under hostKey", err)
	}
	check = func(key ssh.PublicKey) error { return known(address, &net.TCPAddr{}, key) }
	// A key that matches none lists them.
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if mismatch, ok := errors.AsType[*knownhosts.KeyError](check(nobody)); ok {
		onFile = mismatch.Want
	}
	return check, onFile, nil
}

// KnownKey returns a key that known_hosts has for an address, the same one whatever their order there.
func (l *Login) KnownKey(address string) (string, error) {
	_, onFile, err := l.knownHosts(address)
	if len(onFile) == 0 {
		return "", cmp.Or(err, fmt.Errorf("known_hosts does not have %s; give its key under hostKey", address))
	}
	preferred := slices.MaxFunc(onFile, func(a, b knownhosts.KnownKey) int {
		rank := func(k knownhosts.KnownKey) string { return strings.Replace(k.Key.Type(), ssh.KeyAlgoED25519, "z", 1) }
		return cmp.Compare(rank(a), rank(b))
	})
	return string(ssh.MarshalAuthorizedKey(preferred.Key)), nil
}

func (l *Login) verifyByKnownHosts(target *remote.Target) error {
	check, onFile, err := l.knownHosts(target.Address)
	if err != nil {
		return err
	}
	// A host has a key of each type, and must be asked for one that is on file.
	for _, entry := range onFile {
		target.HostKeyAlgorithms = append(target.HostKeyAlgorithms, algorithmsOf(entry.Key)...)
	}
	target.CheckHostKey = func(key ssh.PublicKey) error {
		err := check(key)
		mismatch, ok := errors.AsType[*knownhosts.KeyError](err)
		switch {
		case !ok:
			return err
		case len(mismatch.Want) == 0:
			return fmt.Errorf("known_hosts does not have it; check that the host's key is %s, and give that under hostKey", ssh.FingerprintSHA256(key))
		}
		return fmt.Errorf("it has %s, and line %d of %s has another; if the host was installed anew, correct that line",
			ssh.FingerprintSHA256(key), mismatch.Want[0].Line, mismatch.Want[0].Filename)
	}
	return nil
}
