//go:build linux && long

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/dns/knot"
)

const sitesSpec = `apiVersion: atoll/v1
kind: Cluster
name: shop
kubernetes:
  version: 1.34.3
downloads: {source: %s}
providers:
  east: {local: {}}
  west:
    local: {mtu: 1400}
    ssh: {via: {pool: gate}}
  rack:
    static: {user: ops, key: {file: rack.key}, passphrase: {env: RACK_PASSPHRASE}}
pools:
  control: {provider: east, role: control-plane, count: 1}
  edge: {provider: east, role: balancer, count: 2}
  web: {provider: east, count: 1}
  gate: {provider: west, role: bastion, count: 1}
  far: {provider: west, count: 1, publicAddress: false}
  racked:
    provider: rack
    publicAddress: false
    hosts:
      rack-1: {address: %s, port: 2222, hostKey: %s}
addresses:
  www: {provider: east}
  www6: {provider: east, family: ipv6}
balancers:
  www:
    pools: [edge]
    addresses: [www, www6]
    names:
      www.shop.example: {}
    listeners:
      http:
        port: 80
        to: {pools: [web, far, racked], port: 30080}
        algorithm: least-connections
        check: {protocol: http, path: "/?a=%%20", status: 200}
      v1: {port: 81, to: {pools: [web, far, racked], port: 30081}, proxyProtocol: v1, algorithm: source-ip}
      v2: {port: 82, to: {pools: [web, far, racked], port: 30081}, proxyProtocol: v2}
      closed: {port: 22, to: {pools: [web], port: 30080}, allow: [203.0.113.0/24]}
      udp: {port: 80, protocol: udp, to: {pools: [web, far, racked], port: 30082}}
dns:
  shop.example:
    ttl: 2s
    rfc2136: {server: "%s", keyName: atoll, secret: {env: TSIG_SECRET}}
`

// sites is one cluster over two local sites and a static host.
type sites struct {
	dns    knot.Server
	host   *harness.Host
	v4, v6 netip.Addr
	// pristine describes the static host before it was claimed.
	pristine string
}

func TestOneClusterAcrossSites(t *testing.T) {
	s := &sites{dns: knot.Start(t, "mail A 192.0.2.25", `www TXT "somebody else's"`)}
	zone, home := s.dns.Dump(t), harness.New(t, "")
	s.host = home.NewHost("somebodys-host")
	s.pristine = s.host.Run(describeHost)
	c := home.Neighbour(fmt.Sprintf(sitesSpec, artifact.DefaultSource(true), s.host.Address, s.host.HostKey, s.dns.Address))
	c.Write("rack.key", s.host.Key)
	c.Env = []string{"TSIG_SECRET=" + knot.Secret, "RACK_PASSPHRASE=" + harness.Passphrase}
	inTurn(t, c, []part{
		{"another's name is refused before anything is made", s.foreignName},
		{"a name leads to a workload on every site", s.create},
		{"only what must be is open, and NAT is crossed", s.closed},
		{"changes of listeners and backends fail no request", s.changeUnderLoad},
		{"the addresses move when HAProxy dies", s.haproxyDies},
		{"a balancer that cannot bind goes back to what it had", s.portTaken},
		{"the API endpoint moves, and always answers", s.endpoint},
		{"replacing backends and balancers refuses nobody", s.replaceUnderLoad},
		{"a claimed host is refused to another cluster, and held while it is down", s.claimed},
		{"a host that leaves is as it was", s.wipe},
		{"a lock-out is warned of, and enforced", s.lockOut},
		{"destroy leaves the zone as it was", func(t *testing.T, c *harness.Cluster) {
			c.Atoll("destroy", "--yes")
			if after := s.dns.Dump(t); after != zone {
				t.Errorf("the zone was\n%s\nand is\n%s", zone, after)
			}
		}},
	})
}

func (s *sites) foreignName(t *testing.T, c *harness.Cluster) {
	c.Edit("www.shop.example: {}", "mail.shop.example: {}")
	c.Refused("192.0.2.25 by a record that is not this cluster's", "apply", "--yes")
	if servers, err := c.Servers(); len(servers) != 1 {
		t.Errorf("the cloud has %+v, %v", servers, err)
	}
	c.Edit("mail.shop.example", "www.shop.example")
}

