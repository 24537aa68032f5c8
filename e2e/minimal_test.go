//go:build linux

package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/atoll-project/atoll/e2e/harness"
)

// The repository listens on an address that the test gives its own namespace.
const repositoryAddress = "198.51.100.1"

const minimalSpec = `apiVersion: atoll/v1
kind: Cluster
name: demo
kubernetes: {version: 1.34.3}
providers:
  near: {local: {packageMirror: "http://` + repositoryAddress + `:8080"}}
  far: {local: {mtu: 1400}}
pools:
  control: {provider: near, role: control-plane, count: 1, image: debian-12-minimal}
  workers: {provider: far, count: 1}
`

// holdPackageLock takes dpkg's lock as unattended upgrades would, and returns once it has it.
const holdPackageLock = `cat > /run/hold.py <<'EOF'
import fcntl, os, signal
lock = open("/var/lib/dpkg/lock-frontend", "w")
fcntl.lockf(lock, fcntl.LOCK_EX)
os.system("systemd-notify --ready")
signal.pause()
EOF
systemd-run --unit=upgrades --service-type=notify --property=NotifyAccess=all python3 /run/hold.py`

func serveRepository(t *testing.T) {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		t.Fatal(err)
	}
	address := &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(repositoryAddress))}
	if err := netlink.AddrAdd(lo, address); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = netlink.AddrDel(lo, address) })
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", repositoryAddress+":8080")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.FileServer(http.Dir(repositoryDir()))}}
	server.Start()
	t.Cleanup(server.Close)
}

// TestStockImage starts from systemd, cloud-init and sshd alone, at one of two sites with different MTUs.
func TestStockImage(t *testing.T) {
	serveRepository(t)
	c := harness.New(t, minimalSpec)
	c.SignalAt(control+": uploading programs", syscall.SIGKILL, "apply", "--yes")
	c.SSH(control, "! command -v nft iptables")
	c.SSH(control, holdPackageLock)
	waited := false
	r := c.Follow(func(line string, _ *os.Process) {
		if strings.Contains(line, "waiting for the package lock, held by python3") {
			waited = true
			c.SSH(control, "systemctl is-active upgrades && systemctl stop upgrades")
		}
	}, "apply", "--yes")
	if r.Code != 0 || !waited {
		t.Fatalf("apply should wait for the lock and then succeed: %s", r)
	}
	if wantText(t, r.Stderr, control+": installing nftables, iptables"); strings.Contains(r.Stderr, worker1+": installing nftables") || strings.Contains(r.Stderr, "libseccomp") {
		t.Errorf("packages that were there were installed:\n%s", r.Stderr)
	}
	wantReady(t, c, 2)

	c.Atoll("image", "load", harness.Repo("bin/workload.tar"))
	c.StartPod("near", control)
	c.StartPod("far", worker1)
	if body := c.Get("far", "http://near:8080/bytes/1000000"); len(body) != 1_000_000 {
		t.Errorf("got %d bytes", len(body))
	}
	if got := c.SSH(control, "cat /sys/class/net/atoll0/mtu"); got != "1320" {
		t.Errorf("the mesh has MTU %s", got)
	}
}
