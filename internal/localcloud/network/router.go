//go:build linux

package network

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Router is a cloud's own network namespace. It has no name and no mount on
// the host: it lasts while the cloud's server or any of its machines holds it.
// The host is the namespace of the caller. Its methods must not run concurrently.
type Router struct {
	namespace *os.File
	mark      string
}

// NewRouter makes a router. mark is ten hexadecimal digits unique to the cloud.
func NewRouter(mark string) (*Router, error) {
	router := &Router{mark: mark}
	err := visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		for _, setting := range [][2]string{
			{"ipv4/ip_forward", "1"},
			// A redirect would teach machines a way round the router.
			{"ipv4/conf/all/send_redirects", "0"},
			{"ipv4/conf/default/send_redirects", "0"},
			// Every refusal is answered, however many there are.
			{"ipv4/icmp_ratemask", "0"},
		} {
			if err := setSysctl(setting[0], setting[1]); err != nil {
				return err
			}
		}
		if err := setSysctl("bridge/bridge-nf-call-iptables", "0"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		rule := netlink.NewRule()
		rule.Priority, rule.Table = sitesPriority, unix.RT_TABLE_MAIN
		if err := netlink.RuleAdd(rule); err != nil {
			return fmt.Errorf("add a routing rule: %w", err)
		}
		if err := (linkSetup{name: "lo"}).apply(); err != nil {
			return err
		}
		router.namespace, err = os.Open(threadNamespace)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make the router's network namespace: %w", err)
	}
	return router, nil
}

// The router looks for a site that has the destination, and then for the way
// out of the site that the packet came from.
const (
	sitesPriority = 100
	exitPriority  = 200
)

// AdoptRouter takes over the router that an earlier server made.
func AdoptRouter(mark string, namespace *os.File) *Router {
	return &Router{namespace: namespace, mark: mark}
}

// Do runs work, and the processes that it starts, inside the router.
func (r *Router) Do(work func() error) error { return within(r.namespace, work) }

// LegAddress is the hardware address of a cloud's links on the host. Unlike an
// alias, it is set in the call that makes a link, so it always proves the owner.
func LegAddress(mark string) net.HardwareAddr {
	digits, _ := hex.DecodeString(mark)
	return append(net.HardwareAddr{0x02}, digits...)
}

// Claim picks a free subnet and makes its leg. The leg is named after the
// subnet, so the kernel lets only one of two clouds have it.
func (r *Router) Claim(avoid []netip.Prefix) (netip.Prefix, error) {
	taken, err := hostRanges()
	if err != nil {
		return netip.Prefix{}, err
	}
	taken = append(taken, avoid...)
	for _, subnet := range candidates() {
		if slices.ContainsFunc(taken, subnet.Overlaps) {
			continue
		}
		if err := r.addLeg(Site{Subnet: subnet}); !errors.Is(err, unix.EEXIST) {
			return subnet, err
		}
	}
	return netip.Prefix{}, fmt.Errorf("no /24 is free in %s: the host's routes and the cluster's own ranges cover them all; disconnect a VPN, or narrow the ranges in the spec", strings.Join(pools(), ", "))
}

func (r *Router) addLeg(site Site) error {
	leg := netlink.NewVeth(netlink.NewLinkAttrs())
	leg.Name, leg.HardwareAddr = site.leg(), LegAddress(r.mark)
	leg.PeerName, leg.PeerNamespace = site.routerLeg(), netlink.NsFd(r.namespace.Fd())
	if err := netlink.LinkAdd(leg); err != nil {
		return fmt.Errorf("make the link %s: %w", site.leg(), err)
	}
	return nil
}

// ownLeg returns the site's link on the host, or nil if that is missing or another cloud's.
func (r *Router) ownLeg(site Site) (netlink.Link, error) {
	leg, err := findLink(site.leg())
	if leg == nil || !bytes.Equal(leg.Attrs().HardwareAddr, LegAddress(r.mark)) {
		return nil, err
	}
	return leg, nil
}

// Connected reports whether the host has its link to the site.
func (r *Router) Connected(site Site) (bool, error) {
	leg, err := r.ownLeg(site)
	return leg != nil && leg.Attrs().Flags&net.FlagUp != 0, err
}

func (r *Router) ensureLeg(site Site) error {
	leg, err := r.ownLeg(site)
	if err != nil {
		return err
	}
	var peer netlink.Link
	if err := r.Do(func() (err error) { peer, err = findLink(site.routerLeg()); return err }); err != nil {
		return err
	}
	if leg != nil && peer != nil {
		return nil
	}
	// One end alone leads to an earlier router, or to another host namespace.
	if err := r.deleteLeg(site); err != nil {
		return err
	}
	taken, err := hostRanges()
	if err != nil {
		return err
	}
	// A wider route that came later, such as a VPN's, loses to the site's.
	clash := slices.ContainsFunc(taken, func(p netip.Prefix) bool { return p.Overlaps(site.Subnet) && p.Bits() >= site.Subnet.Bits() })
	if !clash {
		err = r.addLeg(site)
	}
	if clash || errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("something else on the host has taken the subnet %s (see \"ip route show table all\"): remove it, or destroy the cluster and make it again", site.Subnet)
	}
	return err
}

