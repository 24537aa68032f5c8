//go:build linux

package isolate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/localcloud/cgroup"
	"github.com/atoll-project/atoll/internal/localcloud/network"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

// Leftovers lists what the local cloud of a home has on the host, each entry
// starting with its kind: process, namespace, mount, cgroup, link, firewall or
// file. It asks the kernel, not the cloud's records. Routes go with their links.
func Leftovers(ctx context.Context, home string) ([]string, error) {
	dir, err := state.In(home)
	if err != nil {
		return nil, err
	}
	var all []string
	for _, list := range []func(context.Context, state.Dir) ([]string, error){processesOf, cgroupsOf, linksOf, tablesOf, filesOf} {
		found, err := list(ctx, dir)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// processesOf also finds mounts and namespaces, which last only while a process or a mount holds them.
func processesOf(_ context.Context, dir state.Dir) (found []string, err error) {
	all, err := processes()
	escapedDir := strings.ReplaceAll(string(dir), " ", `\040`)
	for _, r := range all {
		if r.inMachine(dir) || r.isServer(dir) || r.isSupervisor(dir) || r.isBalancer(dir) {
			found = append(found, fmt.Sprintf("process %d: %s", r.id.PID, strings.Join(r.args, " ")))
		}
		if r.inMachine(dir) || r.isSupervisor(dir) {
			if namespace, err := os.Readlink(r.id.Path("ns/net")); err == nil {
				found = append(found, "namespace "+namespace)
			}
		}
		for line := range strings.Lines(r.read("mountinfo")) {
			if fields := strings.Fields(line); len(fields) > 4 && strings.Contains(line, escapedDir) {
				namespace, _ := os.Readlink(r.id.Path("ns/mnt"))
				found = append(found, "mount "+fields[4]+" in "+namespace)
			}
		}
	}
	return found, err
}

func cgroupsOf(_ context.Context, dir state.Dir) (found []string, err error) {
	groups, err := cgroup.Current()
	for _, group := range groups {
		err = errors.Join(err, group.Visit(func(root string) error {
			return fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
				if errors.Is(err, fs.ErrNotExist) {
					return nil
				}
				if err == nil && entry.IsDir() && strings.Contains(entry.Name(), dir.Mark()) {
					found = append(found, "cgroup "+group.Hierarchy+":/"+path)
					return fs.SkipDir
				}
				return err
			})
		}))
	}
	return found, err
}

func linksOf(_ context.Context, dir state.Dir) (found []string, err error) {
	links, err := net.Interfaces()
	for _, link := range links {
		if bytes.Equal(link.HardwareAddr, network.LegAddress(dir.Mark())) {
			found = append(found, "link "+link.Name)
		}
	}
	return found, err
}

// tablesOf counts the tables that clouds share as left over once no cloud has one of its own.
func tablesOf(ctx context.Context, dir state.Dir) (found []string, err error) {
	listing, err := exec.CommandContext(ctx, "nft", "list", "tables").Output()
	if err != nil {
		return nil, fmt.Errorf("nft list tables: %w", err)
	}
	inUse := bytes.Contains(listing, []byte("atoll-nat-"))
	for line := range strings.Lines(string(listing)) {
		if strings.Contains(line, dir.Mark()) || !inUse && strings.Contains(line, "atoll-uplink-") {
			found = append(found, "firewall "+strings.TrimSpace(line))
		}
	}
	return found, nil
}

func filesOf(_ context.Context, dir state.Dir) (found []string, err error) {
	entries, err := os.ReadDir(string(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		found = append(found, "file "+filepath.Join(string(dir), entry.Name()))
	}
	return found, err
}
