//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/wait"
)

// What the machine was like before Atoll, as far as a wipe cannot tell otherwise.
const (
	formerSysctls = nodedoc.StateDir + "/former/sysctls"
	addedPackages = nodedoc.StateDir + "/former/packages"
)

// dataDirs are filled by the programs that Atoll runs. A host is claimed only if the main ones are empty.
func dataDirs() []string {
	return []string{
		"/var/lib/kubelet", "/var/lib/containerd", nodedoc.EtcdDir, "/var/lib/cni", "/var/log/pods", "/var/log/containers",
		"/run/containerd", "/run/cni", "/opt/containerd", "/etc/kubernetes", "/etc/atoll",
	}
}

// wipe takes all that is Atoll's off a static host. It can be repeated after a
// crash at any point, since the agent and the marker go last.
func (a *Agent) wipe(ctx context.Context) error {
	// The running agent would put everything back, and may not exist.
	_, _ = output(ctx, "systemctl", "disable", "--now", service(nodedoc.AgentUnit))
	for _, path := range []string{trafficPath, statePath} {
		if err := a.inTurn(ctx, path, a.undo); err != nil {
			return err
		}
	}
	for _, step := range []func(context.Context) error{a.endPods, a.emptyDataDirs, a.resetNetwork, a.removeAddedPackages} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	keep := map[string]bool{filepath.Base(nodedoc.ClaimPath): true, filepath.Base(nodedoc.BlobDir): true}
	if err := prune(a.path(nodedoc.StateDir), keep); err != nil {
		return err
	}
	for _, path := range []string{runDir, nodedoc.AgentPath, nodedoc.BlobDir, nodedoc.ClaimPath} {
		if err := os.RemoveAll(a.path(path)); err != nil {
			return err
		}
	}
	leftovers, _ := filepath.Glob(a.path(runDir + "-*"))
	for _, path := range append(leftovers, a.path(nodedoc.StateDir)) {
		_ = os.Remove(path) // The directory may be a mount point.
	}
	return nil
}

// undo replaces a document by one that has nothing but the agent's own program.
func (a *Agent) undo(ctx context.Context, s *state) error {
	if s == nil {
		return nil
	}
	next, err := succeed(s, nodedoc.Document{Format: s.Format, ClusterID: s.ClusterID, Machine: s.Machine})
	if err != nil {
		return err
	}
	next.path = s.path
	next.OldFiles = slices.DeleteFunc(next.OldFiles, func(path string) bool { return path == nodedoc.AgentPath })
	files := slices.Clone(next.OldFiles)
	if err := errors.Join(a.saveState(next), a.converge(ctx, next, false, true)); err != nil {
		return err
	}
	for _, file := range files {
		// This fails, as it should, at the first directory that holds anything else.
		for dir := filepath.Dir(file); strings.Contains(dir, "cni") || strings.Contains(dir, "containerd"); dir = filepath.Dir(dir) {
			_ = os.Remove(a.path(dir))
		}
	}
	return nil
}

// endPods ends the containers and their shims, which outlive containerd.
func (a *Agent) endPods(ctx context.Context) error {
	// Each fails if there is nothing to end.
	_, _ = output(ctx, "systemctl", "kill", "--signal=KILL", "kubepods.slice")
	_, _ = output(ctx, "systemctl", "stop", "kubepods.slice")
	return wait.For(ctx, "the containers' shims to end", time.Minute, func(context.Context) (err error) {
		programs, _ := filepath.Glob(a.path("/proc/[0-9]*/exe"))
		for _, link := range programs {
			var pid int
			program, _ := os.Readlink(link)
			if _, notNumber := fmt.Sscan(filepath.Base(filepath.Dir(link)), &pid); notNumber == nil && strings.HasPrefix(program, nodedoc.BlobDir+"/") &&
				strings.Contains(readText(filepath.Dir(link)+"/cmdline"), "containerd-shim") {
				err = errors.Join(fmt.Errorf("process %d is still there", pid), unix.Kill(pid, unix.SIGKILL))
			}
		}
		return err
	})
}

// emptyDataDirs unmounts first, and removes nothing if that fails: a pod's volume may be anybody's data.
func (a *Agent) emptyDataDirs(context.Context) error {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for _, line := range slices.Backward(strings.Split(readText(a.path("/proc/self/mounts")), "\n")) {
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		point := unescape.Replace(words[1])
		if strings.HasPrefix(point, "/run/netns/cni-") || slices.ContainsFunc(dataDirs(), func(dir string) bool { return strings.HasPrefix(point, dir+"/") }) {
			if err := unix.Unmount(point, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("unmount %s: %w; unmount it, and run the command again", point, err)
			}
		}
	}
	namespaces, _ := filepath.Glob(a.path("/run/netns/cni-*"))
	for _, dir := range dataDirs() {
		if err := prune(a.path(dir), nil); err != nil {
			return err
		}
		namespaces = append(namespaces, a.path(dir))
	}
	for _, path := range namespaces {
		_ = os.Remove(path) // A directory may be a mount point of the host's own.
	}
	return nil
}

func (a *Agent) resetNetwork(ctx context.Context) error {
	// Each fails for what is not there.
	_, _ = output(ctx, "ip", "link", "delete", nodedoc.MeshLink)
	for _, table := range []string{"inet atoll", "inet atoll-peers", "inet atoll-traffic", "ip kube-proxy", "ip6 kube-proxy"} {
		_, _ = output(ctx, "/usr/sbin/nft", "delete table "+table)
	}
	for _, family := range []string{"iptables", "ip6tables"} {
		dropChains(ctx, "/usr/sbin/"+family)
	}
	entries, _ := os.ReadDir(a.path(formerSysctls))
	for _, entry := range entries {
		if err := os.WriteFile(a.sysctlPath(entry.Name()), []byte(readText(a.path(formerSysctls, entry.Name()))), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// dropChains removes what the kubelet and the CNI plugins have added to iptables.
func dropChains(ctx context.Context, program string) {
	rules, err := output(ctx, program+"-save")
	kept := slices.DeleteFunc(strings.Split(rules, "\n"), func(line string) bool { return strings.Contains(line, "KUBE-") || strings.Contains(line, "CNI-") })
	if text := strings.Join(kept, "\n"); err == nil && text != rules && mark(runDir+"/rules", text) == nil {
		_, _ = output(ctx, program+"-restore", runDir+"/rules") // Empty chains that stay do no harm.
	}
}

// removeAddedPackages leaves those that something else has come to need, which dpkg refuses to remove.
func (a *Agent) removeAddedPackages(ctx context.Context) error {
	if added := strings.Fields(readText(a.path(addedPackages))); len(added) > 0 {
		p := &pass{Agent: a}
		if err := p.withPackageLock(ctx, "removing "+strings.Join(added, ", "), append([]string{"dpkg", "--purge", "--"}, added...)); err != nil {
			a.logf("some packages stay: %v", err)
		}
	}
	return nil
}
