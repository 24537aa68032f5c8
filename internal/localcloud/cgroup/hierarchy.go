//go:build linux

// Package cgroup gives each machine a cgroup of its own, on hosts with cgroup
// v1, v2 or both.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A hierarchy is named by its controllers, as in /proc/self/cgroup.
const (
	unified      = ""
	namedSystemd = "name=systemd"
)

// Group is one cgroup in one hierarchy.
type Group struct {
	Hierarchy string `json:"hierarchy"`
	Path      string `json:"path"`
}

func (g Group) has(controller string) bool {
	return slices.Contains(strings.Split(g.Hierarchy, ","), controller)
}

// tracksProcesses reports whether the host's systemd uses the hierarchy to end
// the processes of a session or service.
func (g Group) tracksProcesses() bool { return g.Hierarchy == unified || g.Hierarchy == namedSystemd }

// Set is a process's cgroup in each hierarchy.
type Set []Group

// OnlyV2 reports whether the resource controllers are those of cgroup v2.
func (s Set) OnlyV2() bool { return len(s) == 1 && s[0].Hierarchy == unified }

// Current returns the cgroups of this process.
func Current() (Set, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	return parseSet(string(text))
}

func parseSet(text string) (Set, error) {
	var set Set
	for line := range strings.Lines(text) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			set = append(set, Group{Hierarchy: fields[1], Path: fields[2]})
		}
	}
	// A v2 host may have a stray v1 hierarchy, such as a VPN client's net_cls.
	if !slices.ContainsFunc(set, func(g Group) bool { return g.has("memory") || g.has("cpu") }) {
		set = slices.DeleteFunc(set, func(g Group) bool { return g.Hierarchy != unified })
	}
	if len(set) == 0 {
		return nil, errors.New("the host has no cgroups, which machines need: mount cgroup2 on /sys/fs/cgroup")
	}
	return set, nil
}

// Visit calls use with a path that leads to the root of the group's hierarchy.
// Where none is mounted, as under "ip netns exec", the path is that of a mount
// which belongs to no namespace and ends with the call.
func (g Group) Visit(use func(root string) error) error {
	if mount, ok := g.findMount("/proc/self/mountinfo"); ok && mount.usable {
		return use(mount.point)
	}
	fd, err := g.mountDetached()
	if err != nil {
		return fmt.Errorf("mount the cgroup hierarchy %q: %w; mount it read-write under /sys/fs/cgroup", g.Hierarchy, err)
	}
	defer unix.Close(fd)
	return use(fmt.Sprintf("/proc/self/fd/%d", fd))
}

func (g Group) fileSystem() string {
	if g.Hierarchy == unified {
		return "cgroup2"
	}
	return "cgroup"
}

func (g Group) mountDetached() (int, error) {
	options := strings.Split(g.Hierarchy, ",")
	if g.Hierarchy == unified {
		// Mounting cgroup2 sets its options, such as nsdelegate, for the whole
		// host, so they have to be repeated.
		mount, ok := g.findMount("/proc/self/mountinfo")
		if !ok {
			mount, ok = g.findMount("/proc/1/mountinfo")
		}
		if !ok {
			return 0, errors.New("neither this process nor PID 1 has it mounted, so its options are unknown")
		}
		options = slices.DeleteFunc(mount.options, func(o string) bool { return o == "ro" || o == "seclabel" })
	}
	config, err := unix.Fsopen(g.fileSystem(), unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(config)
	for _, option := range options {
		if key, value, ok := strings.Cut(option, "="); ok {
			err = unix.FsconfigSetString(config, key, value)
		} else {
			err = unix.FsconfigSetFlag(config, option)
		}
		if err != nil {
			return 0, fmt.Errorf("option %s: %w", option, err)
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return 0, err
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
}

type mount struct {
	point   string
	options []string
	// usable is set if the mount is writable, in sight, and shows the whole hierarchy.
	usable bool
}

func (g Group) findMount(mountinfo string) (found mount, ok bool) {
	text, _ := os.ReadFile(mountinfo)
	for line := range strings.Lines(string(text)) {
		before, after, _ := strings.Cut(line, " - ")
		place, super := strings.Fields(before), strings.Fields(after)
		if len(place) < 6 || len(super) < 3 || super[0] != g.fileSystem() {
			continue
		}
		options := strings.Split(super[2], ",")
		if first, _, _ := strings.Cut(g.Hierarchy, ","); first != unified && !slices.Contains(options, first) {
			continue
		}
		found, ok = mount{point: place[4], options: options}, true
		if place[3] == "/" && unix.Access(found.point+"/cgroup.procs", unix.W_OK) == nil {
			found.usable = true
			break
		}
	}
	return found, ok
}