func (s *sites) create(t *testing.T, c *harness.Cluster) {
	c.Apply()
	ips, err := s.dns.Lookup(t.Context(), "www.shop.example")
	if err != nil || len(ips) != 2 || !ips[0].Is4() || !ips[1].Is6() {
		t.Fatalf("the name leads to %v, %v", ips, err)
	}
	s.v4, s.v6 = ips[0], ips[1]
	if st := harness.JSON[harness.Status](c, "status"); !st.Healthy || st.Addresses["www"].IP != s.v4 || !strings.HasPrefix(st.Addresses["www6"].Holder, "shop-edge-") {
		t.Errorf("the status is %+v", st)
	}
	c.Atoll("image", "load", harness.Repo("bin/workload.tar"))
	c.Login()
	if nodes := c.Kubectl("get", "nodes", "--no-headers"); strings.Count(nodes, " Ready ") != 4 {
		t.Errorf("want four Nodes, and no balancer or bastion among them:\n%s", nodes)
	}
	c.Kubectl("apply", "-f", harness.Repo("e2e/workload/balanced.yaml"))
	for _, ip := range ips {
		probe, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, 9)))
		if err != nil {
			t.Fatal(err)
		}
		own := probe.LocalAddr().(*net.UDPAddr).IP.String()
		probe.Close()
		nodes := []string{"shop-web-1", "shop-far-1", "rack-1"}
		wantAnswers(t, c, "udp", netip.AddrPortFrom(ip, 80), "hello", nodes...)
		wantAnswers(t, c, "tcp", netip.AddrPortFrom(ip, 82), "", nodes[0]+" v2 "+own, nodes[1]+" v2 "+own, nodes[2]+" v2 "+own)
		wantAnswers(t, c, "tcp", netip.AddrPortFrom(ip, 81), "", " v1 "+own)
		wantAnswers(t, c, "tcp", netip.AddrPortFrom(ip, 80), getRoot, "Hello from balanced-")
		if answer, err := harness.Ask(t.Context(), "tcp", netip.AddrPortFrom(ip, 22), getRoot, 5*time.Second); err == nil {
			t.Errorf("a client outside allow got %q", answer)
		}
	}
	wantText(t, c.Atoll("status"), "www.shop.example: "+s.v4.String(), "3 backends")
}

