package artifact

import (
	"bytes"
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func elfProgram(machine elf.Machine, system elf.OSABI) string {
	var out bytes.Buffer
	must(0, writeARM64Pause(&out))
	program := out.Bytes()
	program[elf.EI_OSABI], program[18] = byte(system), byte(machine)
	return string(program)
}

func TestFindAgent(t *testing.T) {
	root := filepath.Join(must(filepath.EvalSymlinks(t.TempDir())), "my tools")
	put := func(name, content string) {
		check(t, copyToFile(t.Context(), filepath.Join(root, name), strings.NewReader(content)))
	}
	put("bin/atoll", "")
	put("bin/atoll-agent", elfProgram(elf.EM_X86_64, elf.ELFOSABI_NONE))
	put("bin/atoll-agent-linux-arm64", "\xcf\xfa\xed\xfe a macOS program")
	put("lib/atoll/atoll-agent", elfProgram(elf.EM_AARCH64, elf.ELFOSABI_FREEBSD))
	link := filepath.Join(t.TempDir(), "atoll")
	check(t, os.Symlink(root+"/bin/atoll", link))

	_, err := FindAgent(link, "arm64")
	wantError(t, err, "not a Linux program", "another architecture", "another system", root+"/libexec/atoll/atoll-agent: not there",
		"GOOS=linux GOARCH=arm64 CGO_ENABLED=0 go build -o '"+root+"/bin/atoll-agent-linux-arm64' ./cmd/atoll-agent")

	put("libexec/atoll/atoll-agent-linux-arm64", elfProgram(elf.EM_AARCH64, elf.ELFOSABI_NONE))
	for arch, name := range map[string]string{"amd64": "bin/atoll-agent", "arm64": "libexec/atoll/atoll-agent-linux-arm64"} {
		path := filepath.Join(root, name)
		want := File{Path: path, SHA256: sum(read(path)), Size: int64(len(read(path)))}
		if got, err := FindAgent(link, arch); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", arch, got, err)
		}
	}
}
