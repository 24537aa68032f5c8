package backup

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want %q", err, text)
	}
}

func storeOf(t *testing.T, id string, targets map[string]Target) *Store {
	key, err := age.GenerateX25519Identity()
	must(t, err)
	return &Store{ClusterName: "demo", ClusterID: id, Key: key, Keep: 48 * time.Hour, Targets: targets}
}

// snapshotOf ends the data with its checksum, as etcd does.
func snapshotOf(data string) []byte {
	sum := sha256.Sum256([]byte(data))
	return append([]byte(data), sum[:]...)
}

func take(t *testing.T, s *Store, day int, snapshot []byte) (Info, error) {
	manifest := Manifest{Taken: time.Date(2030, 1, day, 0, 0, 0, 0, time.UTC), Record: []byte(`{}`)}
	return s.Create(t.Context(), manifest, func(out io.Writer) error {
		_, err := out.Write(snapshot)
		return err
	})
}

func wantDays(t *testing.T, s *Store, want ...int) {
	t.Helper()
	backups, err := s.List(t.Context())
	must(t, err)
	var days []int
	for _, b := range backups {
		days = append(days, b.Taken.Day())
	}
	if !slices.Equal(days, want) {
		t.Errorf("there are backups of the days %v, want %v", days, want)
	}
}

func wantSnapshot(t *testing.T, s *Store, id string, want []byte) {
	t.Helper()
	id, err := s.Resolve(t.Context(), id)
	must(t, err)
	_, snapshot, err := s.Open(t.Context(), id)
	must(t, err)
	defer snapshot.Close()
	if got, err := io.ReadAll(snapshot); err != nil || !bytes.Equal(got, want) {
		t.Errorf("backup %s has %d bytes, want %d: %v", id, len(got), len(want), err)
	}
}

// testTarget is what every kind of target must pass.
func testTarget(t *testing.T, target Target) {
	ours, namesake := storeOf(t, "ours", map[string]Target{"t": target}), storeOf(t, "theirs", map[string]Target{"t": target})
	_, err := ours.Resolve(t.Context(), Latest)
	wantError(t, err, "has no backup")
	_, err = take(t, namesake, 1, snapshotOf("theirs"))
	must(t, err)
	for _, day := range []int{1, 2, 3, 4} {
		_, err := take(t, ours, day, snapshotOf("old"))
		must(t, err)
	}
	wantDays(t, ours, 4, 3, 2)

	// Long after they are due, the newest three still stay.
	large := snapshotOf(strings.Repeat("plain-marker", 200_000))
	info, err := take(t, ours, 20, large)
	must(t, err)
	wantDays(t, ours, 20, 4, 3)
	wantDays(t, namesake, 1)
	wantSnapshot(t, ours, Latest, large)

	stored, err := target.Get(t.Context(), ours.path(info.ID))
	must(t, err)
	defer stored.Close()
	if sealed, _ := io.ReadAll(stored); !bytes.HasPrefix(sealed, []byte("age-encryption.org/")) || bytes.Contains(sealed, []byte("plain-marker")) {
		t.Error("the backup is not encrypted")
	}
}

func TestADirectory(t *testing.T) { testTarget(t, Directory(t.TempDir())) }

func TestDamageIsFoundAndAnotherCopyUsed(t *testing.T) {
	first, second := Directory(t.TempDir()), Directory(t.TempDir())
	s, snapshot := storeOf(t, "ours", map[string]Target{"a": first, "b": second}), snapshotOf("data")
	_, err := take(t, s, 1, append([]byte("x"), snapshot...))
	wantError(t, err, "checksum")
	wantDays(t, s)

	info, err := take(t, s, 1, snapshot)
	must(t, err)
	must(t, os.Truncate(first.at(s.path(info.ID)), info.Size-1))
	wantSnapshot(t, s, info.ID, snapshot)

	_, _, err = storeOf(t, "ours", s.Targets).Open(t.Context(), info.ID)
	wantError(t, err, "does not open it")
	must(t, os.Truncate(second.at(s.path(info.ID)), info.Size/2))
	_, _, err = s.Open(t.Context(), info.ID)
	wantError(t, err, "damaged")
}

func TestATargetThatCannotBeReadIsNotEmpty(t *testing.T) {
	s := storeOf(t, "ours", map[string]Target{"good": Directory(t.TempDir()), "bad": Directory(os.DevNull)})
	info, err := take(t, s, 1, snapshotOf("data"))
	wantError(t, err, "backup target bad")
	_, err = s.Resolve(t.Context(), Latest)
	wantError(t, err, "backup target bad")
	wantSnapshot(t, s, info.ID, snapshotOf("data"))
}
