package identity

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll-project/atoll/internal/world"
)

func created(t *testing.T) (*Vault, world.Identity) {
	t.Helper()
	v := NewVault(filepath.Join(t.TempDir(), "cluster.yaml"), filepath.Join(t.TempDir(), "home"))
	if seen, err := v.Identity(t.Context()); err != nil || seen.Is != world.Absent {
		t.Fatalf("before creation: %+v, %v", seen, err)
	}
	id, err := v.CreateIdentity(t.Context(), "demo", map[string]string{"here": "project"})
	if err != nil {
		t.Fatal(err)
	}
	return v, id
}

func rewrite(t *testing.T, path string, edit func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, edit(data), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnIdentitySurvivesVersionControl(t *testing.T) {
	v, want := created(t)
	want.Born = true
	if err := v.UpdateIdentity(t.Context(), want); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{v.Path(), v.KeyPath()} {
		rewrite(t, path, func(data []byte) []byte {
			return append([]byte(byteOrderMark), bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))...)
		})
	}
	got, err := v.Identity(t.Context())
	if diff := cmp.Diff(want, got.Value); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	if _, err := v.CreateIdentity(t.Context(), "demo", nil); err == nil {
		t.Error("an identity was replaced")
	}
}

func TestWhatCannotBeReadIsNeverAbsent(t *testing.T) {
	other, _ := created(t)
	for name, c := range map[string]struct {
		spoil func(*testing.T, *Vault) error
		want  string
	}{
		"empty": {func(_ *testing.T, v *Vault) error { return os.Truncate(v.Path(), 0) }, "damaged"},
		"cut":   {func(_ *testing.T, v *Vault) error { return os.Truncate(v.Path(), 2000) }, "damaged"},
		"changed": {func(t *testing.T, v *Vault) error {
			rewrite(t, v.Path(), func(data []byte) []byte { return append(data[:1000:1000], bytes.ToUpper(data[1000:])...) })
			return nil
		}, "damaged"},
		"a link to nowhere": {func(_ *testing.T, v *Vault) error {
			os.Remove(v.Path())
			return os.Symlink("nowhere", v.Path())
		}, "check that the file"},
		"no key":      {func(_ *testing.T, v *Vault) error { return os.Remove(v.KeyPath()) }, "there is no key"},
		"another key": {func(_ *testing.T, v *Vault) error { return os.Rename(other.KeyPath(), v.KeyPath()) }, "does not open it"},
		"a cut key":   {func(_ *testing.T, v *Vault) error { return os.Truncate(v.KeyPath(), 120) }, "not an age X25519 key"},
		"a newer format": {func(_ *testing.T, v *Vault) error {
			v.current.Format++
			return v.write(v.current)
		}, "use a newer Atoll"},
	} {
		t.Run(name, func(t *testing.T) {
			v, _ := created(t)
			if err := c.spoil(t, v); err != nil {
				t.Fatal(err)
			}
			seen, err := v.Identity(t.Context())
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "AGE-SECRET") || seen.Is != world.Unknown {
				t.Errorf("got %+v, %v; want an error with %q", seen.Is, err, c.want)
			}
		})
	}
}

func TestTheLockHasOneHolderAndLeavesNoFile(t *testing.T) {
	v, _ := created(t)
	unlock, err := v.Lock(t.Context(), "the first")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := v.Lock(t.Context(), "the second"); err == nil || !strings.Contains(err.Error(), "the first") {
		t.Errorf("a second lock: %v", err)
	}
	unlock()
	if files, _ := filepath.Glob(v.stem + "*"); len(files) != 1 {
		t.Errorf("files: %v", files)
	}
}
