//go:build linux

package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// A machine with a disk size keeps what it writes in a sparse file of that size.
const (
	diskFile = "disk.ext4"
	diskDir  = "disk"
)

func (d Dir) ensureDisk(ctx context.Context, gib int) error {
	if _, err := os.Stat(d.path(diskFile)); gib == 0 || err == nil {
		return nil
	}
	fresh := d.path(diskFile + ".new")
	if out, err := exec.CommandContext(ctx, "mkfs.ext4", "-q", "-F", "-m", "0", "-E", "lazy_journal_init=1", fresh, fmt.Sprint(gib, "G")).CombinedOutput(); err != nil {
		return fmt.Errorf("make a disk of %d GiB: %w: %s; install e2fsprogs, or leave the pool's disk out", gib, err, out)
	}
	return os.Rename(fresh, d.path(diskFile))
}

// mountDiskFile uses a loop device that the kernel frees with the machine's last mount.
func mountDiskFile() error {
	file, err := os.OpenFile(diskFile, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return fmt.Errorf("%w; the host needs loop devices, or leave the pool's disk out", err)
	}
	defer control.Close()
	for {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return os.NewSyscallError("find a free loop device", err)
		}
		// Another process may take the device first.
		if err := mountThrough(fmt.Sprint("/dev/loop", number), file); !errors.Is(err, unix.EBUSY) {
			return err
		}
	}
}

func mountThrough(device string, file *os.File) error {
	loop, err := os.OpenFile(device, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer loop.Close()
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	if err := unix.IoctlLoopConfigure(int(loop.Fd()), &config); err != nil {
		return os.NewSyscallError("attach "+device, err)
	}
	if err := os.MkdirAll(diskDir, 0o755); err != nil {
		return err
	}
	return mount(device, diskDir, "ext4", 0, "noinit_itable")
}
