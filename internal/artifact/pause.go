package artifact

import (
	"context"
	"debug/elf"
	"encoding/binary"
	"io"
	"path/filepath"

	"github.com/atoll-project/atoll/internal/release"
)

// builtInPause stands in for catatonit, whose releases have no arm64 program.
// The operator's host need have no compiler, so it is given as machine code.
func builtInPause(a release.Artifact) bundle {
	return bundle{
		name: a.Name, version: a.Version, arch: "arm64", source: a.Source, members: []member{{a, a.Name}},
		obtain: func(_ context.Context, work string, _ *reporter) error {
			return createFile(filepath.Join(work, a.Name), writeARM64Pause)
		},
	}
}

// writeARM64Pause writes a program that has the kernel reap its children, and
// exits with 0 on SIGINT or SIGTERM.
func writeARM64Pause(w io.Writer) error {
	code := []uint32{
		// On the stack: a sigaction that says SIG_IGN, then the set {SIGINT, SIGTERM}.
		0xd2880049, // mov x9, #0x4002
		0xa9bf7fe9, // stp x9, xzr, [sp, #-16]!
		0xa9bf7fff, // stp xzr, xzr, [sp, #-16]!
		0xd2800029, // mov x9, #1
		0xa9bf7fe9, // stp x9, xzr, [sp, #-16]!
		// All three calls on signals end with these two arguments.
		0xd2800002, // mov x2, #0
		0xd2800103, // mov x3, #8
		// rt_sigaction(SIGCHLD, sigaction)
		0xd2800220, // mov x0, #17
		0x910003e1, // mov x1, sp
		0xd28010c8, // mov x8, #134
		0xd4000001, // svc #0
		// rt_sigprocmask(SIG_BLOCK, set)
		0xd2800000, // mov x0, #0
		0x910083e1, // add x1, sp, #32
		0xd28010e8, // mov x8, #135
		0xd4000001, // svc #0
		// rt_sigtimedwait(set), again if interrupted
		0x910083e0, // add x0, sp, #32
		0xd2800001, // mov x1, #0
		0xd2801128, // mov x8, #137
		0xd4000001, // svc #0
		0xb7ffff80, // tbnz x0, #63, .-16
		// exit_group(0)
		0xd2800000, // mov x0, #0
		0xd2800bc8, // mov x8, #94
		0xd4000001, // svc #0
	}
	const base, headerSize, segmentSize = 0x400000, 64, 56
	size := uint64(headerSize + segmentSize + 4*len(code))
	headers := struct {
		File    elf.Header64
		Segment elf.Prog64
	}{
		elf.Header64{
			Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
			Type:  uint16(elf.ET_EXEC), Machine: uint16(elf.EM_AARCH64), Version: uint32(elf.EV_CURRENT),
			Entry: base + headerSize + segmentSize, Phoff: headerSize, Ehsize: headerSize, Phentsize: segmentSize, Phnum: 1,
		},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: base, Paddr: base, Filesz: size, Memsz: size, Align: 1 << 16},
	}
	if err := binary.Write(w, binary.LittleEndian, headers); err != nil {
		return err
	}
	return binary.Write(w, binary.LittleEndian, code)
}
