//go:build linux

// Package seaweed runs SeaweedFS, a real S3 server, for tests.
package seaweed

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/atoll-project/atoll/internal/wait"
)

// The bucket that the server has, and the keys to it.
const (
	Bucket    = "backups"
	AccessKey = "access"
	SecretKey = "secret-marker"
)

// weed is the host's own, or else conda-forge's in the cache.
func weed() string {
	if path, err := exec.LookPath("weed"); err == nil {
		return path
	}
	cache, _ := os.UserCacheDir()
	return filepath.Join(cache, "atoll", "test-seaweedfs", "bin", "weed")
}

// Install does nothing on a host with no micromamba.
func Install(ctx context.Context) error {
	_, missing := os.Stat(weed())
	if _, err := exec.LookPath("micromamba"); missing != nil && err == nil {
		prefix := filepath.Dir(filepath.Dir(weed()))
		if out, err := exec.CommandContext(ctx, "micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "seaweedfs").CombinedOutput(); err != nil {
			return fmt.Errorf("install SeaweedFS: %w\n%s", err, out)
		}
	}
	return nil
}

// Start serves on port 8333 of every address until the test ends, and returns once the bucket takes objects.
func Start(t testing.TB) *minio.Client {
	if _, err := os.Stat(weed()); err != nil && os.Getenv("CI") == "" {
		t.Skip("this needs SeaweedFS's weed on PATH, or micromamba to install it")
	}
	dir := t.TempDir()
	server := exec.CommandContext(t.Context(), weed(), "-logdir="+dir, "server", "-dir="+dir, "-ip=127.0.0.1", "-ip.bind=0.0.0.0", "-master.peers=none",
		"-master.volumeSizeLimitMB=16", "-volume.max=50", "-s3", "-s3.config="+dir+"/s3.json")
	server.Dir = dir
	client, err := minio.New("127.0.0.1:8333", &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, "")})
	if err := cmp.Or(err, os.WriteFile(dir+"/s3.json", fmt.Appendf(nil, `{"identities": [{"name": "atoll", "actions": ["Admin"],
		"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, AccessKey, SecretKey), 0o600), server.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	if err := wait.For(t.Context(), "the S3 server", 2*time.Minute, func(ctx context.Context) error {
		if exists, _ := client.BucketExists(ctx, Bucket); !exists {
			if err := client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}); err != nil {
				return err
			}
		}
		_, err := client.PutObject(ctx, Bucket, "atoll/probe", strings.NewReader(strings.Repeat("x", 1<<20)), 1<<20, minio.PutObjectOptions{})
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return client
}
