//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/atoll-project/atoll/internal/wait"
)

// awaitIdle waits for the connections to some ports to end. Those to a node port
// have no socket here, so it goes by the kernel's table of connections.
func (a *Agent) awaitIdle(ctx context.Context, within string, ports []string) error {
	limit, err := time.ParseDuration(within)
	if err != nil {
		return err
	}
	all, err := networks()
	if err != nil {
		return err
	}
	open, own := 0, map[string]bool{}
	for _, n := range all {
		own[n.prefix.Addr().String()] = true
	}
	err = wait.For(ctx, "connections to end", limit, func(context.Context) error {
		flows, err := netlink.ConntrackTableList(netlink.ConntrackTable, netlink.FAMILY_V4)
		if open = 0; err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return wait.Final(fmt.Errorf("list the machine's connections: %w", err))
		}
		for _, flow := range flows {
			tcp, isTCP := flow.ProtoInfo.(*netlink.ProtoInfoTCP)
			if isTCP && tcp.State == nl.TCP_CONNTRACK_ESTABLISHED && own[flow.Forward.DstIP.String()] && slices.Contains(ports, strconv.Itoa(int(flow.Forward.DstPort))) {
				open++
			}
		}
		if open > 0 {
			return errors.New("some are open")
		}
		return nil
	})
	if open > 0 && ctx.Err() == nil {
		a.logf("%d connections are still open after %s, and will be cut", open, limit)
		return nil
	}
	return err
}
