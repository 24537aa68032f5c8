//go:build linux

package backup

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/atoll-project/atoll/internal/providertest/isolate"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/wait"
)

// weed is SeaweedFS, a real S3 server: the host's own, or else conda-forge's in the cache.
func weed() string {
	if path, err := exec.LookPath("weed"); err == nil {
		return path
	}
	cache, _ := os.UserCacheDir()
	return filepath.Join(cache, "atoll", "test-seaweedfs", "bin", "weed")
}

func TestMain(m *testing.M) {
	os.Exit(isolate.Main(m, func(ctx context.Context) error {
		_, missing := os.Stat(weed())
		if _, err := exec.LookPath("micromamba"); missing != nil && err == nil {
			prefix := filepath.Dir(filepath.Dir(weed()))
			if out, err := exec.CommandContext(ctx, "micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "seaweedfs").CombinedOutput(); err != nil {
				return fmt.Errorf("install SeaweedFS: %w\n%s", err, out)
			}
		}
		return nil
	}))
}

func TestS3(t *testing.T) {
	if _, err := os.Stat(weed()); err != nil && os.Getenv("CI") == "" {
		t.Skip("this needs SeaweedFS's weed on PATH, or micromamba to install it")
	}
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/s3.json", []byte(`{"identities": [{"name": "atoll", "actions": ["Admin"],
		"credentials": [{"accessKey": "access", "secretKey": "secret-marker"}]}]}`), 0o600))
	server := exec.CommandContext(t.Context(), weed(), "-logdir="+dir, "server", "-dir="+dir, "-ip=127.0.0.1", "-master.peers=none",
		"-master.volumeSizeLimitMB=16", "-volume.max=50", "-s3", "-s3.config="+dir+"/s3.json")
	server.Dir = dir
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	settings := spec.S3{URL: "http://127.0.0.1:8333", Bucket: "backups", Prefix: "/atoll/", AccessKey: spec.Secret{Env: "access"}, SecretKey: spec.Secret{Env: "secret-marker"}}
	byName := func(ref spec.Secret) (string, error) { return ref.Env, nil }
	target := NewS3(settings, byName)
	client, err := target.(s3).client()
	must(t, err)
	must(t, wait.For(t.Context(), "the S3 server", 2*time.Minute, func(ctx context.Context) error {
		if exists, _ := client.BucketExists(ctx, settings.Bucket); !exists {
			if err := client.MakeBucket(ctx, settings.Bucket, minio.MakeBucketOptions{}); err != nil {
				return err
			}
		}
		return target.Put(ctx, "probe", io.NewSectionReader(strings.NewReader(strings.Repeat("x", 1<<20)), 0, 1<<20))
	}))
	testTarget(t, target)

	noBucket, wrongKey := settings, settings
	noBucket.Bucket, wrongKey.SecretKey.Env = "other", "wrong-marker"
	for _, bad := range []spec.S3{noBucket, wrongKey} {
		_, err := storeOf(t, "ours", map[string]Target{"far": NewS3(bad, byName)}).Resolve(t.Context(), Latest)
		if wantError(t, err, "check the address, the bucket and the keys"); strings.Contains(err.Error(), "-marker") {
			t.Errorf("the error has a key: %v", err)
		}
	}
}
