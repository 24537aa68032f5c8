//go:build linux

package network

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"

	"github.com/atoll-project/atoll/internal/localcloud/api"
)

const machineLink = "eth0"

// Port is a machine's connection to its site. Its methods must run inside the router.
type Port struct {
	Site    Site       `json:"site"`
	Address netip.Addr `json:"address"`
	// Links are further interfaces, and with LinksOnly the only ones.
	Links     []api.Link `json:"links,omitempty"`
	LinksOnly bool       `json:"linksOnly,omitempty"`
}

func (p Port) name() string { return portPrefix + hex.EncodeToString(p.Address.AsSlice()) }

// Plug gives a machine's new network namespace its link, address and default route.
func (p Port) Plug(machine *os.File) error {
	// The kernel may not yet have cleared away the link of the last boot.
	if err := p.Unplug(); err != nil {
		return err
	}
	if !p.LinksOnly {
		if err := addPair(p.name(), machineLink, hardwareAddress(p.Address), machine); err != nil {
			return err
		}
	}
	if err := errors.Join(p.Update(machine), p.plugLinks(machine)); err != nil {
		return err
	}
	return within(machine, func() error {
		// A new namespace copies this from the host, and a new server has it off.
		if err := setSysctl("ipv4/ip_forward", "0"); err != nil {
			return err
		}
		if err := (linkSetup{name: "lo"}).apply(); err != nil || p.LinksOnly {
			return err
		}
		if err := netlink.RouteAdd(&netlink.Route{Gw: p.Site.gateway().AsSlice()}); err != nil {
			return fmt.Errorf("add the default route: %w", err)
		}
		return nil
	})
}

func addPair(name, inside string, mac net.HardwareAddr, machine *os.File) error {
	pair := netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name, pair.PeerName, pair.PeerHardwareAddr, pair.PeerNamespace = name, inside, mac, netlink.NsFd(machine.Fd())
	if err := netlink.LinkAdd(pair); err != nil {
		return fmt.Errorf("make the link %s: %w", name, err)
	}
	return nil
}

// Update applies the site's settings to both ends of the link.
func (p Port) Update(machine *os.File) error {
	if p.LinksOnly {
		return nil
	}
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
