package identity

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"filippo.io/age"
)

// readOperatorKey returns an error that wraps fs.ErrNotExist if there is no key.
func readOperatorKey(path string) (*age.X25519Identity, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read your key: %w", err)
	}
	// The parser's own error may quote the file, which is secret.
	if keys, err := age.ParseIdentities(bytes.NewReader(bytes.TrimPrefix(data, []byte(byteOrderMark)))); err == nil {
		if key, ok := keys[0].(*age.X25519Identity); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("your key %s is not an age X25519 key; restore it from your backup", path)
}

// ensureOperatorKey makes the key on first use. Of two runs that race, both end with the same one.
func ensureOperatorKey(path string) (*age.X25519Identity, error) {
	key, err := readOperatorKey(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if key, err = age.GenerateX25519Identity(); err != nil {
		return nil, err
	}
	text := fmt.Sprintf("# public key: %s\n%s\n", key.Recipient(), key)
	if err := createOnce(path, text); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("write your key: %w; set ATOLL_HOME to a directory that you can write to", err)
	}
	return readOperatorKey(path)
}

// createOnce makes a private file that appears whole or not at all, and never replaces one.
func createOnce(path, text string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".key")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return errors.Join(os.Link(file.Name(), path), syncDir(dir))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
