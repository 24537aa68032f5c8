//go:build linux

package machine

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/localcloud/cgroup"
	"github.com/atoll-project/atoll/internal/localcloud/process"
)

// Paths here start from the machine's directory, so that nothing in the path of
// the home can upset the options of a mount.
const (
	rootDir = "root"
	// standInDir holds the files that are mounted over the kernel's own.
	standInDir = "stand-ins"

	// routerPin keeps the router alive in a machine that has lost its supervisor.
	routerPin = "/dev/.router"

	inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
)

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}

func bind(source, target string) error { return mount(source, target, "", unix.MS_BIND, "") }

// bindFile mounts source on a new file.
func bindFile(source, target string) error {
	if err := os.WriteFile(target, nil, 0o600); err != nil {
		return err
	}
	return bind(source, target)
}

func mountDisk(config Config) error {
	if err := mount("none", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	disk := "./"
	if config.DiskGiB > 0 {
		if err := mountDiskFile(); err != nil {
			return err
		}
		disk = diskDir + "/"
	}
	for _, dir := range []string{rootDir, standInDir, disk + "upper", disk + "work"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	if _, err := os.Stat(config.Image); err != nil {
		return fmt.Errorf("the machine's image is gone: %w; replace the machine", err)
	}
	// With an index, the kernel would tie the disk to the inode numbers of this copy of the image.
	if err := mount("overlay", rootDir, "overlay", 0, fmt.Sprintf("index=off,upperdir=%[1]supper,workdir=%[1]swork,lowerdir=%[2]s", disk, config.Image)); err != nil {
		return fmt.Errorf("%w; ATOLL_HOME must be on a file system that can hold an overlay, such as ext4, XFS or Btrfs", err)
	}
	root, err := os.OpenRoot(rootDir)
	if err != nil {
		return err
	}
	defer root.Close()
	// An overlay cannot sit on an overlay, and the others are faster off it.
	for name, mode := range map[string]fs.FileMode{"containerd": 0o711, "kubelet": 0o755, "etcd": 0o700, "atoll": 0o755} {
		volume, target := filepath.Join(disk, "volumes", name), filepath.Join("var/lib", name)
		if err := errors.Join(os.MkdirAll(volume, mode), root.MkdirAll(target, mode)); err != nil {
			return err
		}
		if err := bind(volume, filepath.Join(rootDir, target)); err != nil {
			return err
		}
	}
	return nil
}

func mountKernel(cgroups cgroup.Set) error {
	if err := mountDev(); err != nil {
		return err
	}
	if err := mountProc(); err != nil {
		return err
	}
	if err := mount("sysfs", rootDir+"/sys", "sysfs", inert|unix.MS_RDONLY, ""); err != nil {
		return err
	}
	return cgroups.Mount(rootDir + "/sys/fs/cgroup")
}

func mountDev() error {
	const dev = rootDir + "/dev/"
	if err := mount("tmpfs", dev, "tmpfs", unix.MS_NOSUID, "mode=755,size=4m"); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(dev+"net", 0o755), os.Mkdir(dev+"pts", 0o755)); err != nil {
		return err
	}
	for name, number := range map[string]uint64{
		"null": unix.Mkdev(1, 3), "zero": unix.Mkdev(1, 5), "full": unix.Mkdev(1, 7),
		"random": unix.Mkdev(1, 8), "urandom": unix.Mkdev(1, 9), "tty": unix.Mkdev(5, 0), "net/tun": unix.Mkdev(10, 200),
		// The kubelet needs one, and the real one is the host's log: this is a null device.
		"kmsg": unix.Mkdev(1, 3),
	} {
		if err := errors.Join(unix.Mknod(dev+name, unix.S_IFCHR, int(number)), os.Chmod(dev+name, 0o666)); err != nil {
			return fmt.Errorf("make /dev/%s: %w", name, err)
		}
	}
	if err := mount("devpts", dev+"pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,gid=5"); err != nil {
		return err
	}
	if err := os.Symlink("pts/ptmx", dev+"ptmx"); err != nil {
		return err
	}
	terminal, err := os.Readlink("/proc/self/fd/1")
	if err != nil {
		return err
	}
	if err := bindFile(terminal, dev+"console"); err != nil {
		return err
	}
	return bindFile(fmt.Sprintf("/proc/self/fd/%d", process.FirstExtraFD), rootDir+routerPin)
}

func mountProc() error {
	const proc = rootDir + "/proc/"
	if err := mount("proc", proc, "proc", inert, ""); err != nil {
		return err
	}
	// Of all that can be written here, only sys/net is the machine's own.
	if err := bind(proc+"sys/net", proc+"sys/net"); err != nil {
		return err
	}
	for _, name := range []string{"sys", "sysrq-trigger", "acpi", "asound", "bus", "fs", "irq", "mtrr", "scsi"} {
		err := mount(proc+name, proc+name, "", unix.MS_BIND|unix.MS_REC, "")
		if err == nil {
			err = mount(proc+name, proc+name, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|inert, "")
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := mount("tmpfs", standInDir, "tmpfs", inert, "mode=755,size=1m"); err != nil {
		return err
	}
	standIns := map[string][]byte{
		"sys/kernel/random/boot_id": newBootID(),
		"swaps":                     []byte("Filename\tType\tSize\tUsed\tPriority\n"),
		"kmsg":                      nil,
	}
	// The kubelet insists on setting these.
	for _, name := range []string{
		"sys/vm/overcommit_memory", "sys/vm/panic_on_oom", "sys/kernel/panic", "sys/kernel/panic_on_oops",
		"sys/kernel/keys/root_maxkeys", "sys/kernel/keys/root_maxbytes",
	} {
		standIns[name], _ = os.ReadFile(proc + name)
	}
	for name, content := range standIns {
		standIn := filepath.Join(standInDir, filepath.Base(name))
		if err := os.WriteFile(standIn, content, 0o644); err != nil {
			return err
		}
		if err := bind(standIn, proc+name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func randomUUID() (id [16]byte) {
	rand.Read(id[:])
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return id
}

func newBootID() []byte {
	id := randomUUID()
	return fmt.Appendf(nil, "%x-%x-%x-%x-%x\n", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

func enterRoot() error {
	if err := os.Chdir(rootDir); err != nil {
		return err
	}
	// This stacks the old root on the new one, from where it can be taken off.
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return os.NewSyscallError("unmount the host's root", err)
	}
	if err := os.Chdir("/"); err != nil {
		return err
	}
	return mount("none", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}
