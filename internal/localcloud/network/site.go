//go:build linux

// Package network wires the local cloud. Each site is a bridge in the cloud's
// router, a network namespace of its own, with one veth leg to the host.
// Routing between sites therefore involves nothing of the host's.
package network

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/localcloud/api"
)

// The layout of a subnet, by its last byte. The rest is kept for addresses that are not a machine's.
const (
	gatewayByte      = 1
	hostByte         = 2
	firstMachineByte = 10
	lastMachineByte  = 239
)

// A link's name is one of these and the digits of its subnet or address.
const (
	legPrefix       = "atoll"
	routerLegPrefix = "host"
	bridgePrefix    = "site"
	portPrefix      = "port"
)

// Site is one network.
type Site struct {
	Subnet   netip.Prefix        `json:"subnet"`
	Settings api.NetworkSettings `json:"settings"`
}

func (s Site) address(last byte) netip.Addr {
	bytes := s.Subnet.Addr().As4()
	bytes[3] = last
	return netip.AddrFrom4(bytes)
}

func (s Site) gateway() netip.Addr { return s.address(gatewayByte) }
func (s Site) host() netip.Addr    { return s.address(hostByte) }

func (s Site) digits() string    { return hex.EncodeToString(s.Subnet.Addr().AsSlice()[:3]) }
func (s Site) leg() string       { return legPrefix + s.digits() }
func (s Site) routerLeg() string { return routerLegPrefix + s.digits() }
func (s Site) bridge() string    { return bridgePrefix + s.digits() }

// NextAddress returns the first machine address after last that is not in use.
// Going round keeps a new machine from being mistaken for one just deleted.
func (s Site) NextAddress(last netip.Addr, used []netip.Addr) (netip.Addr, bool) {
	first, final := s.address(firstMachineByte), s.address(lastMachineByte)
	for range lastMachineByte - firstMachineByte + 1 {
		if last = last.Next(); last.Less(first) || final.Less(last) {
			last = first
		}
		if !slices.Contains(used, last) {
			return last, true
		}
	}
	return netip.Addr{}, false
}

// Resolvers returns the name servers for the site's machines. With no way out,
// that is the gateway, which refuses at once: CoreDNS does not start with none.
func (s Site) Resolvers() []netip.Addr {
	if s.Settings.Internet {
		if resolvers := hostResolvers(); len(resolvers) > 0 {
			return resolvers
		}
	}
	return []netip.Addr{s.gateway()}
}

// hostResolvers returns the host's name servers that a machine can reach,
// looking behind the loopback stubs of systemd-resolved and NetworkManager.
func hostResolvers() []netip.Addr {
	for _, path := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf"} {
		text, _ := os.ReadFile(path)
		if resolvers := parseResolvers(string(text)); len(resolvers) > 0 {
			return resolvers
		}
	}
	return nil
}

func parseResolvers(text string) (resolvers []netip.Addr) {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == "nameserver" {
			if addr, err := netip.ParseAddr(fields[1]); err == nil && addr.Is4() && !addr.IsLoopback() && !addr.IsUnspecified() {
				resolvers = append(resolvers, addr)
			}
		}
	}
	return resolvers
}

// mirrorOnHost returns where the package mirror listens, if its URL holds one of the host's own addresses.
func (s Site) mirrorOnHost() (netip.AddrPort, bool) {
	mirror, err := url.Parse(s.Settings.PackageMirror)
	if err != nil {
		return netip.AddrPort{}, false
	}
	port := mirror.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[mirror.Scheme]
	}
	target, err := netip.ParseAddrPort(mirror.Hostname() + ":" + port)
	if err != nil {
		return netip.AddrPort{}, false
	}
	routes, err := netlink.RouteGet(target.Addr().AsSlice())
	return target, err == nil && len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL
}

// pools are where subnets come from, best first: clear of the usual pod and
// service ranges, of Docker's first networks and of home routers.
func pools() []string { return []string{"10.160.0.0/11", "172.24.0.0/13", "192.168.128.0/17"} }

// candidates lists the subnets to try. The order within a range is random,
// because a cloud that has been stopped since the host restarted shows no claim on its own.
func candidates() (subnets []netip.Prefix) {
	for _, pool := range pools() {
		prefix := netip.MustParsePrefix(pool)
		base := prefix.Addr().As4()
		for _, n := range rand.Perm(1 << (24 - prefix.Bits())) {
			subnets = append(subnets, netip.PrefixFrom(netip.AddrFrom4([4]byte{base[0], base[1] + byte(n>>8), base[2] + byte(n), 0}), 24))
		}
	}
	return subnets
}

// hostRanges lists what the host routes in any table, and its own addresses.
func hostRanges() ([]netip.Prefix, error) {
	routes, err := dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	})
	if err != nil {
		return nil, fmt.Errorf("list the host's routes: %w", err)
	}
	addresses, err := hostAddresses()
	if err != nil {
		return nil, err
	}
	var ranges []netip.Prefix
	for _, route := range routes {
		// VPN clients write their default route as two halves.
		if prefix := toPrefix(route.Dst); prefix.Bits() > 1 {
			ranges = append(ranges, prefix)
		}
		if gateway, ok := netip.AddrFromSlice(route.Gw.To4()); ok {
			ranges = append(ranges, netip.PrefixFrom(gateway, 32))
		}
	}
	for _, address := range addresses {
		ranges = append(ranges, toPrefix(address.IPNet))
	}
	for _, resolver := range hostResolvers() {
		ranges = append(ranges, netip.PrefixFrom(resolver, 32))
	}
	return ranges, nil
}

func hostAddresses() ([]netlink.Addr, error) {
	addresses, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_V4) })
	if err != nil {
		return nil, fmt.Errorf("list the host's addresses: %w", err)
	}
	return addresses, nil
}

// dump repeats a listing that the kernel cut short because the list changed.
func dump[T any](list func() ([]T, error)) (items []T, err error) {
	for range 20 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

func toPrefix(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	addr, _ := netip.AddrFromSlice(network.IP.To4())
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addr, bits)
}

func (s Site) linkAddress(addr netip.Addr) *netlink.Addr {
	return &netlink.Addr{IPNet: &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(s.Subnet.Bits(), 32)}}
}

// hardwareAddress follows from the address, so that no ARP entry goes stale when a link is made again.
func hardwareAddress(addr netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x06, 0x00}, addr.AsSlice()...)
}
