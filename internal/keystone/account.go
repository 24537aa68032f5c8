// Package keystone logs in to an OpenStack cloud, for its provider and its DNS service.
package keystone

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/spec"
)

// computeVersion is the oldest that takes tags in a create.
const computeVersion = "2.52"

// Account is one region of one project. It is safe for concurrent use.
type Account struct {
	settings    spec.OpenStack
	accounts    *cloudhttp.Accounts
	credentials func() (credentials, error)
	// session holds the one value, which is nil until a login has succeeded.
	session chan *Session
}

// New does no I/O, so that a command that needs no cloud needs no credentials. env is os.Getenv, or what stands for it.
func New(settings spec.OpenStack, accounts *cloudhttp.Accounts, env func(string) string) *Account {
	return newAccount(settings, accounts, func() (credentials, error) { return environment(env).credentials(settings.Cloud, settings.Region) })
}

func newAccount(settings spec.OpenStack, accounts *cloudhttp.Accounts, find func() (credentials, error)) *Account {
	a := &Account{settings, accounts, find, make(chan *Session, 1)}
	a.session <- nil
	return a
}

// Session is the services of an account. It gets a new token when one expires.
type Session struct {
	Project, Region       string
	Budget                *cloudhttp.Budget
	Nova, Neutron, Glance *gophercloud.ServiceClient
	// Each of these is nil in a cloud that lacks it.
	Cinder, Octavia, Designate *gophercloud.ServiceClient
}

// Session logs in at its first call.
func (a *Account) Session(ctx context.Context) (s *Session, err error) {
	select {
	case s = <-a.session:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s == nil {
		s, err = a.login(ctx)
	}
	a.session <- s
	return s, err
}

func isLogin(address string) bool { return strings.HasSuffix(address, "/auth/tokens") }

func (a *Account) login(ctx context.Context) (*Session, error) {
	c, err := a.credentials()
	if err != nil {
		return nil, err
	}
	client, err := openstack.NewClient(c.auth.IdentityEndpoint)
	if address, _ := url.Parse(c.auth.IdentityEndpoint); err != nil || address == nil || address.Host == "" {
		return nil, fmt.Errorf("%s: auth_url is no URL; write it as https://HOST:5000/v3", c.source)
	}
	rate := a.settings.RequestsPerSecond
	s := &Session{Budget: a.accounts.Budget(
		fmt.Sprint(c.auth.IdentityEndpoint, c.auth.Username, c.auth.UserID, c.auth.ApplicationCredentialID), cloudhttp.Limits{PerSecond: float64(rate), Burst: 4 * rate, Writes: 8})}
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.TLSClientConfig, base.MaxIdleConnsPerHost = c.tls, 8
	client.UserAgent.Prepend("atoll")
	client.HTTPClient.Transport = &cloudhttp.Transport{
		Budget: s.Budget, Base: base, Credential: "X-Auth-Token", Secrets: []string{c.auth.Password, c.auth.ApplicationCredentialSecret},
		Harmless: func(r *http.Request) bool { return isLogin(r.URL.Path) },
	}
	// The transport turns a 401 into an error, so gophercloud's own renewal never sees one.
	client.RetryFunc = func(ctx context.Context, _, address string, _ *gophercloud.RequestOpts, err error, tries uint) error {
		if wrapped, is := errors.AsType[*url.Error](err); is {
			err = wrapped.Err
		}
		if !cloudhttp.HasStatus(err, http.StatusUnauthorized) || tries > 1 || isLogin(address) || client.ReauthFunc == nil {
			return err
		}
		if err := client.Reauthenticate(ctx, ""); err != nil {
			return loginFailure(c, err)
		}
		return nil
	}
	if err := openstack.AuthenticateV3(ctx, client, &c.auth, gophercloud.EndpointOpts{}); err != nil {
		return nil, loginFailure(c, err)
	}
	if err := s.findServices(ctx, client, c.where); err != nil {
		return nil, fmt.Errorf("log in with %s: %w", c.source, err)
	}
	return s, nil
}

func loginFailure(c credentials, err error) error {
	remedy := "check auth_url and the other settings"
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		remedy = "name the cloud's CA with cacert or OS_CACERT"
	} else if cloudhttp.HasStatus(err, http.StatusUnauthorized) {
		remedy = "the credentials are wrong, have expired or give no access to the project"
	}
	return fmt.Errorf("log in with %s: %w; %s", c.source, err, remedy)
}

func (s *Session) findServices(ctx context.Context, client *gophercloud.ProviderClient, where gophercloud.EndpointOpts) error {
	token, _ := client.GetAuthResult().(interface {
		ExtractProject() (*tokens.Project, error)
		ExtractServiceCatalog() (*tokens.ServiceCatalog, error)
	})
	if token == nil {
		return errors.New("the answer has no token; check auth_url")
	}
	project, projectErr := token.ExtractProject()
	catalog, err := token.ExtractServiceCatalog()
	if err = errors.Join(projectErr, err); err != nil {
		return err
	} else if project == nil {
		return errors.New("the token is for no project; add project_name or project_id")
	}
	if where.Region, err = regionIn(catalog, where.Region); err != nil {
		return err
	}
	s.Project, s.Region = project.ID, where.Region
	catalog.Entries = slices.DeleteFunc(catalog.Entries, func(e tokens.CatalogEntry) bool { return e.Type == "volume" || e.Type == "volumev2" })
	client.EndpointLocator = func(where gophercloud.EndpointOpts) (string, error) {
		// With a version it would ask each service, and fail for one that is down and never needed.
		where.Version = 0
		return openstack.V3Endpoint(ctx, client, catalog, where)
	}
	for _, service := range []struct {
		into     **gophercloud.ServiceClient
		find     func(*gophercloud.ProviderClient, gophercloud.EndpointOpts) (*gophercloud.ServiceClient, error)
		required string
	}{
		{&s.Nova, openstack.NewComputeV2, "Nova"}, {&s.Neutron, openstack.NewNetworkV2, "Neutron"}, {&s.Glance, openstack.NewImageV2, "Glance"},
		{&s.Cinder, openstack.NewBlockStorageV3, ""}, {&s.Octavia, openstack.NewLoadBalancerV2, ""}, {&s.Designate, openstack.NewDNSV2, ""},
	} {
		if found, err := service.find(client, where); err == nil {
			*service.into = found
		} else if service.required != "" {
			return fmt.Errorf("region %s has no %s endpoint of %s; check interface and the region", s.Region, where.Availability, service.required)
		}
	}
	s.Nova.Microversion = computeVersion
	return nil
}

// regionIn refuses to guess among several, since the wrong one would look like an empty cloud.
func regionIn(catalog *tokens.ServiceCatalog, wanted string) (string, error) {
	var regions []string
	for _, entry := range catalog.Entries {
		for _, endpoint := range entry.Endpoints {
			if region := cmp.Or(endpoint.RegionID, endpoint.Region); entry.Type == "compute" && !slices.Contains(regions, region) {
				regions = append(regions, region)
			}
		}
	}
	switch slices.Sort(regions); {
	case slices.Contains(regions, wanted):
		return wanted, nil
	case len(regions) == 0:
		return "", errors.New("the cloud has no Nova; check auth_url")
	case wanted != "":
		return "", fmt.Errorf("there is no region %q; use one of %s", wanted, strings.Join(regions, ", "))
	case len(regions) > 1:
		return "", fmt.Errorf("the cloud has several regions; set region to one of %s", strings.Join(regions, ", "))
	}
	return regions[0], nil
}
