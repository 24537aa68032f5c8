//go:build linux

package agent

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(a *Agent, content string) (string, error) {
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	a.in = strings.NewReader(content)
	return sum, a.putBlob(sum)
}

// repairFiles runs the stage for files, and returns the units that it marked for a restart.
func repairFiles(t *testing.T, a *Agent, s *state) (restarts []string) {
	t.Helper()
	p := &pass{Agent: a, state: s}
	repairs, err := p.files(t.Context())
	must(t, err)
	for _, r := range repairs {
		must(t, r.fix(t.Context()))
	}
	if again, _ := p.files(t.Context()); len(again) > 0 {
		t.Fatalf("after its repair, %s", again[0].problem)
	}
	for _, unit := range s.Units {
		if os.Remove(a.restartMark(unit.Name)) == nil {
			restarts = append(restarts, unit.Name)
		}
	}
	return restarts
}

func document(files ...nodedoc.File) nodedoc.Document {
	return nodedoc.Document{Format: nodedoc.Format, ClusterID: "ours", Machine: "m", Files: files, Units: []nodedoc.Unit{
		{Name: "one", Inputs: []string{"/etc/one", "/bin/one"}},
		{Name: "two", Inputs: []string{"/etc/two.pem"}},
	}}
}

func TestOnlyTheReadersOfAChangedFileRestart(t *testing.T) {
	a := New(t.TempDir(), nil, io.Discard, io.Discard)
	program, err := put(a, "program")
	must(t, err)
	s, err := succeed(nil, document(
		nodedoc.File{Path: "/etc/one", Mode: 0o644, Text: "text"},
		nodedoc.File{Path: "/bin/one", Origin: "v1", Blob: program},
		nodedoc.File{Path: "/etc/two.pem", Mode: 0o600, Origin: "cert", Secret: []byte("secret")},
	))
	must(t, err)
	for _, c := range []struct {
		name  string
		spoil func() error
		want  []string
	}{
		{"first", func() error { return nil }, []string{"one", "two"}},
		{"second", func() error { return nil }, nil},
		{"same length", func() error { return os.WriteFile(a.path("/etc/one"), []byte("TEXT"), 0o644) }, []string{"one"}},
		{"mode", func() error { return os.Chmod(a.path("/etc/two.pem"), 0o666) }, nil},
		{"link", func() error { return os.Remove(a.path("/bin/one")) }, []string{"one"}},
		{"directory", func() error {
			os.Remove(a.path("/etc/two.pem"))
			return os.MkdirAll(a.path("/etc/two.pem/x"), 0o755)
		}, []string{"two"}},
	} {
		must(t, c.spoil())
		if got := repairFiles(t, a, s); !slices.Equal(got, c.want) {
			t.Errorf("%s: restarts %q, want %q", c.name, got, c.want)
		}
	}

	// The next document leaves out the secret, which stays, and a file, which goes.
	s, err = succeed(s, document(nodedoc.File{Path: "/etc/two.pem", Mode: 0o600, Origin: "cert"}))
	must(t, err)
	if got := repairFiles(t, a, s); got != nil || readText(a.path("/etc/two.pem")) != "secret" || exists(a.path("/etc/one")) {
		t.Errorf("restarts %q, and the secret is %q", got, readText(a.path("/etc/two.pem")))
	}
}

func TestADocumentThatCannotBeFollowedIsRefused(t *testing.T) {
	held := &state{Document: document(nodedoc.File{Path: "/key", Origin: "old", Secret: []byte("x")})}
	foreign, newer := document(), document()
	foreign.ClusterID = "theirs"
	newer.Format++
	for want, doc := range map[string]nodedoc.Document{
		"refuses the document": foreign,
		"has format":           newer,
		"was not sent":         document(nodedoc.File{Path: "/key", Origin: "new"}),
	} {
		if _, err := succeed(held, doc); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestADamagedBlobCountsAsMissing(t *testing.T) {
	a := New(t.TempDir(), nil, io.Discard, io.Discard)
	sum, err := put(a, "program")
	must(t, err)
	a.in = strings.NewReader("prog")
	if err := a.putBlob(sum); err == nil || !a.hasBlob(sum) {
		t.Fatalf("a cut upload: %v", err)
	}
	must(t, os.Chmod(a.blobPath(sum), 0o755))
	must(t, os.WriteFile(a.blobPath(sum), []byte("PROGRAM"), 0o755))
	if got := a.missingBlobs([]string{sum, "../../etc/passwd"}); len(got) != 2 {
		t.Errorf("missing: %q", got)
	}
}

func TestAPackageCountsOnlyWhenFullyInstalled(t *testing.T) {
	const status = "Package: a\nStatus: install ok installed\n\nPackage: b\nStatus: install ok half-installed\n\nPackage: c\nStatus: deinstall ok config-files\n"
	if got := missingPackages(status, []string{"a", "b", "c", "d"}); !slices.Equal(got, []string{"b", "c", "d"}) {
		t.Errorf("missing: %q", got)
	}
}

func TestPodsGetTheResolversBehindSystemdsStub(t *testing.T) {
	a := New(t.TempDir(), nil, io.Discard, io.Discard)
	must(t, mark(a.path("/run/systemd/resolve/resolv.conf"), "nameserver 192.0.2.53\n"))
	for text, want := range map[string]string{"nameserver 127.0.0.53\n": "/run/systemd/resolve/resolv.conf", "nameserver 192.0.2.1\n": "/etc/resolv.conf"} {
		must(t, mark(a.path("/etc/resolv.conf"), text))
		if got := a.resolvConf(); got != want {
			t.Errorf("%q gives %s", text, got)
		}
	}
}
