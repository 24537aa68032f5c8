//go:build linux

package machine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/localcloud/cgroup"
	"github.com/atoll-project/atoll/internal/localcloud/process"
)

// Boot is a machine's first PID 1. It builds the machine around itself and
// becomes systemd, so it returns only if that fails.
func Boot(dir Dir) error {
	parent, err := process.AwaitRelease("atoll-boot", 1)
	if err != nil {
		return err
	}
	// Anywhere else, what follows would take the host apart.
	if os.Getpid() != 1 {
		return errors.New("a machine can be booted only by its supervisor")
	}
	// The cgroup namespace, capabilities and filter belong to the thread that goes on to execute systemd.
	runtime.LockOSThread()
	args, err := prepare(dir)
	if err == nil {
		err = parent.Exec(args, []string{"container=atoll", "TERM=dumb"})
	}
	parent.Answer(err)
	return err
}

// prepare returns systemd's command line.
func prepare(dir Dir) ([]string, error) {
	config, err := dir.readConfig()
	if err != nil {
		return nil, err
	}
	cgroups, err := cgroup.Current()
	if err != nil {
		return nil, err
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return nil, os.NewSyscallError("make a cgroup namespace", err)
	}
	if err := unix.Sethostname([]byte(config.Name)); err != nil {
		return nil, os.NewSyscallError("set the host name", err)
	}
	if err := os.Chdir(string(dir)); err != nil {
		return nil, err
	}
	if err := mountDisk(config); err != nil {
		return nil, err
	}
	if err := writeGuestFiles(dir, config); err != nil {
		return nil, err
	}
	if err := mountKernel(cgroups); err != nil {
		return nil, err
	}
	if err := enterRoot(); err != nil {
		return nil, err
	}
	if err := protectHost(); err != nil {
		return nil, err
	}
	if cgroups.OnlyV2() {
		return []string{"/sbin/init"}, nil
	}
	// Without these, systemd 256 and 257 pause for 30 seconds on cgroup v1.
	return []string{"/sbin/init", "systemd.unified_cgroup_hierarchy=0", "SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"}, nil
}

// protectHost takes away the means to change the clock, modules, swap, security
// policy and kernel, all of which are the host's.
func protectHost() error {
	dropped := []int{unix.CAP_SYS_TIME, unix.CAP_SYS_MODULE, unix.CAP_SYS_RAWIO, unix.CAP_MAC_ADMIN, unix.CAP_AUDIT_CONTROL}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("read capabilities", err)
	}
	// Root would get its inheritable capabilities back on exec.
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	if err := unix.Capset(&header, &sets[0]); err != nil {
		return os.NewSyscallError("clear inheritable capabilities", err)
	}
	for _, capability := range dropped {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0); err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	// These go with capabilities that a machine cannot do without.
	return refuseCalls(unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD)
}

// refuseCalls makes system calls of the native architecture fail with EPERM.
func refuseCalls(calls ...uint32) error {
	architecture, known := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !known {
		return fmt.Errorf("local machines run on amd64 and arm64, not on %s", runtime.GOARCH)
	}
	const (
		load    = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		ifEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		// Offsets in struct seccomp_data.
		callOffset, architectureOffset = 0, 4
	)
	filter := []unix.SockFilter{
		{Code: load, K: architectureOffset},
		{Code: ifEqual, K: architecture, Jf: uint8(len(calls) + 1)},
		{Code: load, K: callOffset},
	}
	for i, call := range calls {
		filter = append(filter, unix.SockFilter{Code: ifEqual, K: call, Jt: uint8(len(calls) - i)})
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// Without the flag, older kernels slow every filtered process with a speculation barrier.
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return os.NewSyscallError("install a seccomp filter", errno)
	}
	return nil
}
