//go:build linux

package agent

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/world"
)

func (a *Agent) host() world.Host {
	release := readText(a.path("/etc/os-release"))
	memoryKiB, _ := strconv.Atoi(strings.TrimSuffix(field(readText(a.path("/proc/meminfo")), "MemTotal:"), " kB"))
	bounding, _ := strconv.ParseUint(field(readText(a.path("/proc/1/status")), "CapBnd:"), 16, 64)
	shared := exists(a.path("/run/systemd/container"))
	return world.Host{
		OS:                 field(release, "ID=") + "-" + field(release, "VERSION_ID="),
		Arch:               runtime.GOARCH,
		SharedKernel:       shared,
		RestrictedOOMScore: bounding&(1<<unix.CAP_SYS_RESOURCE) == 0,
		AppArmor:           !shared && strings.HasPrefix(readText(a.path("/sys/module/apparmor/parameters/enabled")), "Y"),
		ResolvConf:         a.resolvConf(),
		MemoryMiB:          memoryKiB >> 10,
	}
}

// field returns the rest of the first line that starts with the prefix.
func field(text, prefix string) string {
	for line := range strings.SplitSeq(text, "\n") {
		if value, ok := strings.CutPrefix(line, prefix); ok {
			return strings.Trim(value, " \t\"")
		}
	}
	return ""
}

// resolvConf prefers the upstream list of systemd-resolved when the usual file names only its stub.
func (a *Agent) resolvConf() string {
	const usual, upstream = "/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"
	if !hasNameserver(readText(a.path(usual))) && exists(a.path(upstream)) {
		return upstream
	}
	return usual
}

// hasNameserver looks for one that a pod can reach.
func hasNameserver(resolvConf string) bool {
	for line := range strings.SplitSeq(resolvConf, "\n") {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "nameserver" {
			if address, err := netip.ParseAddr(words[1]); err == nil && !address.IsLoopback() {
				return true
			}
		}
	}
	return false
}

// preflight reports everything that would keep Kubernetes from running here.
func (a *Agent) preflight() error {
	var problems []error
	host := a.host()
	if supported := []string{"debian-12", "debian-13", "ubuntu-24.04"}; !slices.Contains(supported, host.OS) {
		problems = append(problems, fmt.Errorf("the machine runs %s; use an image of %s", host.OS, strings.Join(supported, ", ")))
	}
	if !hasNameserver(readText(a.path(host.ResolvConf))) {
		problems = append(problems, fmt.Errorf("%s names no name server that pods can reach, and cluster DNS needs one; add one that is not on loopback", host.ResolvConf))
	}
	unified := strings.Fields(readText(a.path("/sys/fs/cgroup/cgroup.controllers")))
	for _, controller := range []string{"cpu", "cpuset", "memory", "pids"} {
		if !slices.Contains(unified, controller) && !exists(a.path("/sys/fs/cgroup", controller, "tasks")) {
			problems = append(problems, fmt.Errorf("the cgroup controller %s is not available, and the kubelet needs it; enable it in the kernel", controller))
		}
	}
	return errors.Join(problems...)
}
