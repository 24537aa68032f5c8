//go:build linux

package mesh

import (
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// The firewall opens SSH, the API and VRRP to these marks. They have a table of
// their own, so that a new machine changes no other's document.
const peerRules = `table inet atoll-peers
delete table inet atoll-peers
table inet atoll-peers {
	set v4 { type ipv4_addr; }
	set v6 { type ipv6_addr; }
	chain admit {
		type filter hook input priority mangle; policy accept;
		meta l4proto != { tcp, 112 } accept
		ip saddr @v4 meta mark set meta mark | %#[1]x
		ip6 saddr @v6 meta mark set meta mark | %#[1]x
	}
}
`

// marker keeps the table that marks the packets of the roster's machines.
type marker struct {
	revision int64
	listing  string
}

func listMarks(ctx context.Context) string {
	out, _ := exec.CommandContext(ctx, "/usr/sbin/nft", "--stateless", "list", "table", "inet", "atoll-peers").Output() // With no table there is no output.
	return string(out)
}

func (m *marker) keep(ctx context.Context, roster nodedoc.Roster) error {
	if m.revision == roster.Revision && m.listing != "" && m.listing == listMarks(ctx) {
		return nil
	}
	var script strings.Builder
	fmt.Fprintf(&script, peerRules, nodedoc.PeerMark)
	for _, peer := range roster.Peers {
		for _, address := range []netip.Addr{peer.Address, peer.PrivateAddress} {
			if address.Is4() {
				fmt.Fprintf(&script, "add element inet atoll-peers v4 { %s }\n", address)
			} else if address.Is6() {
				fmt.Fprintf(&script, "add element inet atoll-peers v6 { %s }\n", address.WithZone(""))
			}
		}
	}
	load := exec.CommandContext(ctx, "/usr/sbin/nft", "-f", "-")
	load.Stdin = strings.NewReader(script.String())
	if out, err := load.CombinedOutput(); err != nil {
		return fmt.Errorf("let the roster's machines through the firewall: %w: %s", err, out)
	}
	m.revision, m.listing = roster.Revision, listMarks(ctx)
	return nil
}
