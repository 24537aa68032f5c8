//go:build linux

package cgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/wait"
)

const (
	cpuPeriod   = 100_000 // microseconds
	removeLimit = 30 * time.Second
)

// Limits bounds a machine. Zero means no bound.
type Limits struct {
	CPUs        int   `json:"cpus,omitempty"`
	MemoryBytes int64 `json:"memoryBytes,omitempty"`
}

// Child names new cgroups for a process that this set's process starts. They
// stay under its v1 resource limits, but not where the end of its terminal
// would kill them. On v2 a cgroup with processes can have no controlled child anyway.
func (s Set) Child(name string) Set {
	child := slices.Clone(s)
	for i, g := range child {
		if g.tracksProcesses() {
			g.Path = "/"
		}
		child[i].Path = filepath.Join(g.Path, name)
	}
	return child
}

// LeaveSession moves this process to where the end of its terminal does not kill it.
func LeaveSession() error {
	set, err := Current()
	if err != nil {
		return err
	}
	for _, g := range set {
		if g.tracksProcesses() && g.Path != "/" {
			err = errors.Join(err, g.Visit(func(root string) error {
				return write(root, "cgroup.procs", strconv.Itoa(os.Getpid()))
			}))
		}
	}
	return err
}

// Create makes the cgroups and moves a process into them.
func (s Set) Create(limits Limits, pid int) error {
	for _, g := range s {
		err := g.Visit(func(root string) error {
			dir := filepath.Join(root, g.Path)
			if err := os.Mkdir(dir, 0o755); err != nil {
				return err
			}
			configure := g.configureV1
			if s.OnlyV2() {
				configure = configureV2
			}
			if err := configure(dir, limits); err != nil {
				return err
			}
			return write(dir, "cgroup.procs", strconv.Itoa(pid))
		})
		if err != nil {
			return fmt.Errorf("make the cgroup %s:%s: %w", g.Hierarchy, g.Path, err)
		}
	}
	return nil
}

func (g Group) configureV1(dir string, limits Limits) error {
	if g.has("cpuset") {
		// A new cpuset has no CPUs and admits no process.
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(filepath.Dir(dir), name))
			if err != nil {
				return err
			}
			if err := write(dir, name, string(value)); err != nil {
				return err
			}
		}
	}
	if g.has("cpu") && limits.CPUs > 0 {
		// A new cgroup's period is cpuPeriod.
		if err := write(dir, "cpu.cfs_quota_us", strconv.Itoa(limits.CPUs*cpuPeriod)); err != nil {
			return err
		}
	}
	if g.has("memory") && limits.MemoryBytes > 0 {
		return write(dir, "memory.limit_in_bytes", strconv.FormatInt(limits.MemoryBytes, 10))
	}
	return nil
}

func configureV2(dir string, limits Limits) error {
	parent := filepath.Dir(dir)
	available, err := os.ReadFile(filepath.Join(parent, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for _, controller := range strings.Fields(string(available)) {
		// The kubelet insists on these, where the kernel has them.
		if !slices.Contains([]string{"cpu", "cpuset", "hugetlb", "io", "memory", "pids"}, controller) {
			continue
		}
		if err := write(parent, "cgroup.subtree_control", "+"+controller); err != nil {
			return fmt.Errorf("enable the %s controller: %w; in a container, first move all processes out of its root cgroup", controller, err)
		}
	}
	if limits.CPUs > 0 {
		if err := write(dir, "cpu.max", fmt.Sprintf("%d %d", limits.CPUs*cpuPeriod, cpuPeriod)); err != nil {
			return err
		}
	}
	if limits.MemoryBytes > 0 {
		return write(dir, "memory.max", strconv.FormatInt(limits.MemoryBytes, 10))
	}
	return nil
}

// Thaw wakes paused containers, since a process frozen by cgroup v1 cannot be killed.
func (s Set) Thaw() {
	for _, g := range s {
		if g.has("freezer") {
			// A failure shows as a process that does not exit.
			_ = g.eachDirectory(func(dir string) error {
				_ = write(dir, "freezer.state", "THAWED")
				return nil
			})
		}
	}
}

// Remove deletes those of the cgroups that exist, with all below them.
func (s Set) Remove(ctx context.Context) error {
	current, err := Current()
	if err != nil {
		return err
	}
	for _, g := range s {
		// The host may have restarted with other hierarchies.
		if !slices.ContainsFunc(current, func(c Group) bool { return c.Hierarchy == g.Hierarchy }) {
			continue
		}
		err := wait.For(ctx, "the cgroup "+g.Path+" to empty", removeLimit, func(context.Context) error {
			err := g.eachDirectory(func(dir string) error {
				if err := unix.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
					return &fs.PathError{Op: "remove", Path: dir, Err: err}
				}
				return nil
			})
			if err != nil && !errors.Is(err, unix.EBUSY) {
				return wait.Final(err)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eachDirectory visits the group and those below it, children first.
func (g Group) eachDirectory(visit func(dir string) error) error {
	var walk func(dir string) error
	walk = func(dir string) error {
		entries, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		for _, entry := range entries {
			if entry.IsDir() {
				if err := walk(filepath.Join(dir, entry.Name())); err != nil {
					return err
				}
			}
		}
		return visit(dir)
	}
	return g.Visit(func(root string) error { return walk(filepath.Join(root, g.Path)) })
}

// Mount mounts the hierarchies on dir as a host has them. The calling thread
// must be in a cgroup namespace whose root is this set.
func (s Set) Mount(dir string) error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if s.OnlyV2() {
		return os.NewSyscallError("mount cgroup2", unix.Mount("cgroup2", dir, "cgroup2", flags, ""))
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", flags, "mode=755"); err != nil {
		return os.NewSyscallError("mount a tmpfs for cgroups", err)
	}
	for _, g := range s {
		name := cmp.Or(strings.TrimPrefix(g.Hierarchy, "name="), "unified")
		point := filepath.Join(dir, name)
		if err := os.Mkdir(point, 0o755); err != nil {
			return err
		}
		if err := unix.Mount("cgroup", point, g.fileSystem(), flags, g.Hierarchy); err != nil {
			return os.NewSyscallError("mount the cgroup hierarchy "+name, err)
		}
		for controller := range strings.SplitSeq(name, ",") {
			if controller != name {
				if err := os.Symlink(name, filepath.Join(dir, controller)); err != nil {
					return err
				}
			}
		}
	}
	return os.NewSyscallError("protect the tmpfs for cgroups", unix.Mount("", dir, "", flags|unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
}

func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}
