//go:build linux

package mesh

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/conn"
	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/ipc"
	"golang.zx2c4.com/wireguard/tun"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// link is the WireGuard interface. The kernel's outlives this process; wireguard-go's does not.
type link struct {
	settings nodedoc.Mesh
	control  *wgctrl.Client
	stop     func()
	// endpoints holds what the roster last said of each peer. WireGuard may learn
	// a better one from the peer itself, which is left alone.
	endpoints map[wgtypes.Key]netip.AddrPort
	hearing   hearing
}

func openLink(settings nodedoc.Mesh, logger *log.Logger) (*link, error) {
	l := &link{settings: settings, stop: func() {}, endpoints: map[wgtypes.Key]netip.AddrPort{}, hearing: hearing{}}
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU = nodedoc.MeshLink, settings.MTU
	switch err := netlink.LinkAdd(&netlink.Wireguard{LinkAttrs: attrs}); {
	case err == nil || errors.Is(err, unix.EEXIST):
		logger.Print("using the kernel's WireGuard")
	case errors.Is(err, unix.EOPNOTSUPP):
		logger.Print("the kernel has no WireGuard; using wireguard-go")
		if l.stop, err = startUserspace(settings.MTU, logger); err != nil {
			return nil, fmt.Errorf("start wireguard-go: %w; the machine needs /dev/net/tun or a kernel with WireGuard", err)
		}
	default:
		return nil, fmt.Errorf("create %s: %w", nodedoc.MeshLink, err)
	}
	var err error
	l.control, err = wgctrl.New()
	return l, err
}

// startUserspace serves WireGuard's usual control socket, so that one client configures both kinds.
func startUserspace(mtu int, logger *log.Logger) (stop func(), err error) {
	tunnel, err := tun.CreateTUN(nodedoc.MeshLink, mtu)
	if err != nil {
		return nil, err
	}
	wg := device.NewDevice(tunnel, conn.NewDefaultBind(), &device.Logger{Verbosef: device.DiscardLogf, Errorf: logger.Printf})
	socket, err := ipc.UAPIOpen(nodedoc.MeshLink)
	if err != nil {
		return nil, err
	}
	listener, err := ipc.UAPIListen(nodedoc.MeshLink, socket)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go wg.IpcHandle(client)
		}
	}()
	return func() {
		listener.Close()
		wg.Close()
	}, nil
}

func (l *link) close() {
	l.control.Close()
	l.stop()
}

// configure changes only what differs, so that no session is lost.
func (l *link) configure(ctx context.Context, key wgtypes.Key, roster nodedoc.Roster) error {
	current, err := l.control.Device(nodedoc.MeshLink)
	if err != nil {
		return fmt.Errorf("read %s: %w", nodedoc.MeshLink, err)
	}
	var config wgtypes.Config
	if current.PrivateKey != key || current.ListenPort != nodedoc.MeshPort {
		config.PrivateKey, config.ListenPort = &key, new(nodedoc.MeshPort)
	}
	l.hearing.note(current.Peers, time.Now())
	config.Peers = peerChanges(l.settings.Machine, roster, l.hearing.relay(roster, time.Now()), current.Peers, l.endpoints)
	if config.PrivateKey != nil || len(config.Peers) > 0 {
		if err := l.control.ConfigureDevice(nodedoc.MeshLink, config); err != nil {
			return fmt.Errorf("configure %s: %w", nodedoc.MeshLink, err)
		}
	}
	if err := l.route(); err != nil {
		return fmt.Errorf("set the address and routes of %s: %w", nodedoc.MeshLink, err)
	}
	for _, peer := range config.Peers {
		if peer.Endpoint != nil {
			greet(ctx, peer.AllowedIPs[0].IP)
		}
	}
	return nil
}

// greet starts a handshake now. A peer that tried before this machine knew it,
// or holds a session from before a restart, would wait seconds to try again.
func greet(ctx context.Context, peer net.IP) {
	if discard, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(peer.String(), "9")); err == nil {
		// It is only a hint; real traffic starts a handshake too.
		_, _ = discard.Write([]byte{0})
		discard.Close()
	}
}

func (l *link) route() error {
	dev, err := netlink.LinkByName(nodedoc.MeshLink)
	if err != nil {
		return err
	}
	own := ipNet(l.settings.Address)
	addresses, err := netlink.AddrList(dev, netlink.FAMILY_V4)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return err
	}
	if !slices.ContainsFunc(addresses, func(a netlink.Addr) bool { return a.IPNet.String() == own.String() }) {
		if err := netlink.AddrReplace(dev, &netlink.Addr{IPNet: &own}); err != nil {
			return err
		}
	}
	if attrs := dev.Attrs(); attrs.MTU != l.settings.MTU || attrs.Flags&net.FlagUp == 0 {
		if err := errors.Join(netlink.LinkSetMTU(dev, l.settings.MTU), netlink.LinkSetUp(dev)); err != nil {
			return err
		}
	}
	for _, prefix := range append([]netip.Prefix{l.settings.Address.Masked()}, l.settings.Routes...) {
		route := &netlink.Route{LinkIndex: dev.Attrs().Index, Dst: new(ipNet(prefix)), Src: own.IP, Scope: netlink.SCOPE_LINK}
		if err := netlink.RouteReplace(route); err != nil {
			return err
		}
	}
	return nil
}
