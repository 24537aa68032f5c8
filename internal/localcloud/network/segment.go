//go:build linux

package network

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/localcloud/api"
)

// A segment is a bridge in the router that has no leg to the host, and stays until the router goes.
// Two may have the same range, so the router's own addresses on them have routing tables of their own.
const segmentPriority = 50

func segmentNumber(l api.Link) uint32 { return crc32.ChecksumIEEE([]byte(l.Segment)) }
func segmentBridge(l api.Link) string { return fmt.Sprintf("seg%08x", segmentNumber(l)) }

func rangeOf(l api.Link) *net.IPNet {
	return &net.IPNet{IP: l.Address.Masked().Addr().AsSlice(), Mask: net.CIDRMask(l.Address.Bits(), 32)}
}

func unless(harmless unix.Errno, err error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

func ensureSegment(l api.Link) (netlink.Link, error) {
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name, bridge.HardwareAddr = segmentBridge(l), hardwareAddress(l.Address.Masked().Addr())
	if err := errors.Join(unless(unix.EEXIST, netlink.LinkAdd(bridge)), linkSetup{name: bridge.Name, mtu: l.MTU}.apply()); err != nil {
		return nil, fmt.Errorf("make the bridge %s: %w", bridge.Name, err)
	}
	return netlink.LinkByName(bridge.Name)
}

// plugLinks needs no undoing: the links go with the machine's namespace.
func (p Port) plugLinks(machine *os.File) error {
	for i, l := range p.Links {
		outside, inside := fmt.Sprintf("%s-%d", p.name(), i), fmt.Sprint("eth", i+1)
		if _, err := ensureSegment(l); err != nil {
			return err
		}
		if err := errors.Join(deleteLink(outside), addPair(outside, inside, hardwareAddress(l.Address.Addr()), machine)); err != nil {
			return err
		}
		address := &netlink.Addr{IPNet: &net.IPNet{IP: l.Address.Addr().AsSlice(), Mask: rangeOf(l).Mask}}
		if err := errors.Join(
			linkSetup{name: outside, mtu: l.MTU, bridge: segmentBridge(l)}.apply(),
			within(machine, linkSetup{name: inside, mtu: l.MTU, address: address}.apply),
		); err != nil {
			return err
		}
		if l.Via.IsValid() {
			if err := within(machine, func() error { return netlink.RouteAdd(&netlink.Route{Gw: l.Via.AsSlice()}) }); err != nil {
				return fmt.Errorf("add the default route: %w", err)
			}
		}
	}
	return nil
}

// Attach gives the router an address on a segment, or takes it away. The zero link is none.
func (r *Router) Attach(l api.Link, attached bool) error {
	if !l.Address.IsValid() {
		return nil
	}
	return r.Do(func() error {
		bridge, err := ensureSegment(l)
		if err != nil {
			return err
		}
		own, rule := &netlink.Addr{IPNet: single(l.Address.Addr())}, netlink.NewRule()
		rule.Priority, rule.Src, rule.Table = segmentPriority, own.IPNet, int(1<<30|segmentNumber(l)>>2)
		if !attached {
			return errors.Join(unless(unix.ENOENT, netlink.RuleDel(rule)), unless(unix.EADDRNOTAVAIL, netlink.AddrDel(bridge, own)))
		}
		return errors.Join(
			netlink.AddrReplace(bridge, own),
			netlink.RouteReplace(&netlink.Route{LinkIndex: bridge.Attrs().Index, Dst: rangeOf(l), Table: rule.Table, Scope: netlink.SCOPE_LINK}),
			unless(unix.EEXIST, netlink.RuleAdd(rule)),
		)
	})
}

// Gateway lets a segment's machines reach the sites through NAT. Segments that have one need ranges of their own.
func (r *Router) Gateway(ctx context.Context, l api.Link, open bool) error {
	return r.Do(func() error {
		bridge, err := ensureSegment(l)
		if err != nil {
			return err
		}
		own := &netlink.Addr{IPNet: &net.IPNet{IP: l.Address.Addr().AsSlice(), Mask: rangeOf(l).Mask}}
		if !open {
			return errors.Join(unless(unix.EADDRNOTAVAIL, netlink.AddrDel(bridge, own)), setTable(ctx, segmentBridge(l), ""))
		}
		return errors.Join(netlink.AddrReplace(bridge, own), setTable(ctx, segmentBridge(l), fmt.Sprintf(`
			chain forward {
				type filter hook forward priority 0;
				ct status dnat accept
				oifname %[1]q iifname != %[1]q ct state != { established, related } drop
			}
			chain postrouting {
				type nat hook postrouting priority 100;
				ip saddr %[2]s oifname "%[3]s*" masquerade
				ip saddr %[2]s ct status dnat masquerade
			}`, segmentBridge(l), l.Address.Masked(), bridgePrefix)))
	})
}

// Translate turns an address into the one inside it and back, as clouds do whose machines have only private ones.
func (r *Router) Translate(ctx context.Context, a api.Address, exists bool) error {
	if !a.IP.Is4() {
		return nil
	}
	rules := ""
	if exists && a.Inside.IsValid() {
		for _, o := range a.Admit {
			match := ""
			if o.Protocol == "icmp" || o.Protocol == "tcp" || o.Protocol == "udp" {
				match = "meta l4proto " + o.Protocol
			}
			if o.Port != 0 {
				match += fmt.Sprint(" th dport ", o.Port)
			}
			rules += fmt.Sprintf("ip daddr %s ip saddr %s %s dnat to %s\n", a.IP, o.From, match, a.Inside)
		}
		// Its way out comes before the gateway's.
		rules = fmt.Sprintf(`
			chain prerouting {
				type nat hook prerouting priority -100;
				%[1]s
			}
			chain postrouting {
				type nat hook postrouting priority 90;
				ip saddr %[2]s oifname "%[4]s*" snat to %[3]s
				ip saddr %[2]s ct status dnat snat to %[3]s
			}`, rules, a.Inside, a.IP, bridgePrefix)
	}
	return r.Do(func() error { return setTable(ctx, fmt.Sprintf("nat%x", a.IP.AsSlice()), rules) })
}
