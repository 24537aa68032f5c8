package state

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLoadNeverTakesDamageForEmptiness(t *testing.T) {
	const network = `"networks": [{"id": "net-1", "subnet": "10.160.0.0/24"}]`
	for text, words := range map[string]string{
		``:                           "damaged",
		`null`:                       "damaged",
		`{}`:                         "damaged",
		`{"version": 1}`:             "damaged",
		`{"version": 1, "data": {}}`: "lists nothing",
		`{"version": 2, "data": []}`: "use a newer Atoll",
		`{"version": 1, "data": {"networks": [{"id": "net-1"}]}}`: "bad ID or subnet",
		`{"version": 1, "data": {` + network + `, "servers": [{"id": "..", "root": "r", "address": "10.160.0.10", "request": {"networkID": "net-1"}}]}}`: "bad ID",
	} {
		dir := Dir(t.TempDir())
		if err := os.WriteFile(dir.File(), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := dir.Load(); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("Load of %q: got %v, want an error with %q", text, err, words)
		}
	}
}

func TestLoadMissesTheFileOnlyIfThereAreMachines(t *testing.T) {
	dir := Dir(t.TempDir())
	if s, err := dir.Load(); err != nil || !s.Empty() {
		t.Errorf("Load of a new directory = %+v, %v", s, err)
	}
	if err := os.MkdirAll(filepath.Join(dir.Machines(), "srv-1"), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := dir.Load(); err == nil || !strings.Contains(err.Error(), "it is missing") {
		t.Errorf("Load beside a machine: got %v, want the file missed", err)
	}
}
