package artifact

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/atoll-project/atoll/internal/release"
)

const (
	indexFormat = 1
	// sealTime is every blob's modification time, in Unix seconds. Any write
	// moves it, so a stat shows whether a blob needs hashing again.
	sealTime = 1_000_000_000
)

var errNotCached = errors.New("not in the cache")

// cache is the directory: blobs/ holds contents by digest, and index/ one small
// file for each name. Both change only by rename, so readers take no lock.
type cache struct{ dir string }

type indexEntry struct {
	Format int    `json:"format"`
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

func artifactKey(a release.Artifact, arch string) string {
	return fmt.Sprintf("%s-%s-%s-%s", a.Source, a.Name, a.Version, arch)
}

func digestKey(sha256 string) string { return "sha256-" + sha256 }

var sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)

func isSHA256(s string) bool { return sha256Hex.MatchString(s) }

func (c cache) indexPath(key string) string { return filepath.Join(c.dir, "index", key+".json") }

func (c cache) blobPath(sha256 string) string { return filepath.Join(c.dir, "blobs", sha256) }

// find returns errNotCached for a file that is missing or damaged.
func (c cache) find(ctx context.Context, key string) (File, error) {
	data, err := os.ReadFile(c.indexPath(key))
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, errNotCached
	} else if err != nil {
		return File{}, cacheError(err)
	}
	var entry indexEntry
	err = json.Unmarshal(data, &entry)
	if entry.Format > indexFormat {
		return File{}, fmt.Errorf("%s has format %d, from a newer Atoll: upgrade Atoll, or set ATOLL_CACHE to another directory", c.indexPath(key), entry.Format)
	}
	if err != nil || !isSHA256(entry.SHA256) {
		return File{}, errNotCached
	}
	file := File{Path: c.blobPath(entry.SHA256), SHA256: entry.SHA256, Size: entry.Size}
	info, err := os.Stat(file.Path)
	if err != nil || info.Size() != file.Size {
		return File{}, errNotCached
	}
	if info.ModTime().Unix() == sealTime {
		return file, nil
	}
	// A copy of the cache has new times but good contents.
	if actual, err := hashFile(ctx, file.Path); ctx.Err() != nil {
		return File{}, ctx.Err()
	} else if err != nil || actual != file {
		return File{}, errNotCached
	}
	_ = seal(file.Path) // In a read-only cache, the next call hashes again.
	return file, nil
}

// add moves a file of the workspace to its place among the blobs.
func (c cache) add(ctx context.Context, work *workspace, path string, mode fs.FileMode) (File, error) {
	file, err := hashFile(ctx, path)
	if err != nil {
		return File{}, err
	}
	file.Path = c.blobPath(file.SHA256)
	if err := errors.Join(os.Chmod(path, mode), seal(path)); err != nil {
		return File{}, cacheError(err)
	}
	if err := publish(path, file.Path); err != nil {
		return File{}, cacheError(err)
	}
	return file, c.record(work, digestKey(file.SHA256), file)
}

func (c cache) record(work *workspace, key string, file File) error {
	data, err := json.Marshal(indexEntry{Format: indexFormat, SHA256: file.SHA256, Size: file.Size})
	if err != nil {
		return err
	}
	draft := filepath.Join(work.dir, "index-entry")
	if err := os.WriteFile(draft, append(data, '\n'), 0o644); err != nil {
		return cacheError(err)
	}
	return cacheError(publish(draft, c.indexPath(key)))
}

func seal(path string) error { return os.Chtimes(path, time.Time{}, time.Unix(sealTime, 0)) }

// publish renames a file once its contents are on disk, so that a power cut
// cannot leave a good name on bad contents.
func publish(from, to string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	if err := errors.Join(f.Sync(), f.Close(), os.MkdirAll(filepath.Dir(to), 0o755)); err != nil {
		return err
	}
	return os.Rename(from, to)
}

func cacheError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("use the cache: %w; set ATOLL_CACHE to a writable directory with free space", err)
}

func hashFile(ctx context.Context, path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	sum, size, err := hashReader(ctx, f)
	return File{Path: path, SHA256: sum, Size: size}, err
}

func hashReader(ctx context.Context, r io.Reader) (sum string, size int64, err error) {
	hash := sha256.New()
	size, err = io.Copy(hash, contextReader{ctx, r})
	return hex.EncodeToString(hash.Sum(nil)), size, err
}

// contextReader lets a long copy be interrupted.
type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}

// createFile makes the file at path, with its parents, from what write writes.
func createFile(path string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}

func copyToFile(ctx context.Context, path string, r io.Reader) error {
	return createFile(path, func(w io.Writer) error {
		_, err := io.Copy(w, contextReader{ctx, r})
		return err
	})
}
