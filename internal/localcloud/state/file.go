package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// version is that of every file in a Dir.
const version = 1

type envelope[T any] struct {
	Version int `json:"version"`
	Data    *T  `json:"data"`
}

// Read loads a file that Write made. For a missing one, the error wraps fs.ErrNotExist.
func Read[T any](path string) (T, error) {
	var none T
	text, err := os.ReadFile(path)
	if err != nil {
		return none, err
	}
	var header envelope[json.RawMessage]
	if err := json.Unmarshal(text, &header); err != nil {
		return none, damaged(path, err)
	}
	if header.Version > version {
		return none, fmt.Errorf("%s has format %d, but this Atoll knows only format %d: use a newer Atoll", path, header.Version, version)
	}
	if header.Version < 1 || header.Data == nil {
		return none, damaged(path, errors.New("it has no version or no data"))
	}
	var data T
	if err := json.Unmarshal(*header.Data, &data); err != nil {
		return none, damaged(path, err)
	}
	return data, nil
}

// Write replaces a file at once and durably. Only its owner can read it.
func Write[T any](path string, data T) error {
	text, err := json.MarshalIndent(envelope[T]{Version: version, Data: &data}, "", "  ")
	if err != nil {
		return err
	}
	parent := filepath.Dir(path)
	if err := renameio.WriteFile(path, append(text, '\n'), 0o600, renameio.WithTempDir(parent)); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	dir, err := os.Open(parent)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged: %w; restore it, or give up all local machines by restarting the host and removing the directory \"local\" in ATOLL_HOME", path, cause)
}
