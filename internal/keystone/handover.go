package keystone

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"os"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/spec"
)

// portable is credentials that need no file or variable.
type portable struct {
	Format                                        int
	URL, User, UserID, Password, Domain, DomainID string
	Project, ProjectID, Token                     string
	Application, ApplicationID, ApplicationSecret string
	Scope                                         *gophercloud.AuthScope
	Region                                        string
	Interface                                     gophercloud.Availability
	CA, Client                                    []byte
	Insecure                                      bool
}

// Export returns the credentials as Handed takes them, and contacts nothing.
func (a *Account) Export() (string, error) {
	c, err := a.credentials()
	if err != nil {
		return "", err
	}
	p := portable{
		1, c.auth.IdentityEndpoint, c.auth.Username, c.auth.UserID, c.auth.Password, c.auth.DomainName, c.auth.DomainID, c.auth.TenantName, c.auth.TenantID, c.auth.TokenID,
		c.auth.ApplicationCredentialName, c.auth.ApplicationCredentialID, c.auth.ApplicationCredentialSecret, c.auth.Scope, c.where.Region, c.where.Availability, nil, nil, false,
	}
	if c.caFile != "" {
		p.CA, err = os.ReadFile(c.caFile)
	}
	settings := cmp.Or(c.tls, &tls.Config{})
	p.Insecure = settings.InsecureSkipVerify
	for _, pair := range settings.Certificates {
		key, unknown := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
		p.Client, err = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), errors.Join(err, unknown)
		for _, cert := range pair.Certificate {
			p.Client = append(p.Client, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})...)
		}
	}
	text, _ := json.Marshal(p) // Plain data always marshals.
	return string(text), err
}

// Handed is New for credentials that were exported on another host.
func Handed(settings spec.OpenStack, accounts *cloudhttp.Accounts, exported func() (string, error)) *Account {
	return newAccount(settings, accounts, func() (c credentials, err error) {
		text, err := exported()
		var p portable
		if err != nil || json.Unmarshal([]byte(text), &p) != nil || p.Format != 1 {
			return c, cmp.Or(err, errors.New("the controller's OpenStack credentials cannot be read; run atoll apply"))
		}
		c = credentials{
			auth: gophercloud.AuthOptions{
				IdentityEndpoint: p.URL, Username: p.User, UserID: p.UserID, Password: p.Password, DomainName: p.Domain, DomainID: p.DomainID, TenantName: p.Project, TenantID: p.ProjectID,
				TokenID: p.Token, ApplicationCredentialName: p.Application, ApplicationCredentialID: p.ApplicationID, ApplicationCredentialSecret: p.ApplicationSecret,
				Scope: p.Scope, AllowReauth: p.Token == "",
			},
			where: gophercloud.EndpointOpts{Region: p.Region, Availability: p.Interface}, tls: &tls.Config{InsecureSkipVerify: p.Insecure}, source: "the credentials of the last apply",
		}
		if len(p.CA) > 0 {
			c.tls.RootCAs = x509.NewCertPool()
			c.tls.RootCAs.AppendCertsFromPEM(p.CA)
		}
		if len(p.Client) > 0 {
			c.tls.Certificates = make([]tls.Certificate, 1)
			c.tls.Certificates[0], err = tls.X509KeyPair(p.Client, p.Client)
		}
		return c, err
	})
}
