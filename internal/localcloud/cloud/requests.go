//go:build linux

package cloud

import (
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/cgroup"
	"github.com/atoll-project/atoll/internal/localcloud/image"
)

const (
	minMTU, maxMTU   = 576, 65535
	maxUserDataBytes = 256 << 10
)

var (
	hostName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$`)
	// plainURL leaves out all that has a meaning in a line of apt's sources.
	plainURL = regexp.MustCompile(`^https?://[\w.~:/@%+=,!*()-]+$`)
)

func sizeLimits(size string) (cgroup.Limits, error) {
	const gib = 1 << 30
	switch size {
	case "", "unlimited":
		return cgroup.Limits{}, nil
	case "small":
		return cgroup.Limits{CPUs: 1, MemoryBytes: 2 * gib}, nil
	case "medium":
		return cgroup.Limits{CPUs: 2, MemoryBytes: 4 * gib}, nil
	case "large":
		return cgroup.Limits{CPUs: 4, MemoryBytes: 8 * gib}, nil
	}
	return cgroup.Limits{}, api.Errorf(api.Invalid, "the local cloud has no size %q: use one of unlimited, small, medium, large", size)
}

func checkNetworkRequest(req api.NetworkRequest) error {
	if req.Key == "" {
		return api.Errorf(api.Invalid, "a network needs a key")
	}
	if mtu := req.Settings.MTU; mtu < minMTU || mtu > maxMTU {
		return api.Errorf(api.Invalid, "a network cannot have the MTU %d: use one from %d to %d", mtu, minMTU, maxMTU)
	}
	if req.Settings.PackageMirror == "" {
		return nil
	}
	return checkMirror(req.Settings.PackageMirror)
}

// checkMirror does not quote the URL, which may hold a password.
func checkMirror(mirror string) error {
	parsed, err := url.Parse(mirror)
	if err != nil || parsed.Hostname() == "" || !plainURL.MatchString(mirror) {
		return api.Errorf(api.Invalid, "the package mirror is not a plain URL: write it as http://HOST/PATH, with no space, query or fragment")
	}
	if addr, _ := netip.ParseAddr(parsed.Hostname()); addr.IsLoopback() || parsed.Hostname() == "localhost" {
		return api.Errorf(api.Invalid, "the package mirror is on %s, which on a machine is the machine itself: use another of the host's IPv4 addresses", parsed.Hostname())
	}
	return nil
}

func checkServerRequest(req api.ServerRequest) (image.Image, error) {
	switch {
	case req.Key == "":
		return image.Image{}, api.Errorf(api.Invalid, "a server needs a key")
	case !hostName.MatchString(req.Name):
		return image.Image{}, api.Errorf(api.Invalid, "%q cannot be a host name: use up to 63 lower-case letters, digits, dots and hyphens", req.Name)
	case !filepath.IsAbs(req.Cache):
		return image.Image{}, api.Errorf(api.Invalid, "the cache %q must be given by its absolute path", req.Cache)
	case len(req.UserData) > maxUserDataBytes:
		return image.Image{}, api.Errorf(api.Invalid, "the user data has %d bytes: shorten it to %d", len(req.UserData), maxUserDataBytes)
	}
	if _, err := sizeLimits(req.Size); err != nil {
		return image.Image{}, err
	}
	found, err := image.Find(req.Image)
	if err != nil {
		return image.Image{}, api.Errorf(api.Invalid, "%v", err)
	}
	return found, nil
}
