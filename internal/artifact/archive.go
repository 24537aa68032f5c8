package artifact

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"path"

	"github.com/opencontainers/go-digest"
)

// documentSize bounds a manifest, index or configuration.
const documentSize = 8 << 20

// imageArchive is the table of contents of an uncompressed tar file.
type imageArchive struct {
	file     *os.File
	byName   map[string]archiveEntry
	byDigest map[digest.Digest]archiveEntry
}

type archiveEntry struct {
	name         string
	offset, size int64
	digest       digest.Digest
	isTar        bool
}

func scanArchive(ctx context.Context, f *os.File) (*imageArchive, error) {
	a := &imageArchive{file: f, byName: map[string]archiveEntry{}, byDigest: map[digest.Digest]archiveEntry{}}
	links := map[string]string{}
	for r := tar.NewReader(f); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, damaged("it is not a whole tar file, plain or compressed with gzip or zstd (%w)", err)
		}
		name := path.Clean(header.Name)
		if header.Typeflag == tar.TypeSymlink {
			links[name] = path.Join(path.Dir(name), header.Linkname)
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		offset, err := f.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, cacheError(err)
		}
		content := bufio.NewReader(r)
		start, _ := content.Peek(262) // Hashing meets any error again.
		entry := archiveEntry{name: name, offset: offset, size: header.Size, isTar: len(start) == 262 && bytes.HasSuffix(start, []byte("ustar"))}
		sum, _, err := hashReader(ctx, content)
		if err != nil {
			return nil, damaged("it is cut short in %s (%w)", name, err)
		}
		entry.digest = digest.NewDigestFromEncoded(digest.SHA256, sum)
		a.byName[name], a.byDigest[entry.digest] = entry, entry
	}
	// Docker stores a repeated layer as a link to its first copy.
	resolved := map[string]archiveEntry{}
	for name, target := range links {
		if entry, ok := a.byName[target]; ok {
			resolved[name] = entry
		}
	}
	maps.Copy(a.byName, resolved)
	return a, nil
}

func (a *imageArchive) has(name string) bool {
	_, ok := a.byName[name]
	return ok
}

func (a *imageArchive) named(name string) (archiveEntry, error) {
	entry, ok := a.byName[path.Clean(name)]
	if !ok {
		return entry, damaged("it lacks %s", name)
	}
	return entry, nil
}

func decodeEntry[T any](a *imageArchive, entry archiveEntry) (T, error) {
	var document T
	if entry.size > documentSize {
		return document, damaged("%s is too large to describe an image", entry.name)
	}
	if err := json.NewDecoder(io.NewSectionReader(a.file, entry.offset, entry.size)).Decode(&document); err != nil {
		return document, damaged("%s is not valid: %w", entry.name, err)
	}
	return document, nil
}

func decodeNamed[T any](a *imageArchive, name string) (T, error) {
	entry, err := a.named(name)
	if err != nil {
		return *new(T), err
	}
	return decodeEntry[T](a, entry)
}

// rewrite copies the archive with new contents for the files in edits; nil contents drop the file.
func (a *imageArchive) rewrite(ctx context.Context, w io.Writer, edits map[string][]byte) error {
	in, out := tar.NewReader(io.NewSectionReader(a.file, 0, math.MaxInt64)), tar.NewWriter(w)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return out.Close()
		} else if err != nil {
			return err
		}
		var content io.Reader = contextReader{ctx, in}
		if edited, ok := edits[path.Clean(header.Name)]; ok {
			if edited == nil {
				continue
			}
			header.Size, content = int64(len(edited)), bytes.NewReader(edited)
		}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, content); err != nil {
			return err
		}
	}
}
