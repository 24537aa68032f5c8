//go:build linux

package network

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// within runs work on a thread in a network namespace. Netlink calls, sysctls
// and child processes follow it there; other goroutines do not.
func within(namespace *os.File, work func() error) error {
	return visit(func() error { return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET) }, work)
}

func visit(enter, work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		origin, err := os.Open(threadNamespace)
		if err != nil {
			done <- err
			return
		}
		defer origin.Close()
		if err = os.NewSyscallError("enter a network namespace", enter()); err == nil {
			err = work()
		}
		// A thread that cannot go back stays locked, and ends with the goroutine.
		if unix.Setns(int(origin.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

// findLink returns nil if there is no such link.
func findLink(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("look up the link %s: %w", name, err)
	}
	return link, nil
}

func deleteLink(name string) error {
	link, err := findLink(name)
	if link == nil {
		return err
	}
	if err := netlink.LinkDel(link); err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("delete the link %s: %w", name, err)
	}
	return nil
}

// linkSetup is the wanted state of a link that is up. The empty fields are left alone.
type linkSetup struct {
	name    string
	mtu     int
	bridge  string
	address *netlink.Addr
}

func (l linkSetup) apply() (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("set up the link %s: %w", l.name, err)
		}
	}()
	link, err := netlink.LinkByName(l.name)
	if err != nil {
		return err
	}
	if l.mtu != 0 {
		if err := netlink.LinkSetMTU(link, l.mtu); err != nil {
			return err
		}
	}
	if l.bridge != "" {
		bridge, err := netlink.LinkByName(l.bridge)
		if err != nil {
			return fmt.Errorf("bridge %s: %w", l.bridge, err)
		}
		if err := netlink.LinkSetMaster(link, bridge); err != nil {
			return err
		}
	}
	if l.address != nil {
		if err := netlink.AddrReplace(link, l.address); err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(link)
}

func setSysctl(path, value string) error {
	return os.WriteFile("/proc/sys/net/"+path, []byte(value), 0)
}

// nft runs a script as one transaction.
func nft(ctx context.Context, script string) (string, error) {
	cmd := exec.CommandContext(ctx, "nft", "-f", "-")
	cmd.Stdin = strings.NewReader(script)
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("%w; install the package nftables", err)
	} else if err != nil {
		return "", fmt.Errorf("nft: %w: %s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	return string(out), nil
}

// setTable replaces a firewall table, or deletes it if body is empty.
func setTable(ctx context.Context, name, body string) error {
	script := fmt.Sprintf("add table ip %[1]s\ndelete table ip %[1]s\n", name)
	if body != "" {
		script += fmt.Sprintf("table ip %s {\n%s\n}\n", name, body)
	}
	if _, err := nft(ctx, script); err != nil {
		return fmt.Errorf("change the firewall table %s: %w", name, err)
	}
	return nil
}
