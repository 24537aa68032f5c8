package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

const (
	// attempts counts failures in a row; one that brings new bytes starts the count again.
	attempts         = 5
	checksumFileSize = 1 << 20
)

// downloader fetches files by location: a host and path, with no scheme.
type downloader struct {
	client *http.Client
	mirror string
	// stall is the longest wait for a next byte; backoff is the first pause between attempts.
	stall, backoff time.Duration
}

func newDownloader(mirror string) downloader {
	// Compression in transit would shift the offsets that resuming relies on.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, IdleConnTimeout: 30 * time.Second}
	return downloader{client: &http.Client{Transport: transport}, mirror: mirror, stall: 30 * time.Second, backoff: 500 * time.Millisecond}
}

// download leaves the file at location in work, checked against the checksum
// file at sums, and returns its path.
func (d downloader) download(ctx context.Context, location, sums, work string, report *reporter) (string, error) {
	from, err := d.resolve(location)
	if err != nil {
		return "", err
	}
	sumsFrom, err := d.resolve(sums)
	if err != nil {
		return "", err
	}
	report.transferred(0, 0)
	expected, err := d.publishedChecksum(ctx, sumsFrom, path.Base(location), report)
	if err != nil {
		return "", err
	}
	// With the digest in its name, a part is only ever continued with the same file.
	partial := filepath.Join(work, partialPrefix+expected)
	for restarted := false; ; restarted = true {
		resumed := false
		err := d.retry(ctx, from, report, func() (int64, error) {
			size, appended, err := d.transfer(ctx, from, partial, report)
			resumed = resumed || appended
			return size, err
		})
		if err != nil {
			return "", err
		}
		actual, err := hashFile(ctx, partial)
		if err != nil || actual.SHA256 == expected {
			return partial, err
		}
		if err := os.Remove(partial); err != nil {
			return "", cacheError(err)
		}
		// The earlier part may have been the bad one, so a resumed file gets one fresh start.
		if !resumed || restarted {
			return "", fmt.Errorf("%s has the wrong checksum: expected SHA-256 %s, got %s; try again, and check any mirror or proxy on the way", from, expected, actual.SHA256)
		}
	}
}

func (d downloader) publishedChecksum(ctx context.Context, from address, name string, report *reporter) (string, error) {
	var listing []byte
	err := d.retry(ctx, from, report, func() (int64, error) {
		response, err := d.get(ctx, from, 0)
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		listing, err = io.ReadAll(io.LimitReader(response.Body, checksumFileSize))
		return 0, err
	})
	if err != nil {
		return "", err
	}
	sum, ok := checksumOf(name, string(listing))
	if !ok {
		return "", fmt.Errorf("%s holds no SHA-256 for %s; check any mirror or proxy on the way", from, name)
	}
	return sum, nil
}

// checksumOf reads a lone digest, or sha256sum's output, which may be wrapped in a PGP signature.
func checksumOf(name, listing string) (string, bool) {
	if lone := strings.ToLower(strings.TrimSpace(listing)); isSHA256(lone) {
		return lone, true
	}
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		if len(fields) != 2 || path.Base(strings.TrimPrefix(fields[1], "*")) != name {
			continue
		}
		if sum := strings.ToLower(fields[0]); isSHA256(sum) {
			return sum, true
		}
	}
	return "", false
}

// retry repeats try, which returns how many bytes are in hand, until it works or seems hopeless.
func (d downloader) retry(ctx context.Context, from address, report *reporter, try func() (int64, error)) error {
	var furthest int64
	for failures := 1; ; failures++ {
		reached, err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("download %s: %w", from, ctx.Err())
		}
		if _, ok := errors.AsType[permanentError](err); ok {
			return fmt.Errorf("download %s: %w", from, err)
		}
		if reached > furthest {
			furthest, failures = reached, 1
		}
		if failures == attempts {
			return fmt.Errorf("download %s: %w (%d attempts); check the network and HTTPS_PROXY, or set downloads.mirror to a server in reach", from, err, attempts)
		}
		report.status("retrying")
		select {
		case <-time.After(d.backoff << (failures - 1)):
		case <-ctx.Done():
		}
	}
}

// transfer adds what is missing to the file partial. It returns the size
// reached, and whether that includes bytes from an earlier transfer.
func (d downloader) transfer(ctx context.Context, from address, partial string, report *reporter) (size int64, resumed bool, err error) {
	if info, err := os.Stat(partial); err == nil {
		size = info.Size()
	}
	response, err := d.get(ctx, from, size)
	if err != nil {
		return size, false, err
	}
	defer response.Body.Close()
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	switch response.StatusCode {
	case http.StatusRequestedRangeNotSatisfiable:
		// Nothing is missing, or the part is too long; the checksum will tell.
		return size, true, nil
	case http.StatusOK:
		size, flags = 0, flags|os.O_TRUNC
	}
	f, err := os.OpenFile(partial, flags, 0o644)
	if err != nil {
		return size, false, permanentError{cacheError(err)}
	}
	sink := &countingFile{file: f, report: report, size: size}
	if response.ContentLength >= 0 {
		sink.total = size + response.ContentLength
	}
	_, err = io.Copy(sink, response.Body)
	return sink.size, size > 0, errors.Join(err, f.Close())
}

type countingFile struct {
	file        *os.File
	report      *reporter
	size, total int64
}

func (c *countingFile) Write(p []byte) (int, error) {
	n, err := c.file.Write(p)
	c.size += int64(n)
	c.report.transferred(c.size, c.total)
	if err != nil {
		return n, permanentError{cacheError(err)}
	}
	return n, nil
}
