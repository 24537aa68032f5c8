package spec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	maxFileSize = 1 << 20
	// readDeadline ends the wait for a pipe or a terminal that stays silent.
	readDeadline = 30 * time.Second
)

// Load reads, checks and defaults the spec at path, which may also be a pipe.
// The error is Problems if the content is wrong. It matches fs.ErrNotExist if
// there is no such file.
func Load(ctx context.Context, path string) (*Cluster, error) {
	data, err := readFile(ctx, path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse checks and defaults a spec. The error is always Problems, each of which names filename.
func Parse(filename string, data []byte) (*Cluster, error) {
	cluster, problems := parse(filename, data)
	if len(problems) > 0 {
		return nil, problems
	}
	return cluster, nil
}

func parse(filename string, data []byte) (*Cluster, Problems) {
	r := newReport(filename)
	if len(data) > maxFileSize {
		r.add(startOfFile(), nil, &fault{"the file is larger than 1 MiB, the limit for a spec", "make sure that it is the right file, or shorten it"})
		return nil, r.sorted()
	}
	text, ok := readText(r, data)
	if !ok {
		return nil, r.sorted()
	}
	document := readDocument(r, text)
	if document == nil || !inspect(r, document) {
		return nil, r.sorted()
	}
	cluster, root := decode(r, document)
	check(r, cluster, root)
	return cluster, r.sorted()
}

// readFile reads at most one byte more than a spec may have.
func readFile(ctx context.Context, path string) ([]byte, error) {
	// Without O_NONBLOCK, opening a FIFO waits for a writer for ever.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, explainFileError(path, err)
	}
	defer file.Close()
	// Where the runtime cannot poll the file, as with pipes on macOS, reads have to block.
	if file.SetReadDeadline(time.Time{}) != nil {
		if err := syscall.SetNonblock(int(file.Fd()), false); err != nil {
			return nil, explainFileError(path, err)
		}
	}

	ctx, cancel := context.WithTimeoutCause(ctx, readDeadline, fmt.Errorf("its end did not come within %s", readDeadline))
	defer cancel()
	type result struct {
		data []byte
		err  error
	}
	done := make(chan result, 1)
	go func() {
		data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
		done <- result{data, err}
	}()
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("%s: stopped waiting for the spec: %w; check what writes to it, or pass -f with a regular file", path, context.Cause(ctx))
	case read := <-done:
		if read.err != nil {
			return nil, explainFileError(path, read.err)
		}
		if info, err := file.Stat(); err == nil && info.Mode()&fs.ModeNamedPipe != 0 && len(read.data) == 0 {
			return nil, fmt.Errorf("%s: nothing was written to this pipe; start its writer first, or pass -f with a regular file", path)
		}
		return read.data, nil
	}
}

func explainFileError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	remedy := "pass -f with a spec file that you can read"
	switch {
	case errors.Is(err, fs.ErrNotExist):
		remedy = "run `atoll init` to write a spec, or pass -f with the path of yours"
	case errors.Is(err, syscall.EISDIR):
		remedy = "pass -f with the spec file inside it"
	}
	return fmt.Errorf("%s: %w; %s", path, err, remedy)
}

// PathFrom resolves a path in the spec, which is relative to the spec's own file.
func PathFrom(specPath, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(specPath), path)
}
