//go:build linux

package local_test

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const curl = "curl -sS --max-time 20 "

// onHost runs a script in the tests' own network namespace.
func onHost(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput() //nolint:noctx // clean-ups run after the test's context ends
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// hostNetwork describes all that the cloud must leave as it was.
func hostNetwork(t *testing.T) string {
	t.Helper()
	return onHost(t, "ip -4 -o address; ip -4 route show table all; ip rule; nft list ruleset; grep -r . /proc/sys/net/ipv4/conf /proc/sys/net/ipv4/ip_forward | sort")
}

// The outside is a namespace beyond the host that has no route back to machines.
const hostUplink, outside = "198.51.100.1", "198.51.100.2"

// serveOutside makes the outside, with a web server that tells clients their address.
func serveOutside(t *testing.T) {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	host := must(netns.Get())(t)
	defer host.Close()
	far := must(netns.New())(t)
	defer far.Close()
	defer func() { check(t, netns.Set(host)) }()
	check(t, netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "far"}, PeerName: "uplink", PeerNamespace: netlink.NsFd(host)}))
	onHost(t, "ip address add "+outside+"/24 dev far; ip link set far up")
	serve(t, outside+":80", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, netip.MustParseAddrPort(r.RemoteAddr).Addr())
	})
	check(t, netns.Set(host))
	onHost(t, "ip address add "+hostUplink+"/24 dev uplink; ip link set uplink up")
	t.Cleanup(func() { onHost(t, "ip link delete uplink") })
}

func serve(t *testing.T, address string, handler http.HandlerFunc) {
	t.Helper()
	server := &http.Server{Handler: handler}
	go server.Serve(must(new(net.ListenConfig).Listen(t.Context(), "tcp", address))(t)) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { server.Close() })
}

func TestSitesReachEachOtherAndNothingElse(t *testing.T) {
	serveOutside(t)
	before := hostNetwork(t)
	first, second := newHome(t), newHome(t)
	east, west := first.site(t, "east", spec.Local{}), first.site(t, "west", spec.Local{MTU: 1300})
	apart := second.site(t, "east", spec.Local{})
	a, b, c := east.create(t, "a"), west.create(t, "b"), apart.create(t, "c")
	inEast, inWest, inApart := east.connect(t, a), west.connect(t, b), apart.connect(t, c)
	if b.Region != "west" || b.ProviderID != "local://"+b.ID || b.Address != b.PrivateAddress {
		t.Errorf("the server is %+v", b)
	}

	inWest.want(t, "cat /sys/class/net/eth0/mtu", "1300")
	inWest.run(t, fmt.Sprint("ping -c1 -W20 -M do -s 1272 ", a.Address))
	inEast.wantFailure(t, fmt.Sprint("ping -c1 -W20 -M do -s 1400 ", b.Address), "mtu = 1300")
	inApart.wantFailure(t, fmt.Sprint("ping -c1 -W20 ", a.Address), "Packet filtered")

	// More refusals than the kernel's usual allowance of ICMP errors.
	inEast.want(t, "for i in $(seq 12); do "+curl+outside+" 2>/dev/null; echo $?; ping -c1 -W5 "+outside+" | grep -o filtered; done | sort -u", "7\nfiltered")
	inEast.want(t, "cat /etc/resolv.conf", fmt.Sprint("nameserver ", east.network.Subnet.Addr().Next()))
	inEast.wantFailure(t, `bash -c 'exec 3<>/dev/udp/$(cut -d" " -f2 /etc/resolv.conf)/53; echo >&3; timeout 20 cat <&3'`, "Connection refused")
	onHost(t, `test -z "$(nft list ruleset)"; ! grep -r 1 /proc/sys/net/ipv4/conf/*/forwarding`)

	first.destroy(t)
	inApart.want(t, "hostname", "c")
	second.destroy(t)
	if after := hostNetwork(t); after != before {
		t.Errorf("the host's network was\n%s\nand is\n%s", before, after)
	}
}

