//go:build linux

package network

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
)

const machineLink = "eth0"

// Port is a machine's connection to its site. Its methods must run inside the router.
type Port struct {
	Site    Site       `json:"site"`
	Address netip.Addr `json:"address"`
}

func (p Port) name() string { return portPrefix + hex.EncodeToString(p.Address.AsSlice()) }

// Plug gives a machine's new network namespace its link, address and default route.
func (p Port) Plug(machine *os.File) error {
	// The kernel may not yet have cleared away the link of the last boot.
	if err := p.Unplug(); err != nil {
		return err
	}
	pair := netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name = p.name()
	pair.PeerName, pair.PeerHardwareAddr, pair.PeerNamespace = machineLink, hardwareAddress(p.Address), netlink.NsFd(machine.Fd())
	if err := netlink.LinkAdd(pair); err != nil {
		return fmt.Errorf("make the link %s: %w", p.name(), err)
	}
	if err := p.Update(machine); err != nil {
		return err
	}
	return within(machine, func() error {
		// A new namespace copies this from the host, and a new server has it off.
		if err := setSysctl("ipv4/ip_forward", "0"); err != nil {
			return err
		}
		if err := (linkSetup{name: "lo"}).apply(); err != nil {
			return err
		}
		if err := netlink.RouteAdd(&netlink.Route{Gw: p.Site.gateway().AsSlice()}); err != nil {
			return fmt.Errorf("add the default route: %w", err)
		}
		return nil
	})
}

// Update applies the site's settings to both ends of the link.
func (p Port) Update(machine *os.File) error {
	mtu := p.Site.Settings.MTU
	if err := (linkSetup{name: p.name(), mtu: mtu, bridge: p.Site.bridge()}).apply(); err != nil {
		return err
	}
	return within(machine, func() error {
		if err := (linkSetup{name: machineLink, mtu: mtu, address: p.Site.linkAddress(p.Address)}).apply(); err != nil {
			return err
		}
		return p.Site.addIPv6(machineLink, p.Address.As4()[3])
	})
}

// Unplug deletes the link if it exists.
func (p Port) Unplug() error { return deleteLink(p.name()) }
