//go:build linux

package mesh

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// Store keeps the mesh key and the last roster, so that a machine rejoins with no help after a boot.
type Store struct{ Dir string }

func (s Store) keyPath() string    { return filepath.Join(s.Dir, "mesh.key") }
func (s Store) rosterPath() string { return filepath.Join(s.Dir, "roster.json") }

// Key returns the machine's private key.
func (s Store) Key() (wgtypes.Key, error) {
	text, err := os.ReadFile(s.keyPath())
	key, parseErr := wgtypes.ParseKey(string(text))
	if err != nil || parseErr != nil {
		return key, fmt.Errorf("the mesh key %s is missing or damaged; atoll apply makes a new one", s.keyPath())
	}
	return key, nil
}

// EnsureKey makes the key unless there is a usable one.
func (s Store) EnsureKey() error {
	if _, err := s.Key(); err == nil {
		return nil
	}
	key, err := wgtypes.GeneratePrivateKey()
	if err != nil {
		return err
	}
	return s.write(s.keyPath(), []byte(key.String()))
}

// Roster returns an empty roster, of revision 0, if there is no usable one.
func (s Store) Roster() nodedoc.Roster {
	var roster nodedoc.Roster
	if data, _ := os.ReadFile(s.rosterPath()); json.Unmarshal(data, &roster) != nil {
		return nodedoc.Roster{}
	}
	return roster
}

// Offer keeps a roster if it is newer than the stored one.
func (s Store) Offer(roster nodedoc.Roster) error {
	if err := nodedoc.CheckFormat("the roster", roster.Format); err != nil {
		return err
	}
	lock := flock.New(s.rosterPath() + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	held := s.Roster()
	if held.Revision > 0 && held.ClusterID != roster.ClusterID {
		return fmt.Errorf("this machine is in cluster %s, and refuses the roster of %s", held.ClusterID, roster.ClusterID)
	}
	if roster.Revision <= held.Revision {
		return nil
	}
	data, err := json.Marshal(roster)
	if err != nil {
		return err
	}
	return s.write(s.rosterPath(), data)
}

func (s Store) write(path string, data []byte) error {
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(s.Dir))
}
