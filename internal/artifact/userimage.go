package artifact

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// UserImage is an uncompressed image archive in the cache.
type UserImage struct {
	File
	// References are the names that containerd lists after importing it, sorted.
	References []string
	// Architectures are those on which every image in it runs, sorted.
	Architectures []string
}

// AddImage checks the OCI or Docker archive at path, which may be compressed
// with gzip or zstd, and copies it into the cache, where Blob finds it again.
func (s *Store) AddImage(ctx context.Context, path string) (UserImage, error) {
	image, err := s.addImage(ctx, path)
	if ctx.Err() != nil {
		return UserImage{}, ctx.Err()
	} else if err != nil {
		return UserImage{}, fmt.Errorf("image archive %s: %w", path, err)
	}
	return image, nil
}

func (s *Store) addImage(ctx context.Context, path string) (UserImage, error) {
	original, err := os.Open(path)
	if err != nil {
		return UserImage{}, fmt.Errorf("%w; name a file that `docker save` or a similar tool wrote", errors.Unwrap(err))
	}
	defer original.Close()
	work, err := s.cache.claim(ctx, "user-image", func() {})
	if err != nil {
		return UserImage{}, err
	}
	defer work.release()
	// Only the copy is examined, so that what is checked is what is kept.
	copied := filepath.Join(work.dir, "plain.tar")
	if err := decompressTo(ctx, copied, original); err != nil {
		return UserImage{}, err
	}
	f, err := os.Open(copied)
	if err != nil {
		return UserImage{}, cacheError(err)
	}
	defer f.Close()
	archive, err := scanArchive(ctx, f)
	if err != nil {
		return UserImage{}, err
	}
	found, err := archive.inspect()
	if err != nil {
		return UserImage{}, err
	}
	if found.edits != nil {
		copied = filepath.Join(work.dir, "named.tar")
		if err := createFile(copied, func(w io.Writer) error { return archive.rewrite(ctx, w, found.edits) }); err != nil {
			return UserImage{}, cacheError(err)
		}
	}
	file, err := s.cache.add(ctx, work, copied, 0o600)
	return UserImage{File: file, References: found.names, Architectures: found.architectures}, err
}

const (
	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"
)

func decompressTo(ctx context.Context, path string, r io.Reader) error {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(len(zstdMagic)) // The copy meets any error again.
	var plain io.Reader = buffered
	switch {
	case bytes.HasPrefix(start, []byte(gzipMagic)):
		decoder, err := gzip.NewReader(buffered)
		if err != nil {
			return damaged("its gzip header is bad: %w", err)
		}
		plain = decoder
	case bytes.HasPrefix(start, []byte(zstdMagic)):
		decoder, err := zstd.NewReader(buffered)
		if err != nil {
			return err
		}
		defer decoder.Close()
		plain = decoder
	}
	err := copyToFile(ctx, path, plain)
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == path {
		return cacheError(err)
	} else if err != nil {
		return damaged("it cannot be read to its end: %w", err)
	}
	return nil
}

func damaged(format string, args ...any) error {
	return fmt.Errorf(format+"; save the image again, as with `docker save -o FILE.tar NAME:TAG`", args...)
}
