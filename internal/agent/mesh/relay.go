//go:build linux

package mesh

import (
	"cmp"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

const (
	// keepAlive holds the way through NAT open between sites, and shows that a relay is there.
	keepAlive = 10 * time.Second
	// relaySilence is how long a relay may be unheard before the next takes its place.
	relaySilence = 3 * keepAlive
)

// hearing notes when each peer was last heard from.
type hearing map[wgtypes.Key]heard

type heard struct {
	bytes int64
	at    time.Time
}

func (h hearing) note(peers []wgtypes.Peer, now time.Time) {
	present := map[wgtypes.Key]bool{}
	for _, peer := range peers {
		present[peer.PublicKey] = true
		if last, known := h[peer.PublicKey]; !known || last.bytes != peer.ReceiveBytes {
			h[peer.PublicKey] = heard{peer.ReceiveBytes, now}
		}
	}
	for key := range h {
		if !present[key] {
			delete(h, key)
		}
	}
}

// relay chooses the machine that passes on packets between two that are both
// behind NAT. Both must choose the same, so they take the first that they hear in one fixed order.
func (h hearing) relay(roster nodedoc.Roster, now time.Time) string {
	public := slices.DeleteFunc(slices.Clone(roster.Peers), func(p nodedoc.Peer) bool { return !p.Address.IsValid() })
	slices.SortFunc(public, func(a, b nodedoc.Peer) int {
		return cmp.Or(cmp.Compare(a.RelayRank, b.RelayRank), cmp.Compare(a.Name, b.Name))
	})
	for _, peer := range public {
		key, _ := wgtypes.ParseKey(peer.Key)
		if last, known := h[key]; !known || now.Sub(last.at) < relaySilence {
			return peer.Name
		}
	}
	if len(public) == 0 {
		return ""
	}
	return public[0].Name
}
