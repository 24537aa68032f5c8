//go:build linux

package backup

import (
	"os"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/internal/backup/seaweed"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
	"github.com/atoll-project/atoll/internal/spec"
)

func TestMain(m *testing.M) { os.Exit(isolate.Main(m, seaweed.Install)) }

func TestS3(t *testing.T) {
	seaweed.Start(t)
	settings := spec.S3{URL: "http://127.0.0.1:8333", Bucket: "backups", Prefix: "/atoll/", AccessKey: spec.Secret{Env: "access"}, SecretKey: spec.Secret{Env: "secret-marker"}}
	byName := func(ref spec.Secret) (string, error) { return ref.Env, nil }
	target := NewS3(settings, byName)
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
