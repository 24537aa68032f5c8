//go:build linux

package local_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/internal/localcloud/image"
	"github.com/atoll-project/atoll/internal/providertest"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const bootID = "cat /proc/sys/kernel/random/boot_id"

func TestConformance(t *testing.T) {
	h := newHome(t)
	providertest.Run(t, providertest.Harness{
		Provider: h.provider(t, "here", spec.Local{}), Site: "here",
		Size: "medium", Image: minimalImage, Zone: "a", UserData: h.userData,
		Stop: func(t *testing.T, server world.Server) { h.connect(t, server).shutDown(t, "poweroff") },
	})
}

func TestEveryImageBootsWithItsUserData(t *testing.T) {
	for _, name := range append([]string{minimalImage, fullImage}, moreImages()...) {
		t.Run(name, func(t *testing.T) {
			s := newHome(t).site(t, "here", spec.Local{})
			req := s.request("first")
			req.Image = name
			sh := s.connect(t, must(s.CreateServer(t.Context(), req))(t))
			sh.settle(t)
			sh.want(t, "hostname; cat /root/runcmd", "first\nonce")
			sh.want(t, "ls /etc/ssh/ssh_host_*_key", "/etc/ssh/ssh_host_ed25519_key")
			sh.want(t, `grep -c '"errors": \[\]' /run/cloud-init/result.json; cloud-init status`, "1\nstatus: done")
			sh.want(t, "journalctl -u ssh -o cat | grep -m1 -o 'Server listening'", "Server listening")
			tools := "/usr/sbin/nft\n/usr/sbin/iptables"
			if strings.HasSuffix(name, "-minimal") {
				tools = ""
			}
			sh.want(t, "command -v nft iptables containerd || true", tools)
		})
	}
}

func TestMachineKeepsOffTheHost(t *testing.T) {
	s := newHome(t).site(t, "here", spec.Local{})
	req := s.request("guest")
	req.Size = "small"
	sh := s.connect(t, must(s.CreateServer(t.Context(), req))(t))

	// Every attempt is one that would change nothing even if it got through.
	sh.want(t, "cd /proc; for f in sys/vm/swappiness sys/fs/file-max sysrq-trigger /sys/kernel sys/net/ipv4/ip_forward; do test -w $f && echo $f; done", "sys/net/ipv4/ip_forward")
	sh.want(t, "cd /proc/sys; stat -f -c %T vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops | uniq; test -w kernel/panic", "tmpfs")
	sh.want(t, "setpriv --dump | grep -i 'bounding set' | grep -oE 'sys_(time|module|admin)'", "sys_admin")
	sh.want(t, `python3 -c 'import ctypes; c = ctypes.CDLL(None, use_errno=True); c.swapoff(b"/absent"); print(ctypes.get_errno())'`, "1")
	sh.want(t, "find /dev -type b; stat -c %t:%T /dev/kmsg /dev/net/tun", "1:3\na:c8")
	if id := sh.run(t, bootID); strings.Contains(string(must(os.ReadFile("/proc/sys/kernel/random/boot_id"))(t)), id) {
		t.Errorf("the machine has the host's boot ID %s", id)
	}

	sh.want(t, "stat -f -c %T / /var/lib/{containerd,kubelet,etcd,atoll} | grep -c overlay; findmnt -no PROPAGATION /", "1\nshared")
	sh.want(t, "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes 2>/dev/null; cat cpu.max cpu/cpu.cfs_quota_us 2>/dev/null | cut -d' ' -f1", "2147483648\n100000")

	// The check for leftovers must be able to see each kind.
	left := must(isolate.Leftovers(t.Context(), s.home.path))(t)
	for _, kind := range []string{"process", "namespace", "mount", "cgroup", "link", "file"} {
		if !slices.ContainsFunc(left, func(entry string) bool { return strings.HasPrefix(entry, kind+" ") }) {
			t.Errorf("Leftovers shows no %s of a running machine", kind)
		}
	}
	if mounts := string(must(os.ReadFile("/proc/self/mountinfo"))(t)); strings.Contains(mounts, t.Name()) {
		t.Errorf("the machine's mounts show on the host:\n%s", mounts)
	}
}

