//go:build linux

package mesh

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

func peer(n byte, site string) nodedoc.Peer {
	return nodedoc.Peer{
		Name: fmt.Sprint("m", n), Site: site, Key: wgtypes.Key{n}.String(),
		Address: netip.AddrFrom4([4]byte{192, 0, 2, n}), PrivateAddress: netip.AddrFrom4([4]byte{172, 16, 0, n}),
		MeshAddress: netip.AddrFrom4([4]byte{10, 250, 0, n}), Pods: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 128, n, 0}), 24),
	}
}

func TestOnlyPeersThatDifferAreTouched(t *testing.T) {
	endpoints := map[wgtypes.Key]netip.AddrPort{}
	var link []wgtypes.Peer
	want := func(peers []nodedoc.Peer, wanted ...string) {
		t.Helper()
		var got []string
		for _, change := range peerChanges("m1", nodedoc.Roster{Peers: peers}, "", link, endpoints) {
			link = slices.DeleteFunc(link, func(p wgtypes.Peer) bool { return p.PublicKey == change.PublicKey })
			if change.Remove {
				got = append(got, fmt.Sprint("remove ", change.PublicKey[0]))
				continue
			}
			got, link = append(got, change.Endpoint.IP.String()), append(link, wgtypes.Peer{PublicKey: change.PublicKey, AllowedIPs: change.AllowedIPs, PersistentKeepaliveInterval: *change.PersistentKeepaliveInterval})
		}
		if !slices.Equal(got, wanted) {
			t.Errorf("got %q, want %q", got, wanted)
		}
	}
	want([]nodedoc.Peer{peer(1, "a"), peer(2, "a"), peer(3, "b")}, "172.16.0.2", "192.0.2.3")
	want([]nodedoc.Peer{peer(1, "a"), peer(2, "a"), peer(4, "a")}, "172.16.0.4", "remove 3")
	want(nil)
}

func TestTwoMachinesBehindNATMeetAtARelayThatIsHeard(t *testing.T) {
	hidden := func(p nodedoc.Peer) nodedoc.Peer {
		p.Address = netip.Addr{}
		return p
	}
	roster := nodedoc.Roster{Peers: []nodedoc.Peer{hidden(peer(1, "a")), hidden(peer(2, "b")), peer(3, "c"), peer(4, "c")}}
	roster.Peers[2].RelayRank = 1
	start, heard := time.Now(), hearing{}
	link := []wgtypes.Peer{{PublicKey: wgtypes.Key{3}}, {PublicKey: wgtypes.Key{4}}}
	for _, c := range []struct {
		after time.Duration
		relay byte
	}{{0, 4}, {relaySilence / 2, 4}, {relaySilence, 3}} {
		link[0].ReceiveBytes++
		heard.note(link, start.Add(c.after))
		for _, p := range paths(roster.Peers[0], roster, heard.relay(roster, start.Add(c.after))) {
			if relays := len(p.allowed) == 4; p.key[0] == 2 || relays != (p.key[0] == c.relay) || p.keepAlive == 0 {
				t.Errorf("after %s the path to m%d is %+v; want m2 behind m%d", c.after, p.key[0], p, c.relay)
			}
		}
	}
	if called := paths(roster.Peers[2], roster, ""); len(called) != 3 || called[0].endpoint.IsValid() {
		t.Errorf("a public machine has the paths %+v; want it to wait for those behind NAT", called)
	}
}

func TestOnlyANewerRosterOfTheSameClusterIsKept(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	for _, c := range []struct {
		cluster       string
		offered, held int64
	}{{"ours", 2, 2}, {"ours", 1, 2}, {"theirs", 9, 2}, {"ours", 3, 3}} {
		err := store.Offer(nodedoc.Roster{Format: nodedoc.Format, ClusterID: c.cluster, Revision: c.offered})
		if got := store.Roster().Revision; got != c.held || (err != nil) != (c.cluster == "theirs") {
			t.Errorf("%+v: holds %d, %v", c, got, err)
		}
	}
}
