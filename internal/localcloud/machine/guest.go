//go:build linux

package machine

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/localcloud/state"
)

//go:embed cloud.cfg
var cloudConfig string

const seedDir = "var/lib/cloud/seed/nocloud/"

// hostUnits would reach for the kernel or hardware, which are the host's.
const hostUnits = `
	proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount systemd-binfmt.service
	systemd-sysctl.service systemd-modules-load.service kmod-static-nodes.service modprobe@.service
	systemd-udevd.service systemd-udevd-control.socket systemd-udevd-kernel.socket systemd-udev-trigger.service
	systemd-timesyncd.service systemd-pstore.service systemd-remount-fs.service systemd-journald-audit.socket
	sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-fs-fuse-connections.mount
	dev-hugepages.mount fstrim.timer e2scrub_all.timer e2scrub_reap.service
	getty.target getty-static.service console-getty.service`

// needlessUnits only cost time.
const needlessUnits = `
	apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer cloud-init-hotplugd.socket
	systemd-update-utmp.service systemd-update-utmp-runlevel.service`

// writeGuestFiles makes a machine of a stock image.
func writeGuestFiles(dir Dir, config Config) error {
	root, err := os.OpenRoot(rootDir)
	if err != nil {
		return err
	}
	defer root.Close()
	// A first boot that was cut short before cloud-init wrote this is done over.
	if _, err := root.Lstat("var/lib/cloud/data/result.json"); err != nil {
		if err := provision(root, dir, config); err != nil {
			return err
		}
	}
	return writeNetworkFiles(root, config)
}

func provision(root *os.Root, dir Dir, config Config) error {
	userData, err := state.Read[[]byte](dir.path(userDataFile))
	if err != nil {
		return err
	}
	if err := put(root, seedDir+"user-data", string(userData), 0o600); err != nil {
		return err
	}
	for name, content := range map[string]string{
		seedDir + "meta-data":                       fmt.Sprintf("instance-id: %q\nlocal-hostname: %q\n", config.ID, config.Name),
		"etc/cloud/cloud.cfg.d/90_local.cfg":        cloudConfig,
		"etc/hostname":                              config.Name + "\n",
		"etc/hosts":                                 fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", config.Port.Address, config.Name),
		"etc/machine-id":                            fmt.Sprintf("%x\n", randomUUID()),
		"etc/systemd/journald.conf.d/10-local.conf": "[Journal]\nReadKMsg=no\nSystemMaxUse=128M\n",
	} {
		if err := put(root, name, content, 0o644); err != nil {
			return err
		}
	}
	masked := strings.Fields(hostUnits + needlessUnits)
	// Where each stage of cloud-init starts Python afresh, the two with nothing to do are left out.
	if _, err := root.Lstat("usr/lib/systemd/system/cloud-init-main.service"); err != nil {
		masked = append(masked, "cloud-init-local.service", "cloud-config.service")
	}
	for _, unit := range masked {
		if err := root.Symlink("/dev/null", "etc/systemd/system/"+unit); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	return nil
}

// writeNetworkFiles writes what a real cloud sends by DHCP and as vendor data.
func writeNetworkFiles(root *os.Root, config Config) error {
	var resolvers strings.Builder
	for _, resolver := range config.Resolvers {
		fmt.Fprintf(&resolvers, "nameserver %s\n", resolver)
	}
	if err := put(root, "etc/resolv.conf", resolvers.String(), 0o644); err != nil {
		return err
	}
	// The image's own list stays, for when the mirror leaves the spec.
	const setting, list = "etc/apt/apt.conf.d/90local-mirror", "etc/apt/local-mirror.list"
	mirror := config.Port.Site.Settings.PackageMirror
	if mirror == "" {
		return errors.Join(root.RemoveAll(setting), root.RemoveAll(list))
	}
	if err := put(root, list, fmt.Sprintf("deb %s %s main\n", mirror, config.Suite), 0o644); err != nil {
		return err
	}
	return put(root, setting, fmt.Sprintf("Dir::Etc::SourceList \"/%s\";\n", list), 0o644)
}

func put(root *os.Root, name, content string, mode fs.FileMode) error {
	if old, err := root.ReadFile(name); err == nil && string(old) == content {
		return nil
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if err := root.WriteFile(name+"~", []byte(content), mode); err != nil {
		return err
	}
	return root.Rename(name+"~", name)
}

// HostKeys reads the public SSH keys of a running machine, once cloud-init has made them.
func (d Dir) HostKeys() (keys []string) {
	s, err := d.readStatus()
	if err != nil || !s.Init.Alive() {
		return nil
	}
	root, err := os.OpenRoot(s.Init.Path("root"))
	if err != nil {
		return nil
	}
	defer root.Close()
	if _, err := root.Lstat("var/lib/cloud/data/result.json"); err != nil {
		return nil
	}
	files, _ := fs.Glob(root.FS(), "etc/ssh/ssh_host_*_key.pub")
	for _, file := range files {
		text, _ := root.ReadFile(file)
		if words := strings.Fields(string(text)); len(words) >= 2 {
			keys = append(keys, words[0]+" "+words[1])
		}
	}
	return keys
}
