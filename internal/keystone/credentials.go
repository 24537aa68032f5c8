package keystone

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"go.yaml.in/yaml/v3"
)

const largestFile = 1 << 20

// credentials is what OpenStack's own client would log in with.
type credentials struct {
	auth   gophercloud.AuthOptions
	where  gophercloud.EndpointOpts
	tls    *tls.Config
	caFile string
	// source says where they were found.
	source string
}

// environment is os.Getenv, or what stands for it.
type environment func(string) string

func (env environment) credentials(cloud, region string) (c credentials, err error) {
	var entry, secure clouds.Cloud
	if cloud = cmp.Or(cloud, env("OS_CLOUD")); cloud == "" {
		if entry, c.source = env.cloud(), "the OS_ variables"; entry.AuthInfo.AuthURL == "" {
			return c, errors.New("OS_AUTH_URL is not set; source the cloud's openrc file, or name an entry of clouds.yaml with `cloud:`")
		}
	} else if entry, secure, c.source, err = env.entry(cloud); err != nil {
		return c, err
	}
	options := []clouds.ParseOption{clouds.WithCloudName("it"), clouds.WithCloudsYAML(asFile(entry)), clouds.WithSecureYAML(asFile(secure))}
	if c.caFile = cmp.Or(env("OS_CACERT"), secure.CACertFile, entry.CACertFile); strings.HasPrefix(c.caFile, "~/") {
		c.caFile = filepath.Join(env("HOME"), c.caFile[2:])
	}
	if region != "" {
		options = append(options, clouds.WithRegion(region))
	}
	if c.auth, c.where, c.tls, err = clouds.Parse(options...); err != nil {
		return c, fmt.Errorf("%s: %w; correct that setting", c.source, err)
	}
	// The file that a dashboard hands out has no password.
	c.auth.Password = cmp.Or(c.auth.Password, env("OS_PASSWORD"))
	if err := settle(&c.auth); err != nil {
		return c, fmt.Errorf("%s: %w", c.source, err)
	}
	return c, nil
}

func asFile(entry clouds.Cloud) io.Reader {
	text, _ := yaml.Marshal(clouds.Clouds{Clouds: map[string]clouds.Cloud{"it": entry}}) // Plain data always marshals.
	return bytes.NewReader(text)
}

// cloud reads more of the variables than gophercloud does, which knows no separate domains for the user and the project.
func (env environment) cloud() clouds.Cloud {
	return clouds.Cloud{RegionName: env("OS_REGION_NAME"), Interface: cmp.Or(env("OS_INTERFACE"), env("OS_ENDPOINT_TYPE")), AuthInfo: &clouds.AuthInfo{
		AuthURL: env("OS_AUTH_URL"), Token: env("OS_TOKEN"), Username: env("OS_USERNAME"), UserID: cmp.Or(env("OS_USER_ID"), env("OS_USERID")),
		ProjectID: cmp.Or(env("OS_PROJECT_ID"), env("OS_TENANT_ID")), ProjectName: cmp.Or(env("OS_PROJECT_NAME"), env("OS_TENANT_NAME")),
		UserDomainID: env("OS_USER_DOMAIN_ID"), UserDomainName: env("OS_USER_DOMAIN_NAME"),
		ProjectDomainID: env("OS_PROJECT_DOMAIN_ID"), ProjectDomainName: env("OS_PROJECT_DOMAIN_NAME"),
		DomainID: env("OS_DOMAIN_ID"), DomainName: env("OS_DOMAIN_NAME"),
		ApplicationCredentialID: env("OS_APPLICATION_CREDENTIAL_ID"), ApplicationCredentialName: env("OS_APPLICATION_CREDENTIAL_NAME"),
		ApplicationCredentialSecret: env("OS_APPLICATION_CREDENTIAL_SECRET"),
	}}
}

