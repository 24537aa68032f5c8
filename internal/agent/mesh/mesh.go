//go:build linux

// Package mesh is the machine's network service: the WireGuard link, the roster
// of its peers, and the loopback proxy to the API. It is a unit of its own, so
// that traffic does not depend on the agent.
package mesh

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// checkEvery is how soon a changed route, address or peer is put right.
const checkEvery = 5 * time.Second

// Run serves until the context ends or the link is lost.
func Run(ctx context.Context, store Store, out io.Writer) error {
	hurry := make(chan os.Signal, 1)
	signal.Notify(hurry, syscall.SIGUSR1)
	logger := log.New(out, "", 0)
	settings, err := readSettings()
	if err != nil {
		return err
	}
	link, err := openLink(settings, logger)
	if err != nil {
		return err
	}
	defer link.close()
	rosters, peers := newFeed(store), &marker{}
	configure := func(roster nodedoc.Roster) error {
		key, err := store.Key()
		if err != nil {
			return err
		}
		// The mesh itself works without the marks, so it goes on.
		if err := peers.keep(ctx, roster); err != nil {
			logger.Print(err)
		}
		return link.configure(ctx, key, roster)
	}
	roster, changed := rosters.current()
	if err := configure(roster); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	client, err := apiClient()
	if err != nil {
		return err
	}
	proxy := newProxy(client, logger)
	proxy.route(apiServers(roster, settings.Machine))
	local, err := listen(ctx, netip.AddrFrom4([4]byte{127, 0, 0, 1}), nodedoc.ProxyPort)
	if err != nil {
		return err
	}
	group.Go(func() error { return proxy.serve(ctx, local) })
	if settings.ServeRoster {
		listener, err := listen(ctx, settings.Address.Addr(), nodedoc.RosterPort)
		if err != nil {
			return err
		}
		group.Go(func() error { return rosters.serve(ctx, listener) })
	}
	group.Go(func() error { return rosters.pull(ctx, settings.Machine, nodedoc.RosterPort) })
	group.Go(func() error {
		for ticks := time.Tick(checkEvery); ; {
			select {
			case <-ctx.Done():
				return nil
			case <-hurry:
			case <-ticks:
			case <-changed:
			}
			rosters.reload()
			roster, changed = rosters.current()
			proxy.route(apiServers(roster, settings.Machine))
			if err := configure(roster); err != nil {
				return err
			}
		}
	})
	if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
		return err
	}
	return group.Wait()
}

func readSettings() (nodedoc.Mesh, error) {
	var settings nodedoc.Mesh
	data, err := os.ReadFile(nodedoc.MeshPath)
	if err == nil {
		err = json.Unmarshal(data, &settings)
	}
	if err != nil {
		return settings, fmt.Errorf("read %s: %w; the agent restores it", nodedoc.MeshPath, err)
	}
	return settings, nodedoc.CheckFormat(nodedoc.MeshPath, settings.Format)
}

func listen(ctx context.Context, address netip.Addr, port uint16) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(address, port).String())
	if err != nil {
		return nil, fmt.Errorf("%w; stop the program that uses the port", err)
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	return listener, nil
}

// apiServers lists the roster's API servers, and the machine's own if it has one.
func apiServers(roster nodedoc.Roster, self string) (own netip.AddrPort, all []netip.AddrPort) {
	for _, peer := range roster.Peers {
		if peer.ControlPlane {
			all = append(all, netip.AddrPortFrom(peer.MeshAddress, nodedoc.APIPort))
			if peer.Name == self {
				own = all[len(all)-1]
			}
		}
	}
	return own, all
}
