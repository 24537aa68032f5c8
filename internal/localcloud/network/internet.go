//go:build linux

package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/atoll-project/atoll/internal/wait"
)

// Replies from outside need forwarding on the host's link that they arrive by.
// Where Atoll turns that on, it adds an uplink table, which limits the link to
// forwarding for local clouds. The table is also the record of the change: it
// lives as long as the setting does, and the last cloud to close undoes both.
const (
	natTablePrefix    = "atoll-nat-"
	uplinkTablePrefix = "atoll-uplink-"

	hostLockLimit = 30 * time.Second
)

func (r *Router) natTable(site Site) string { return natTablePrefix + r.mark + "-" + site.digits() }

func forwardingSetting(link string) string { return "ipv4/conf/" + link + "/forwarding" }

func forwards(link string) bool {
	value, err := os.ReadFile("/proc/sys/net/" + forwardingSetting(link))
	return err == nil && strings.TrimSpace(string(value)) != "0"
}

// lockHost excludes the other clouds of this network namespace, and leaves no file.
func lockHost(ctx context.Context) (lock io.Closer, err error) {
	err = wait.For(ctx, "another local cloud to finish with the host's firewall", hostLockLimit, func(ctx context.Context) error {
		lock, err = new(net.ListenConfig).ListenPacket(ctx, "unixgram", "@atoll-local-firewall")
		return err
	})
	return lock, err
}

func (r *Router) openInternet(ctx context.Context, site Site) error {
	lock, err := lockHost(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	err = setTable(ctx, r.natTable(site), fmt.Sprintf(`
		chain postrouting {
			type nat hook postrouting priority 100;
			ip saddr %[2]s oifname != %[1]q masquerade
		}
		chain forward {
			type filter hook forward priority 0;
			oifname %[1]q ct state != { established, related } drop
		}`, site.leg(), site.Subnet))
	if err != nil {
		return err
	}
	addresses, err := hostAddresses()
	if err != nil {
		return err
	}
	for _, address := range addresses {
		if err := openUplink(ctx, address.LinkIndex); err != nil {
			return err
		}
	}
	return setSysctl(forwardingSetting(site.leg()), "1")
}

func openUplink(ctx context.Context, index int) error {
	link, err := linkAt(index)
	if link == nil || link.Flags&net.FlagLoopback != 0 || strings.HasPrefix(link.Name, legPrefix) || forwards(link.Name) {
		return err
	}
	err = setTable(ctx, uplinkTablePrefix+strconv.Itoa(index), fmt.Sprintf(`
		chain forward {
			type filter hook forward priority 0;
			iif %d oifname "%s*" ct state { established, related } accept
			iif %[1]d drop
		}`, index, legPrefix))
	if err != nil {
		return err
	}
	return setSysctl(forwardingSetting(link.Name), "1")
}

// linkAt returns nil if there is no such link.
func linkAt(index int) (*netlink.LinkAttrs, error) {
	link, err := netlink.LinkByIndex(index)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("look up link %d: %w", index, err)
	}
	return link.Attrs(), nil
}

func (r *Router) closeInternet(ctx context.Context, site Site) error {
	leg, err := r.ownLeg(site)
	if err != nil {
		return err
	}
	if leg != nil {
		if err := setSysctl(forwardingSetting(site.leg()), "0"); err != nil {
			return err
		}
	}
	lock, err := lockHost(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	listing, err := nft(ctx, "list tables ip\n")
	if err != nil {
		return err
	}
	tables, own := strings.Fields(listing), r.natTable(site)
	if !slices.Contains(tables, own) {
		return nil
	}
	if !slices.ContainsFunc(tables, func(t string) bool { return t != own && strings.HasPrefix(t, natTablePrefix) }) {
		for _, table := range tables {
			if err := closeUplink(ctx, table); err != nil {
				return err
			}
		}
	}
	return setTable(ctx, own, "")
}

// closeUplink undoes openUplink, if table is one that it made.
func closeUplink(ctx context.Context, table string) error {
	digits, ours := strings.CutPrefix(table, uplinkTablePrefix)
	index, _ := strconv.Atoi(digits)
	if !ours || index <= 0 {
		return nil
	}
	link, err := linkAt(index)
	if err != nil {
		return err
	}
	// If all links forward by now, someone else has asked for that.
	if link != nil && !forwards("all") {
		if err := setSysctl(forwardingSetting(link.Name), "0"); err != nil {
			return err
		}
	}
	return setTable(ctx, table, "")
}