func TestChangedSettingsReachRunningMachines(t *testing.T) {
	serveOutside(t)
	asked := make(chan string, 1)
	serve(t, hostUplink+":8080", func(w http.ResponseWriter, r *http.Request) {
		select {
		case asked <- r.URL.Path:
		default:
		}
		http.NotFound(w, r)
	})
	before := hostNetwork(t)
	h := newHome(t)
	s := h.site(t, "here", spec.Local{})
	sh := s.connect(t, s.create(t, "a"))
	change := func(settings spec.Local, outdated string) {
		t.Helper()
		listed := func() world.Network {
			return must(h.provider(t, "here", settings).Inventory(t.Context()))(t).Networks[0]
		}
		if got := listed().Outdated; got != outdated {
			t.Errorf("Outdated = %q, want %q", got, outdated)
		}
		if n := h.site(t, "here", settings).network; !reflect.DeepEqual(n, listed()) || n.ID != s.network.ID || n.Outdated != "" {
			t.Errorf("after the change the network is %+v and is listed as %+v", n, listed())
		}
	}

	mirror := "http://" + hostUplink + ":8080/debian"
	change(spec.Local{MTU: 9000, PackageMirror: mirror}, "mtu changes from 1500 to 9000, packageMirror changes")
	sh.run(t, fmt.Sprint("ping -c1 -W20 -M do -s 8972 ", s.network.Subnet.Addr().Next().Next()))
	sh.wantFailure(t, "apt-get update", "404")
	select {
	case path := <-asked:
		if path != "/debian/dists/bookworm/InRelease" {
			t.Errorf("apt asked the mirror for %s", path)
		}
	default:
		t.Error("apt did not ask the mirror")
	}
	sh.wantFailure(t, curl+outside, "Failed to connect")

	change(spec.Local{MTU: 9000, Internet: true}, "internet changes from false to true, packageMirror changes")
	sh.want(t, curl+outside, hostUplink)
	sh.want(t, "apt-get indextargets --no-release-info | grep -c "+hostUplink+" || true", "0")
	if left := must(isolate.Leftovers(t.Context(), h.path))(t); !slices.ContainsFunc(left, func(s string) bool { return strings.HasPrefix(s, "firewall ") }) {
		t.Error("Leftovers shows no firewall table of a network with NAT")
	}

	// Another home's coming and going must not take the way out with it.
	other := newHome(t)
	other.site(t, "here", spec.Local{Internet: true})
	other.destroy(t)
	sh.want(t, curl+outside, hostUplink)

	change(spec.Local{}, "mtu changes from 9000 to 1500, internet changes from true to false")
	sh.wantFailure(t, curl+outside, "Failed to connect")
	change(spec.Local{Internet: true}, "internet changes from false to true")
	h.destroy(t)
	if after := hostNetwork(t); after != before {
		t.Errorf("the host's network was\n%s\nand is\n%s", before, after)
	}
}

func TestHomesRaceForTheLastSubnets(t *testing.T) {
	// The host's routes and the request leave only 192.168.252.0/22.
	onHost(t, "ip route add blackhole 10.0.0.0/8; ip route add blackhole 172.16.0.0/12 table 7")
	t.Cleanup(func() { onHost(t, "ip route delete 10.0.0.0/8; ip route delete 172.16.0.0/12 table 7") })
	var avoid []netip.Prefix
	for third := 0; third < 252; third += 4 {
		avoid = append(avoid, netip.MustParsePrefix(fmt.Sprintf("192.168.%d.0/22", third)))
	}
	create := func(h *home) func() (world.Network, error) {
		p := h.provider(t, "here", spec.Local{})
		return func() (world.Network, error) {
			return p.CreateNetwork(t.Context(), provider.NetworkRequest{Owner: world.Owner{ClusterID: h.clusterID, Site: "here"}, Avoid: avoid})
		}
	}
	var race errgroup.Group
	subnets := make([]string, 4)
	for i := range subnets {
		run := create(newHome(t))
		race.Go(func() error {
			n, err := run()
			subnets[i] = n.Subnet.String()
			return err
		})
	}
	check(t, race.Wait())
	slices.Sort(subnets)
	if want := []string{"192.168.252.0/24", "192.168.253.0/24", "192.168.254.0/24", "192.168.255.0/24"}; !slices.Equal(subnets, want) {
		t.Errorf("the subnets are %v, want %v", subnets, want)
	}
	late := newHome(t)
	_, err := create(late)()
	wantError(t, err, "no /24 is free")
	late.wantNothing(t)
}
