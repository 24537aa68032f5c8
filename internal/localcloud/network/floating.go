//go:build linux

package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Floating addresses are allocated from these last bytes.
const firstFloatingByte, lastFloatingByte = 240, 254

// address6 is in the site's IPv6 network, a unique local /64 that follows from its subnet.
func (s Site) address6(last byte) netip.Addr {
	v4 := s.Subnet.Addr().As4()
	return netip.AddrFrom16([16]byte{0xfd, 0x61, 0x74, 0x6f, 0x6c, v4[0], v4[1], v4[2], 15: last})
}

// Address6 is the IPv6 address of the machine that has an IPv4 one.
func (s Site) Address6(machine netip.Addr) netip.Addr { return s.address6(machine.As4()[3]) }

// NextFloating returns the first floating address that is not in use.
func (s Site) NextFloating(ipv6 bool, used []netip.Addr) (netip.Addr, bool) {
	for last := byte(firstFloatingByte); last <= lastFloatingByte; last++ {
		address := s.address(last)
		if ipv6 {
			address = s.address6(last)
		}
		if !slices.Contains(used, address) {
			return address, true
		}
	}
	return netip.Addr{}, false
}

// Reserved reports whether an address is the site's gateway, or the host's anywhere.
func (s Site) Reserved(address netip.Addr) bool {
	routes, err := netlink.RouteGet(address.AsSlice())
	return address == s.gateway() || address == s.address6(gatewayByte) || (err == nil && len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL)
}

func single(address netip.Addr) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(address.BitLen(), address.BitLen())}
}

// addIPv6 gives a link an address in the site's IPv6 network, unless the kernel has IPv6 off.
func (s Site) addIPv6(name string, last byte) error {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.AddrReplace(link, &netlink.Addr{IPNet: &net.IPNet{IP: s.address6(last).AsSlice(), Mask: net.CIDRMask(64, 128)}, Flags: unix.IFA_F_NODAD})
	}
	if err == nil || errors.Is(err, unix.EACCES) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EAFNOSUPPORT) {
		return nil
	}
	return fmt.Errorf("give the link %s its IPv6 address: %w", name, err)
}

// onBothEnds runs work on the site's link on the host, and on its bridge in the router. A link that is gone is left out.
func (r *Router) onBothEnds(site Site, work func(netlink.Link) error) error {
	leg, err := r.ownLeg(site)
	if leg != nil {
		err = work(leg)
	}
	return errors.Join(err, r.onBridge(site, work))
}

func (r *Router) onBridge(site Site, work func(netlink.Link) error) error {
	return r.Do(func() error {
		bridge, err := findLink(site.bridge())
		if bridge == nil {
			return err
		}
		return work(bridge)
	})
}

// Route makes the host and the other sites look for an address at this site,
// whatever network it is from. Whoever answers for it there has it.
func (r *Router) Route(site Site, address netip.Addr, routed bool) error {
	return r.onBothEnds(site, func(link netlink.Link) error {
		route := &netlink.Route{LinkIndex: link.Attrs().Index, Dst: single(address), Scope: netlink.SCOPE_LINK}
		if !routed {
			if err := netlink.RouteDel(route); !errors.Is(err, unix.ESRCH) {
				return err
			}
			return nil
		}
		// Not a replace, which would take the address from another cloud on this host.
		if err := netlink.RouteAdd(route); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("route %s to %s: %w", address, link.Attrs().Name, err)
		}
		return nil
	})
}

// Steer sends an address's packets to one machine of the site or, with none, to the router. Nobody is asked who has it.
func (r *Router) Steer(site Site, address, machine netip.Addr, routed bool) error {
	hop := cmp.Or(machine, site.gateway())
	if address.Is6() {
		hop = site.Address6(hop)
	}
	return r.onBothEnds(site, func(link netlink.Link) error {
		route := &netlink.Route{LinkIndex: link.Attrs().Index, Dst: single(address)}
		if routed && (machine.IsValid() || link.Attrs().Name != site.bridge()) {
			route.Gw = hop.AsSlice()
			return netlink.RouteReplace(route)
		}
		if err := netlink.RouteDel(route); !errors.Is(err, unix.ESRCH) {
			return err
		}
		return nil
	})
}

// Hold makes the router itself answer for an address at a site, for a balancer.
func (r *Router) Hold(site Site, address netip.Addr, held bool) error {
	err := r.onBridge(site, func(bridge netlink.Link) error {
		own := &netlink.Addr{IPNet: single(address), Flags: unix.IFA_F_NODAD}
		if held {
			return netlink.AddrReplace(bridge, own)
		}
		if err := netlink.AddrDel(bridge, own); !errors.Is(err, unix.EADDRNOTAVAIL) {
			return err
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("move the address %s: %w", address, err)
	}
	// The host may remember a machine that had the address. It fails if it does not.
	return r.onBothEnds(site, func(link netlink.Link) error {
		_ = netlink.NeighDel(&netlink.Neigh{LinkIndex: link.Attrs().Index, IP: address.AsSlice()})
		return nil
	})
}

// Hide puts a machine behind NAT, or undoes that. Other sites then see it as the
// site's gateway, and can only answer it. The host is on every site's own network.
func (r *Router) Hide(ctx context.Context, p Port, hidden bool) error {
	rules := ""
	if hidden {
		rules = fmt.Sprintf(`
		chain forward {
			type filter hook forward priority 0;
			ip daddr %[1]s iifname != %[2]q ct state != { established, related } drop
		}
		chain postrouting {
			type nat hook postrouting priority 100;
			ip saddr %[1]s oifname != %[2]q snat to %[3]s
		}`, p.Address, p.Site.bridge(), p.Site.gateway())
	}
	return r.Do(func() error { return setTable(ctx, p.name(), rules) })
}
