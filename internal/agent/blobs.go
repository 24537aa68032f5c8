//go:build linux

package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

func (a *Agent) blobPath(sum string) string { return a.path(nodedoc.BlobDir, sum) }

func validSum(sum string) bool {
	raw, err := hex.DecodeString(sum)
	return err == nil && len(raw) == sha256.Size
}

// putBlob stores standard input under its checksum. It does not sync: hasBlob
// checks every blob again after a boot.
func (a *Agent) putBlob(sum string) error {
	if !validSum(sum) {
		return fmt.Errorf("%q is not a SHA-256", sum)
	}
	dir := a.path(nodedoc.BlobDir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	hash := sha256.New()
	_, err = io.CopyBuffer(io.MultiWriter(file, hash), struct{ io.Reader }{a.in}, make([]byte, 256<<10))
	if err := errors.Join(err, file.Chmod(0o555), file.Close()); err != nil {
		return fmt.Errorf("store a program or image in %s: %w; check the machine's free space", nodedoc.BlobDir, err)
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != sum {
		return fmt.Errorf("an upload has SHA-256 %s in place of %s; run apply again", got, sum)
	}
	if err := os.Rename(file.Name(), a.blobPath(sum)); err != nil {
		return err
	}
	info, err := os.Stat(a.blobPath(sum))
	if err != nil {
		return err
	}
	return mark(a.path(runDir, "verified", sum), fingerprint(info))
}

func fingerprint(info fs.FileInfo) string {
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Mode())
}

// hasBlob hashes a blob once for each boot, and again only if it has been touched.
func (a *Agent) hasBlob(sum string) bool {
	info, err := os.Stat(a.blobPath(sum))
	if !validSum(sum) || err != nil || info.Mode().Perm()&0o100 == 0 {
		return false
	}
	verified := a.path(runDir, "verified", sum)
	if readText(verified) == fingerprint(info) {
		return true
	}
	file, err := os.Open(a.blobPath(sum))
	if err != nil {
		return false
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil || hex.EncodeToString(hash.Sum(nil)) != sum {
		return false
	}
	// Without the note the blob is only hashed again.
	_ = mark(verified, fingerprint(info))
	return true
}

func (a *Agent) missingBlobs(sums []string) []string {
	missing := []string{}
	for _, sum := range sums {
		if !a.hasBlob(sum) {
			missing = append(missing, sum)
		}
	}
	return missing
}

// blobsOf maps the manifest items of a document to their blobs.
func blobsOf(doc *nodedoc.Document) map[string]string {
	blobs := map[string]string{}
	for _, file := range doc.Files {
		if file.Blob != "" {
			blobs[nodedoc.FileItem(file.Path)] = file.Blob
		}
	}
	for _, image := range doc.Images {
		blobs[nodedoc.ImageItem(image)] = image.Blob
	}
	return blobs
}

// prune removes the entries of a directory that are not to be kept.
func prune(dir string, keep map[string]bool) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if !keep[entry.Name()] {
			err = errors.Join(err, os.RemoveAll(dir+"/"+entry.Name()))
		}
	}
	return err
}
