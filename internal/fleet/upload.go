package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/world"
)

// streamsPerMachine gets past the window of a single SSH channel on a long link.
const streamsPerMachine = 3

// upload sends the blobs that the machine does not have yet.
func (f *Fleet) upload(ctx context.Context, client *remote.Client, blobs []artifact.File, donors []world.Server, progress func(string)) error {
	if len(blobs) == 0 {
		return nil
	}
	line := agent + " missing"
	for _, blob := range blobs {
		line += " " + remote.Quote(blob.SHA256)
	}
	missing, err := ask[[]string](ctx, client, line)
	if err != nil {
		return err
	}
	blobs = slices.DeleteFunc(blobs, func(b artifact.File) bool { return !slices.Contains(missing, b.SHA256) })
	meter := &meter{progress: progress}
	for _, blob := range blobs {
		meter.total += blob.Size
	}
	if err := f.uploads.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.uploads.Release(1)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(streamsPerMachine)
	for _, blob := range blobs {
		group.Go(func() error {
			if blob.Path == "" {
				return f.relay(ctx, client, blob.SHA256, donors)
			}
			file, err := os.Open(blob.Path)
			if err != nil {
				return fmt.Errorf("%w; run atoll fetch", err)
			}
			defer file.Close()
			return put(ctx, client, blob.SHA256, io.TeeReader(file, meter))
		})
	}
	return group.Wait()
}

func put(ctx context.Context, client *remote.Client, sum string, content io.Reader) error {
	_, err := call(ctx, client, agent+" put "+remote.Quote(sum), content, nil)
	return err
}

// relay copies a loaded image from a machine that has it.
func (f *Fleet) relay(ctx context.Context, to *remote.Client, sum string, donors []world.Server) error {
	var failures []error
	for _, donor := range donors {
		from, err := f.Connect(ctx, donor)
		if err == nil {
			reader, writer := io.Pipe()
			go func() {
				writer.CloseWithError(from.Run(ctx, remote.Command{Line: "cat " + remote.Quote(nodedoc.BlobDir+"/"+sum), Stdout: writer}))
			}()
			err = put(ctx, to, sum, reader)
			reader.Close()
		}
		if err == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("from %s: %w", donor.Tags.Machine, err))
	}
	return errors.Join(append([]error{fmt.Errorf("the image archive or program %.12s is neither in the cache nor on a control-plane machine; run atoll image load or atoll apply again", sum)}, failures...)...)
}

// meter reports an upload at every tenth of it.
type meter struct {
	progress func(string)
	total    int64
	sent     atomic.Int64
}

func (m *meter) Write(p []byte) (int, error) {
	sent := m.sent.Add(int64(len(p)))
	if before := sent - int64(len(p)); before == 0 || before*10/m.total != sent*10/m.total {
		m.progress(fmt.Sprintf("uploading programs: %d of %d MiB", sent>>20, m.total>>20))
	}
	return len(p), nil
}
