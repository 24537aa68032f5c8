package pki

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"golang.org/x/crypto/ssh"
)

// SSHSeed is the secret from which a cluster's SSH keys are derived.
type SSHSeed []byte

func (s SSHSeed) derive(purpose string) ed25519.PrivateKey {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(purpose))
	return ed25519.NewKeyFromSeed(mac.Sum(nil))
}

func (s SSHSeed) userCA() (ssh.Signer, error) { return ssh.NewSignerFromKey(s.derive("user CA")) }
func (s SSHSeed) hostCA() (ssh.Signer, error) { return ssh.NewSignerFromKey(s.derive("host CA")) }

// UserCA is the key that machines accept logins from, in authorized_keys form.
func (s SSHSeed) UserCA() (string, error) {
	ca, err := s.userCA()
	if err != nil {
		return "", err
	}
	return string(ssh.MarshalAuthorizedKey(ca.PublicKey())), nil
}

// ThrowawayHostKey is the host key in a machine's user data. It is derived, so
// that a run after a crash can still verify the machine.
func (s SSHSeed) ThrowawayHostKey(machine string) (privatePEM string, public ssh.PublicKey, err error) {
	key := s.derive("first host key of " + machine)
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return "", nil, err
	}
	public, err = ssh.NewPublicKey(key.Public())
	return string(pem.EncodeToMemory(block)), public, err
}

// Login makes a key with a certificate that logs in as root for a short while.
func (s SSHSeed) Login(operator string, now time.Time, life time.Duration) (ssh.Signer, error) {
	ca, err := s.userCA()
	if err != nil {
		return nil, err
	}
	_, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return nil, err
	}
	cert := &ssh.Certificate{
		Key:             signer.PublicKey(),
		CertType:        ssh.UserCert,
		KeyId:           operator,
		ValidPrincipals: []string{"root"},
		ValidAfter:      uint64(now.Add(-backdate).Unix()),
		ValidBefore:     uint64(now.Add(life).Unix()),
		Permissions:     ssh.Permissions{Extensions: map[string]string{"permit-pty": "", "permit-port-forwarding": ""}},
	}
	if err := cert.SignCert(rand.Reader, ca); err != nil {
		return nil, err
	}
	return ssh.NewCertSigner(cert, signer)
}

// SignHostKey certifies that a key, in authorized_keys form, is one server's.
func (s SSHSeed) SignHostKey(authorizedKey, serverID string) (string, error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(authorizedKey))
	if err != nil {
		return "", fmt.Errorf("read the host key of server %s: %w", serverID, err)
	}
	ca, err := s.hostCA()
	if err != nil {
		return "", err
	}
	cert := &ssh.Certificate{Key: key, CertType: ssh.HostCert, KeyId: serverID, ValidPrincipals: []string{serverID}, ValidBefore: ssh.CertTimeInfinity}
	if err := cert.SignCert(rand.Reader, ca); err != nil {
		return "", err
	}
	return string(ssh.MarshalAuthorizedKey(cert)), nil
}

// CheckHostKey accepts only this cluster's certificate for this very server, so
// a reused address is no obstacle and a changed key is.
func (s SSHSeed) CheckHostKey(key ssh.PublicKey, serverID string) error {
	ca, err := s.hostCA()
	if err != nil {
		return err
	}
	cert, ok := key.(*ssh.Certificate)
	if !ok || cert.CertType != ssh.HostCert || !bytes.Equal(cert.SignatureKey.Marshal(), ca.PublicKey().Marshal()) {
		return errors.New("it is not signed by this cluster")
	}
	return new(ssh.CertChecker).CheckCert(serverID, cert)
}
