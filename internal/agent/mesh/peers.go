//go:build linux

package mesh

import (
	"net"
	"net/netip"
	"slices"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// peerChanges leads from the link's peers to the roster's, and notes the endpoints that it sets.
func peerChanges(self string, roster nodedoc.Roster, current []wgtypes.Peer, endpoints map[wgtypes.Key]netip.AddrPort) []wgtypes.PeerConfig {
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
	for _, peer := range roster.Peers {
		key, err := wgtypes.ParseKey(peer.Key)
		if peer.Name == self || err != nil {
			continue
		}
		endpoint := netip.AddrPortFrom(peer.Address, nodedoc.MeshPort)
		if peer.Site == roster.Peers[own].Site && peer.PrivateAddress.IsValid() {
			endpoint = netip.AddrPortFrom(peer.PrivateAddress, nodedoc.MeshPort)
		}
		allowed := []net.IPNet{ipNet(netip.PrefixFrom(peer.MeshAddress, 32)), ipNet(peer.Pods)}
		have, known := extra[key]
		delete(extra, key)
		if known && endpoints[key] == endpoint && sameRanges(have.AllowedIPs, allowed) {
			continue
		}
		endpoints[key] = endpoint
		changes = append(changes, wgtypes.PeerConfig{
			PublicKey: key, Endpoint: net.UDPAddrFromAddrPort(endpoint), ReplaceAllowedIPs: true, AllowedIPs: allowed,
		})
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
