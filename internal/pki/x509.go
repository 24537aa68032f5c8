// Package pki makes keys and certificates, for TLS and for SSH. It stores nothing.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/netip"
	"time"
)

const (
	authorityLife = 30 * 365 * 24 * time.Hour
	// backdate lets a machine whose clock is behind accept a new certificate.
	backdate = 10 * time.Minute
)

// Pair is a certificate and its key, in PEM.
type Pair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// Profile says whom a certificate is for.
type Profile struct {
	CommonName string
	Groups     []string
	DNSNames   []string
	Addresses  []netip.Addr
	Server     bool
	Client     bool
}

// NewAuthority makes a self-signed CA.
func NewAuthority(name string, now time.Time) (Pair, error) {
	return sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(authorityLife),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}, nil)
}

// Issue has the authority p sign a certificate for a new key.
func (p Pair) Issue(profile Profile, now time.Time, life time.Duration) (Pair, error) {
	authority, err := p.TLS()
	if err != nil {
		return Pair{}, fmt.Errorf("read the CA for %s: %w", profile.CommonName, err)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: profile.CommonName, Organization: profile.Groups},
		DNSNames:              profile.DNSNames,
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(life),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
	for _, address := range profile.Addresses {
		template.IPAddresses = append(template.IPAddresses, address.AsSlice())
	}
	if profile.Server {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if profile.Client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	return sign(template, &authority)
}

// TLS parses the pair.
func (p Pair) TLS() (tls.Certificate, error) { return tls.X509KeyPair([]byte(p.Cert), []byte(p.Key)) }

// ClientTLS returns settings that trust the authority p alone, with a fresh client certificate from it.
func (p Pair) ClientTLS(profile Profile, now time.Time, life time.Duration) (*tls.Config, error) {
	client, err := p.Issue(profile, now, life)
	if err != nil {
		return nil, err
	}
	certificate, err := client.TLS()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(p.Cert))
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}

// NewSigningKey makes a key for service-account tokens, in PEM.
func NewSigningKey() (string, error) {
	_, encoded, err := newKey()
	return encoded, err
}

// newKey uses P-256, which every Kubernetes client accepts and which takes microseconds to make.
func newKey() (*ecdsa.PrivateKey, string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, "", err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, encodePEM("EC PRIVATE KEY", der), err
}

func sign(template *x509.Certificate, authority *tls.Certificate) (Pair, error) {
	key, encoded, err := newKey()
	if err != nil {
		return Pair{}, err
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return Pair{}, fmt.Errorf("sign the certificate of %s: %w", template.Subject.CommonName, err)
	}
	return Pair{Cert: encodePEM("CERTIFICATE", der), Key: encoded}, nil
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
