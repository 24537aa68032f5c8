//go:build linux

package mesh

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// path is how one peer is reached. Its endpoint is invalid for a peer that must call first.
type path struct {
	key       wgtypes.Key
	endpoint  netip.AddrPort
	keepAlive time.Duration
	allowed   []net.IPNet
}

// paths leaves out the peers that neither side can call, whose ranges go to the relay.
func paths(own nodedoc.Peer, roster nodedoc.Roster, relay string) []path {
	var all []path
	var relayed []net.IPNet
	relayAt := -1
	for _, peer := range roster.Peers {
		key, err := wgtypes.ParseKey(peer.Key)
		if peer.Name == own.Name || err != nil {
			continue
		}
		p := path{key: key, allowed: []net.IPNet{ipNet(netip.PrefixFrom(peer.MeshAddress, 32)), ipNet(peer.Pods)}}
		switch {
		case peer.Site == own.Site && peer.PrivateAddress.IsValid() && own.PrivateAddress.IsValid():
			p.endpoint = netip.AddrPortFrom(peer.PrivateAddress, nodedoc.MeshPort)
		case peer.Address.IsValid():
			p.endpoint = netip.AddrPortFrom(peer.Address, nodedoc.MeshPort)
		case !own.Address.IsValid():
			relayed = append(relayed, p.allowed...)
			continue
		}
		if peer.Site != own.Site || peer.Address.IsValid() != own.Address.IsValid() {
			p.keepAlive = keepAlive
		}
		if peer.Name == relay {
			relayAt = len(all)
		}
		all = append(all, p)
	}
	if relayAt >= 0 {
		all[relayAt].allowed = append(all[relayAt].allowed, relayed...)
	}
	return all
}

// peerChanges leads from the link's peers to the roster's, and notes the endpoints that it sets.
func peerChanges(self string, roster nodedoc.Roster, relay string, current []wgtypes.Peer, endpoints map[wgtypes.Key]netip.AddrPort) []wgtypes.PeerConfig {
	own := slices.IndexFunc(roster.Peers, func(p nodedoc.Peer) bool { return p.Name == self })
	// With no roster there is nothing to go by, and the peers that the kernel has kept stay.
	if own < 0 {
		return nil
	}
	extra := map[wgtypes.Key]wgtypes.Peer{}
	for _, peer := range current {
		extra[peer.PublicKey] = peer
	}
	var changes []wgtypes.PeerConfig
	for _, p := range paths(roster.Peers[own], roster, relay) {
		have, known := extra[p.key]
		delete(extra, p.key)
		moved := !known || endpoints[p.key] != p.endpoint
		if !moved && have.PersistentKeepaliveInterval == p.keepAlive && sameRanges(have.AllowedIPs, p.allowed) {
			continue
		}
		change := wgtypes.PeerConfig{PublicKey: p.key, PersistentKeepaliveInterval: &p.keepAlive, ReplaceAllowedIPs: true, AllowedIPs: p.allowed}
		if endpoints[p.key] = p.endpoint; moved && p.endpoint.IsValid() {
			change.Endpoint = net.UDPAddrFromAddrPort(p.endpoint)
		}
		changes = append(changes, change)
	}
	for key := range extra {
		delete(endpoints, key)
		changes = append(changes, wgtypes.PeerConfig{PublicKey: key, Remove: true})
	}
	return changes
}

func sameRanges(a, b []net.IPNet) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(x net.IPNet) bool {
		return !slices.ContainsFunc(b, func(y net.IPNet) bool { return x.String() == y.String() })
	})
}

func ipNet(prefix netip.Prefix) net.IPNet {
	return net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