func (r *Router) deleteLeg(site Site) error {
	if err := r.Do(func() error { return deleteLink(site.routerLeg()) }); err != nil {
		return err
	}
	leg, err := r.ownLeg(site)
	if leg == nil {
		return err
	}
	return deleteLink(site.leg())
}

// Ensure makes the site match its settings, from whatever is left of it.
func (r *Router) Ensure(ctx context.Context, site Site) error {
	if err := r.ensureLeg(site); err != nil {
		return err
	}
	rules := site.exitRules()
	err := r.Do(func() error {
		// The rules come first, so that the way out is never unguarded.
		if err := setTable(ctx, site.bridge(), rules); err != nil {
			return err
		}
		return site.ensureBridge()
	})
	if err != nil {
		return err
	}
	if err := (linkSetup{name: site.leg(), mtu: site.Settings.MTU, address: site.linkAddress(site.host())}).apply(); err != nil {
		return err
	}
	if err := site.addIPv6(site.leg(), hostByte); err != nil {
		return err
	}
	if site.Settings.Internet {
		return r.openInternet(ctx, site)
	}
	return r.closeInternet(ctx, site)
}

// exitRules refuses what would leave the cloud. Such a packet goes back onto
// its own bridge, towards the host, with a destination outside the subnet.
func (s Site) exitRules() string {
	if s.Settings.Internet {
		return ""
	}
	exception := ""
	if mirror, ok := s.mirrorOnHost(); ok {
		exception = fmt.Sprintf("ip daddr %s tcp dport %d accept", mirror.Addr(), mirror.Port())
	}
	return fmt.Sprintf(`
		chain leaving {
			%[3]s
			meta l4proto tcp reject with tcp reset
			reject with icmp type admin-prohibited
		}
		chain forward {
			type filter hook forward priority 0;
			iifname %[1]q oifname %[1]q ip daddr != %[2]s rt ip nexthop %[4]s jump leaving
		}`, s.bridge(), s.Subnet, exception, s.host())
}

func (s Site) ensureBridge() error {
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name, bridge.HardwareAddr = s.bridge(), hardwareAddress(s.gateway())
	if err := netlink.LinkAdd(bridge); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("make the bridge %s: %w", s.bridge(), err)
	}
	for _, link := range []linkSetup{
		{name: s.routerLeg(), mtu: s.Settings.MTU, bridge: s.bridge()},
		{name: s.bridge(), mtu: s.Settings.MTU, address: s.linkAddress(s.gateway())},
	} {
		if err := link.apply(); err != nil {
			return err
		}
	}
	if err := s.addIPv6(s.bridge(), gatewayByte); err != nil {
		return err
	}
	rule := s.exitRule()
	if err := netlink.RouteReplace(&netlink.Route{Table: rule.Table, Gw: s.host().AsSlice()}); err != nil {
		return fmt.Errorf("add the route out of %s: %w", s.Subnet, err)
	}
	if err := netlink.RuleAdd(rule); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add the routing rule of %s: %w", s.Subnet, err)
	}
	return nil
}

func (s Site) exitRule() *netlink.Rule {
	octets := s.Subnet.Addr().As4()
	rule := netlink.NewRule()
	rule.Priority, rule.IifName = exitPriority, s.bridge()
	rule.Table = int(octets[0])<<16 | int(octets[1])<<8 | int(octets[2])
	return rule
}

// Remove deletes whatever exists of the site.
func (r *Router) Remove(ctx context.Context, site Site) error {
	if err := r.closeInternet(ctx, site); err != nil {
		return err
	}
	if err := r.deleteLeg(site); err != nil {
		return err
	}
	return r.Do(func() error {
		if err := netlink.RuleDel(site.exitRule()); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("delete the routing rule of %s: %w", site.Subnet, err)
		}
		if err := deleteLink(site.bridge()); err != nil {
			return err
		}
		return setTable(ctx, site.bridge(), "")
	})
}

// DropClaims deletes the legs of subnets that were claimed but are not among sites.
func (r *Router) DropClaims(sites []Site) error {
	return r.Do(func() error {
		links, err := dump(netlink.LinkList)
		if err != nil {
			return fmt.Errorf("list the router's links: %w", err)
		}
		for _, link := range links {
			name := link.Attrs().Name
			if strings.HasPrefix(name, routerLegPrefix) && !slices.ContainsFunc(sites, func(s Site) bool { return s.routerLeg() == name }) {
				if err := deleteLink(name); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
