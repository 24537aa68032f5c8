package backup

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
)

// Format is the version of a backup's layout: a tar of the manifest and the
// snapshot, in that order, compressed with zstd and encrypted with age.
const Format = 1

const (
	manifestName = "manifest.json"
	snapshotName = "etcd.db"
)

// Manifest describes a backup.
type Manifest struct {
	Format     int       `json:"format"`
	ClusterID  string    `json:"clusterID"`
	Taken      time.Time `json:"taken"`
	Kubernetes string    `json:"kubernetes"`
	// SHA256 is that of the snapshot.
	SHA256 string `json:"sha256"`
	// Record lets a cluster come back when no control-plane machine is left.
	Record json.RawMessage `json:"record"`
}

// checkSnapshot verifies the checksum that etcd appends, and returns that of the whole.
func checkSnapshot(snapshot io.ReaderAt, size int64) (string, error) {
	hash, trailer := sha256.New(), make([]byte, sha256.Size)
	body := size - sha256.Size
	if _, err := snapshot.ReadAt(trailer, body); err != nil || body <= 0 {
		return "", errors.New("the snapshot is cut short; take it again")
	}
	if _, err := io.Copy(hash, io.NewSectionReader(snapshot, 0, body)); err != nil {
		return "", err
	}
	if !bytes.Equal(hash.Sum(nil), trailer) {
		return "", errors.New("the snapshot does not match etcd's own checksum; take it again")
	}
	hash.Write(trailer)
	return hex.EncodeToString(hash.Sum(nil)), nil
}

func seal(out io.Writer, to age.Recipient, manifest Manifest, snapshot *io.SectionReader) error {
	encrypted, err := age.Encrypt(out, to)
	if err != nil {
		return err
	}
	compressed, err := zstd.NewWriter(encrypted)
	if err != nil {
		return err
	}
	description, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(compressed)
	add := func(name string, size int64, content io.Reader) error {
		err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: manifest.Taken})
		if err == nil {
			_, err = io.Copy(archive, content)
		}
		return err
	}
	return errors.Join(
		add(manifestName, int64(len(description)), bytes.NewReader(description)), add(snapshotName, snapshot.Size(), snapshot),
		archive.Close(), compressed.Close(), encrypted.Close())
}

// unseal writes a backup's snapshot out, and fails unless every byte is as it was sealed.
func unseal(in io.Reader, key age.Identity, snapshot io.Writer) (Manifest, error) {
	var manifest Manifest
	decrypted, err := age.Decrypt(in, key)
	if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
		return manifest, errors.New("this cluster's identity does not open it")
	}
	if err != nil {
		return manifest, fmt.Errorf("it is damaged: %w", err)
	}
	decompressed, err := zstd.NewReader(decrypted)
	if err != nil {
		return manifest, err
	}
	defer decompressed.Close()
	archive, hash := tar.NewReader(decompressed), sha256.New()
	if _, err = archive.Next(); err == nil {
		err = json.NewDecoder(archive).Decode(&manifest)
	}
	if manifest.Format > Format {
		return manifest, fmt.Errorf("it has format %d and this Atoll reads format %d; use a newer Atoll", manifest.Format, Format)
	}
	if err == nil {
		_, err = archive.Next()
	}
	if err == nil {
		_, err = io.Copy(io.MultiWriter(hash, snapshot), archive)
	}
	if err == nil {
		// age notices a missing end only when it is read.
		_, err = io.Copy(io.Discard, decompressed)
	}
	if err == nil && hex.EncodeToString(hash.Sum(nil)) != manifest.SHA256 {
		err = errors.New("its snapshot has the wrong checksum")
	}
	if err != nil {
		return manifest, fmt.Errorf("it is damaged: %w", err)
	}
	return manifest, nil
}