func TestRebootNeedsNeitherServerNorCache(t *testing.T) {
	h := newHome(t)
	h.cache = t.TempDir()
	linkImage(t, h.cache)
	s := h.site(t, "here", spec.Local{})
	server := s.create(t, "phoenix")
	sh := s.connect(t, server)
	before := sh.run(t, bootID)
	sh.run(t, "echo kept | tee /etc/note /var/lib/etcd/note")
	check(t, os.RemoveAll(h.cache))
	check(t, isolate.KillServer(t.Context(), h.path))

	sh.shutDown(t, "reboot")
	check(t, wait.For(t.Context(), "the machine to reboot", patience, func(context.Context) error {
		sh = h.connect(t, server)
		// A machine that is going down may never answer.
		defer time.AfterFunc(2*time.Second, func() { sh.client.Close() }).Stop()
		if now, err := sh.try(bootID); err != nil || now == before {
			return fmt.Errorf("the boot ID is %q: %w", now, err)
		}
		return nil
	}))
	sh = s.connect(t, server)
	sh.settle(t)
	sh.want(t, "cat /etc/note /var/lib/etcd/note /root/runcmd", "kept\nkept\nonce")
}

// linkImage puts the full image in a cache, and returns its path there. Its
// files may be those of the shared cache, so they can be removed but not changed.
func linkImage(t *testing.T, cache string) string {
	t.Helper()
	found := must(image.Find(fullImage))(t)
	check(t, found.Pin(t.Context(), sharedCache(), found.Path(cache)))
	return found.Path(cache)
}

func TestFailedBootSaysWhy(t *testing.T) {
	for name, test := range map[string]struct{ init, fault string }{
		"launcher": {fault: "execute /sbin/init: no such file or directory"},
		"console":  {init: "#!/bin/sh\necho out of luck >/dev/console\nexit 3\n", fault: "(exit status 3); the console's last words: out of luck"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHome(t)
			h.cache = t.TempDir()
			path := filepath.Join(linkImage(t, h.cache), "usr/sbin/init")
			check(t, os.Remove(path))
			if test.init != "" {
				check(t, os.WriteFile(path, []byte(test.init), 0o755))
			}
			s := h.site(t, "here", spec.Local{})
			if server := providertest.AwaitState(t, s, s.create(t, "broken").ID, world.ServerFailed); !strings.Contains(server.Fault, test.fault) {
				t.Errorf("the fault is %q, want %q", server.Fault, test.fault)
			}
		})
	}
}

func TestCloudRunsWhereNoCgroupIsMounted(t *testing.T) {
	h := newHome(t)
	// This is what "ip netns exec" does to the mounts of its command.
	h.wrapper = []string{must(exec.LookPath("unshare"))(t), "--mount", "sh", "-c", `umount -l /sys && mount -t sysfs sysfs /sys && exec "$@"`, "sh"}
	s := h.site(t, "here", spec.Local{})
	s.connect(t, s.create(t, "blind")).settle(t)
}

func BenchmarkBoot(b *testing.B) {
	for _, count := range []int{1, 3} {
		b.Run(fmt.Sprint(count, "-machines"), func(b *testing.B) {
			var login, settled, deleted time.Duration
			for b.Loop() {
				h := newHome(b)
				s := h.site(b, "here", spec.Local{})
				start := time.Now()
				var servers []world.Server
				for i := range count {
					servers = append(servers, s.create(b, fmt.Sprint("m", i)))
				}
				var shells []shell
				for _, server := range servers {
					shells = append(shells, s.connect(b, server))
				}
				login += time.Since(start)
				for _, sh := range shells {
					sh.settle(b)
				}
				settled += time.Since(start)
				start = time.Now()
				h.destroy(b)
				deleted += time.Since(start)
			}
			b.ReportMetric(login.Seconds()/float64(b.N), "s-to-ssh")
			b.ReportMetric(settled.Seconds()/float64(b.N), "s-to-booted")
			b.ReportMetric(deleted.Seconds()/float64(b.N), "s-to-delete")
		})
	}
}
