package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Directory is a target on this host.
type Directory string

func (d Directory) at(path string) string { return filepath.Join(string(d), path) }

// Put implements Target.
func (d Directory) Put(_ context.Context, path string, content *io.SectionReader) error {
	if err := write(d.at(path), content); err != nil {
		return fmt.Errorf("%w; the directory must be writable and have space", err)
	}
	return nil
}

func write(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	return errors.Join(err, file.Cleanup())
}

// Get implements Target.
func (d Directory) Get(_ context.Context, path string) (io.ReadCloser, error) {
	return os.Open(d.at(path))
}

// Delete implements Target.
func (d Directory) Delete(_ context.Context, path string) error { return os.Remove(d.at(path)) }

// List implements Target.
func (d Directory) List(_ context.Context, folder string) (map[string]int64, error) {
	entries, err := os.ReadDir(d.at(folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	sizes := map[string]int64{}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		sizes[entry.Name()] = info.Size()
	}
	return sizes, nil
}
