package artifact

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// FindAgent finds the Linux atoll-agent for arch, near the atoll program at executable.
func FindAgent(executable, arch string) (File, error) {
	return findProgram(executable, "atoll-agent", arch)
}

// FindAtoll finds a Linux atoll for arch, which may be the one at executable.
func FindAtoll(executable, arch string) (File, error) {
	file, err := findProgram(executable, "atoll", arch)
	if machine, unknown := elfMachine(arch); err != nil && unknown == nil && checkLinuxProgram(executable, machine) == nil {
		return hashFile(context.Background(), executable)
	}
	return file, err
}

func findProgram(executable, program, arch string) (File, error) {
	machine, err := elfMachine(arch)
	if err != nil {
		return File{}, err
	}
	resolved, err := filepath.EvalSymlinks(executable)
	if err == nil {
		resolved, err = filepath.Abs(resolved)
	}
	if err != nil {
		return File{}, fmt.Errorf("find atoll's own directory, where its agent is kept: %w", err)
	}
	home, ownName := filepath.Dir(resolved), program+"-linux-"+arch
	var looked strings.Builder
	for _, dir := range []string{".", "../lib/atoll", "../libexec/atoll"} {
		for _, name := range []string{ownName, program} {
			path := filepath.Join(home, dir, name)
			err := checkLinuxProgram(path, machine)
			if err == nil {
				return hashFile(context.Background(), path)
			}
			fmt.Fprintf(&looked, "  %s: %v\n", path, err)
		}
	}
	return File{}, fmt.Errorf("found no %[4]s for linux/%[1]s:\n%[2]sbuild it in Atoll's source directory:\n  GOOS=linux GOARCH=%[1]s CGO_ENABLED=0 go build -o %[3]s ./cmd/%[4]s",
		arch, &looked, shellWord(filepath.Join(home, ownName)), program)
}

func elfMachine(arch string) (elf.Machine, error) {
	switch arch {
	case "amd64":
		return elf.EM_X86_64, nil
	case "arm64":
		return elf.EM_AARCH64, nil
	}
	return 0, fmt.Errorf("the architecture %q is not supported: use amd64 or arm64 machines", arch)
}

func checkLinuxProgram(path string, machine elf.Machine) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("not there")
	} else if err != nil {
		return err
	}
	defer f.Close()
	program, err := elf.NewFile(f)
	switch {
	case err != nil, program.Type != elf.ET_EXEC && program.Type != elf.ET_DYN:
		return errors.New("not a Linux program")
	case program.OSABI != elf.ELFOSABI_NONE && program.OSABI != elf.ELFOSABI_LINUX:
		return fmt.Errorf("built for another system (%s)", program.OSABI)
	case program.Machine != machine:
		return fmt.Errorf("built for another architecture (%s)", program.Machine)
	}
	return nil
}

var plainWord = regexp.MustCompile(`^[\w./+-]+$`)

func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
