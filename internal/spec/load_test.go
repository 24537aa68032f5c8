package spec_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/atoll-project/atoll/internal/spec"
)

func makeFIFO(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLoadExplainsWhatIsNotASpecFile(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "cluster.yaml")
	for path, want := range map[string]string{
		missing:     "run `atoll init` to write a spec, or pass -f",
		t.TempDir(): "is a directory",
		makeFIFO(t): "nothing was written",
		"/dev/zero": ":1:1: the file is larger than 1 MiB",
		"/dev/null": ":1:1: the file holds no spec",
	} {
		_, err := spec.Load(t.Context(), path)
		if err == nil || !strings.HasPrefix(err.Error(), path) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
		if errors.Is(err, fs.ErrNotExist) != (path == missing) {
			t.Errorf("%s: wrong about whether it exists: %v", path, err)
		}
	}
}

// openWriter opens for reading too, so that it does not wait for a reader.
func openWriter(t *testing.T, fifo string) *os.File {
	t.Helper()
	writer, err := os.OpenFile(fifo, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { writer.Close() })
	return writer
}

func TestLoadReadsAPipe(t *testing.T) {
	fifo := makeFIFO(t)
	writer := openWriter(t, fifo)
	written := make(chan error, 1)
	go func() {
		// More than a pipe holds, so that the write ends only once Load is reading.
		_, err := writer.WriteString(strings.Repeat("# padding\n", 50_000) + base)
		written <- errors.Join(err, writer.Close())
	}()
	cluster, err := spec.Load(t.Context(), fifo)
	if err != nil {
		t.Fatal(err)
	}
	if err := <-written; err != nil {
		t.Fatal(err)
	}
	if d := diff(mustParse(t, base), cluster); d != "" {
		t.Error(d)
	}
}

func TestLoadStopsWaitingForASilentPipe(t *testing.T) {
	fifo := makeFIFO(t)
	openWriter(t, fifo)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := spec.Load(ctx, fifo); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