// entry finds a cloud in clouds.yaml, and its secrets in secure.yaml.
func (env environment) entry(cloud string) (entry, secure clouds.Cloud, source string, err error) {
	directories := []string{".", filepath.Join(cmp.Or(env("XDG_CONFIG_HOME"), filepath.Join(env("HOME"), ".config")), "openstack"), "/etc/openstack"}
	path, all, err := readClouds(env("OS_CLIENT_CONFIG_FILE"), "clouds", directories)
	if err == nil && path == "" {
		err = fmt.Errorf("there is no clouds.yaml in %s; put it there, or set OS_CLIENT_CONFIG_FILE", strings.Join(directories, ", "))
	}
	if err != nil {
		return entry, secure, "", err
	}
	entry, exists := all[cloud]
	if !exists {
		return entry, secure, "", fmt.Errorf("%s has no cloud %q; add it under clouds, or use one of: %s", path, cloud, strings.Join(slices.Sorted(maps.Keys(all)), ", "))
	}
	_, secrets, err := readClouds(env("OS_CLIENT_SECURE_FILE"), "secure", append([]string{filepath.Dir(path)}, directories...))
	entry.AuthInfo = cmp.Or(entry.AuthInfo, &clouds.AuthInfo{})
	return entry, secrets[cloud], fmt.Sprintf("the cloud %q in %s", cloud, path), err
}

// quotedValue is how the parser shows a value, which may be a password.
var quotedValue = regexp.MustCompile("`[^`]*`|anchor '[^']*'")

// readClouds reads the given file or else the first that it finds. It returns no path if there is none.
func readClouds(given, name string, directories []string) (string, map[string]clouds.Cloud, error) {
	paths := []string{given}
	if given == "" {
		paths = nil
		for _, directory := range directories {
			paths = append(paths, filepath.Join(directory, name+".yaml"), filepath.Join(directory, name+".yml"))
		}
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) && given == "" {
			continue
		} else if err != nil {
			return "", nil, fmt.Errorf("%w; make the file readable, or name another", err)
		}
		text, err := io.ReadAll(io.LimitReader(file, largestFile+1))
		if err = errors.Join(err, file.Close()); err == nil && len(text) > largestFile {
			err = errors.New("it is larger than 1 MiB")
		}
		var all clouds.Clouds
		if err == nil {
			err = yaml.Unmarshal(text, &all)
		}
		if err != nil {
			return "", nil, fmt.Errorf("%s: %s; correct the file", path, strings.Join(strings.Fields(quotedValue.ReplaceAllString(err.Error(), "value")), " "))
		}
		return path, all.Clouds, nil
	}
	return "", nil, nil
}

// settle keeps one way to log in. Users' files often say more than Keystone takes, and leave out the default domain.
func settle(auth *gophercloud.AuthOptions) error {
	auth.AllowReauth = true
	switch {
	case auth.IdentityEndpoint == "":
		return errors.New("it has no auth_url; add Keystone's address")
	case auth.ApplicationCredentialSecret != "":
		auth.Password, auth.TokenID, auth.Scope = "", "", nil
	case auth.Password != "":
		auth.TokenID = ""
	case auth.TokenID != "":
		*auth = gophercloud.AuthOptions{IdentityEndpoint: auth.IdentityEndpoint, TokenID: auth.TokenID}
		return nil
	default:
		return errors.New("it has no password, application credential or token; add one, in secure.yaml if you like, or set OS_PASSWORD")
	}
	domain := func(id, name string) (string, string) {
		if id == "" && name != "" {
			return "", name
		}
		return cmp.Or(id, "default"), ""
	}
	if scope := auth.Scope; scope != nil && scope.ProjectName != "" {
		if scope.DomainID+scope.DomainName == "" {
			scope.DomainID, scope.DomainName = auth.DomainID, auth.DomainName
		}
		scope.DomainID, scope.DomainName = domain(scope.DomainID, scope.DomainName)
	}
	if auth.DomainID, auth.DomainName = domain(auth.DomainID, auth.DomainName); auth.UserID != "" {
		auth.Username, auth.DomainID, auth.DomainName = "", "", ""
	}
	return nil
}