func isOpen(address string, port string) bool {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(context.Background(), "tcp", net.JoinHostPort(address, port))
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func (s *sites) closed(t *testing.T, c *harness.Cluster) {
	control, web, far := machine(c, "shop-control-1"), machine(c, "shop-web-1"), machine(c, "shop-far-1")
	for _, port := range [][2]string{{control.Address, "2379"}, {control.Address, "10250"}, {web.Address, "30080"}, {s.host.Address.String(), "10250"}} {
		if isOpen(port[0], port[1]) {
			t.Errorf("%s is open outside the mesh", port)
		}
	}
	// From here on nothing reaches the private machine but through the bastion.
	rule := "table ip test { chain out { type filter hook output priority 0; ip daddr " + far.Address + " reject; }; }"
	if out, err := exec.CommandContext(t.Context(), "nft", rule).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if c.Run("machine", "ssh", web.Name, "--", "ping -c1 -W1 "+far.Address).Code == 0 {
		t.Error("the private machine can be reached from another site")
	}
	// Both are behind NAT, so a third relays. 1292 bytes fill the mesh's MTU at the smaller site.
	c.SSH(far.Name, "ping -c1 -w10 -M do -s 1292 "+machine(c, "rack-1").MeshAddress)
}

func (s *sites) get(ctx context.Context) error {
	answer, err := harness.Ask(ctx, "tcp", netip.AddrPortFrom(s.v4, 80), getRoot, 10*time.Second)
	if err == nil && !strings.Contains(answer, "Hello from") {
		return fmt.Errorf("the answer is %q", answer)
	}
	return err
}

// wantNoRefusal allows for a connection that is open when its address moves, which is lost.
func wantNoRefusal(t *testing.T, what string, change func(), try func(context.Context) error) {
	t.Helper()
	var cut atomic.Int32
	wantNoFailure(t, what, change, func(ctx context.Context) error {
		err := try(ctx)
		if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op != "dial" || errors.Is(err, syscall.ECONNRESET) {
			cut.Add(1)
			return nil
		}
		return err
	})
	t.Logf("%s: %d open connections were cut", what, cut.Load())
}

func wantNoFailure(t *testing.T, what string, change func(), try func(context.Context) error) {
	t.Helper()
	tries, failures := harness.During(change, try)
	t.Logf("%s: %d of %d failed", what, len(failures), tries)
	if len(failures) > 0 || tries < 20 {
		t.Errorf("%s: %d of %d failed, first: %v", what, len(failures), tries, errors.Join(failures[:min(len(failures), 10)]...))
	}
}

func (s *sites) changeUnderLoad(t *testing.T, c *harness.Cluster) {
	// This one connection must outlast every reload.
	idle, err := new(net.Dialer).DialContext(t.Context(), "tcp", netip.AddrPortFrom(s.v4, 80).String())
	if err != nil {
		t.Fatal(err)
	}
	defer idle.Close()
	again := func() {
		reply := make([]byte, 4096)
		_, err := idle.Write([]byte("GET / HTTP/1.1\r\nHost: www\r\n\r\n"))
		if _, readErr := idle.Read(reply); err != nil || readErr != nil {
			t.Errorf("an open connection was dropped: %v", errors.Join(err, readErr))
		}
	}
	again()
	const extra = "      extra: {port: 8080, to: {pools: [far], port: 30080}}\n"
	wantNoFailure(t, "adding and removing a listener and a backend", func() {
		c.Edit("    listeners:\n", "    listeners:\n"+extra)
		c.Edit("[web, far, racked], port: 30080", "[web, racked], port: 30080")
		if p := c.Apply(); slices.ContainsFunc(p.Steps, func(s harness.Step) bool { return s.Disruption != "none" }) {
			t.Errorf("the plan disrupts something: %+v", p)
		}
		wantAnswers(t, c, "tcp", netip.AddrPortFrom(s.v6, 8080), getRoot, "Hello from")
		c.Edit(extra, "")
		c.Edit("[web, racked], port: 30080", "[web, far, racked], port: 30080")
		c.Apply()
	}, s.get)
	again()
	if isOpen(s.v4.String(), "8080") {
		t.Error("the removed listener is still open")
	}
}

func (s *sites) haproxyDies(t *testing.T, c *harness.Cluster) {
	holder := func() string { return harness.JSON[harness.Status](c, "status").Addresses["www"].Holder }
	first := holder()
	c.SSH(first, "systemctl kill --signal=KILL haproxy")
	c.Eventually("the address to move", func() error {
		if now := holder(); now == first || now == "" {
			return fmt.Errorf("it is on %q", now)
		}
		return errors.Join(s.get(t.Context()), c.Run("plan", "--exit-code").Err())
	})
	wantAnswers(t, c, "tcp", netip.AddrPortFrom(s.v6, 80), getRoot, "Hello from")
}

func (s *sites) portTaken(t *testing.T, c *harness.Cluster) {
	const extra = "      extra: {port: 8080, protocol: udp, to: {pools: [web], port: 30082}}\n"
	edges := c.Names("balancer")
	for _, edge := range edges {
		c.SSH(edge, `systemd-run --unit=squatter --property=Type=notify --property=NotifyAccess=all python3 -c 'import socket, os, signal
s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("", 8080)); os.system("systemd-notify --ready"); signal.pause()'`)
	}
	c.Edit("    listeners:\n", "    listeners:\n"+extra)
	wantNoFailure(t, "a configuration that does not serve", func() { c.Refused("address already in use", "apply", "--yes") }, s.get)
	wantAnswers(t, c, "udp", netip.AddrPortFrom(s.v4, 80), "hello", "shop-web-1")
	c.Edit(extra, "")
	c.Apply()
}

func (s *sites) replaceUnderLoad(t *testing.T, c *harness.Cluster) {
	wantNoFailure(t, "replacing the backend pool", func() {
		c.Edit("web: {provider: east, count: 1", "web: {provider: east, size: large, count: 1")
		c.Apply()
	}, s.get)
	wantAnswers(t, c, "udp", netip.AddrPortFrom(s.v4, 80), "hello", "shop-web-2")

	wantNoRefusal(t, "replacing the balancers and the bastion", func() {
		c.Edit("role: balancer,", "role: balancer, size: large,")
		c.Edit("role: bastion,", "role: bastion, size: large,")
		c.Apply()
	}, s.get)
	if ips, _ := s.dns.Lookup(t.Context(), "www.shop.example"); !slices.Equal(ips, []netip.Addr{s.v4, s.v6}) || !slices.Equal(c.Names("balancer"), []string{"shop-edge-3", "shop-edge-4"}) {
		t.Errorf("the name leads to %v on %v", ips, c.Names("balancer"))
	}
	wantAnswers(t, c, "tcp", netip.AddrPortFrom(s.v6, 80), getRoot, "Hello from")
}

func (s *sites) lockOut(t *testing.T, c *harness.Cluster) {
	control := machine(c, "shop-control-1").Address
	if p := harness.JSON[harness.Plan](c, "plan"); len(p.Warnings) > 0 || !isOpen(control, "6443") {
		t.Errorf("with no limits there are the warnings %q, or the API is closed", p.Warnings)
	}
	c.Edit("kubernetes:\n", "access: {sshFrom: [203.0.113.0/24], apiFrom: [203.0.113.7]}\nkubernetes:\n")
	wantText(t, c.Atoll("plan"), "access.sshFrom would lock this host out", "access.apiFrom would lock kubectl")
	c.Atoll("apply", "--yes")
	if isOpen(control, "22") || isOpen(control, "6443") {
		t.Error("SSH or the API is still open to this host")
	}
	wantAnswers(t, c, "tcp", netip.AddrPortFrom(s.v4, 80), getRoot, "Hello from")
}
