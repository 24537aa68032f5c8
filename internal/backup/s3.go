package backup

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/atoll-project/atoll/internal/spec"
)

// s3Attempts keeps a service that is down from holding a command up for minutes.
const s3Attempts = 3

type s3 struct {
	settings spec.S3
	client   func() (*minio.Client, error)
}

// NewS3 returns a target in a bucket. It asks for its keys only when it is used,
// so that one target's missing key does not keep the others from working.
func NewS3(settings spec.S3, resolve func(spec.Secret) (string, error)) Target {
	return s3{settings, sync.OnceValues(func() (*minio.Client, error) {
		address, err := url.Parse(settings.URL)
		if err != nil {
			return nil, err
		}
		access, err := resolve(settings.AccessKey)
		if err != nil {
			return nil, fmt.Errorf("accessKey: %w", err)
		}
		secret, err := resolve(settings.SecretKey)
		if err != nil {
			return nil, fmt.Errorf("secretKey: %w", err)
		}
		return minio.New(address.Host, &minio.Options{
			Creds: credentials.NewStaticV4(access, secret, ""), Secure: address.Scheme == "https", Region: settings.Region, MaxRetries: s3Attempts,
		})
	})}
}

func (s s3) key(name string) string {
	return strings.TrimPrefix(path.Join("/", s.settings.Prefix, name), "/")
}

func (s s3) call(doing string, request func(*minio.Client) error) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	if err := request(client); err != nil {
		return fmt.Errorf("%s bucket %s at %s: %w; check the address, the bucket and the keys", doing, s.settings.Bucket, s.settings.URL, err)
	}
	return nil
}

func (s s3) Put(ctx context.Context, name string, content *io.SectionReader) error {
	return s.call("write to", func(client *minio.Client) error {
		_, err := client.PutObject(ctx, s.settings.Bucket, s.key(name), content, content.Size(), minio.PutObjectOptions{SendContentMd5: true})
		return err
	})
}

func (s s3) Get(ctx context.Context, name string) (file io.ReadCloser, err error) {
	err = s.call("read from", func(client *minio.Client) (err error) {
		file, _, _, err = minio.Core{Client: client}.GetObject(ctx, s.settings.Bucket, s.key(name), minio.GetObjectOptions{})
		return err
	})
	return file, err
}

func (s s3) Delete(ctx context.Context, name string) error {
	return s.call("delete from", func(client *minio.Client) error {
		return client.RemoveObject(ctx, s.settings.Bucket, s.key(name), minio.RemoveObjectOptions{})
	})
}

func (s s3) List(ctx context.Context, folder string) (map[string]int64, error) {
	sizes, prefix := map[string]int64{}, s.key(folder)+"/"
	err := s.call("list", func(client *minio.Client) error {
		for object := range client.ListObjectsIter(ctx, s.settings.Bucket, minio.ListObjectsOptions{Prefix: prefix}) {
			if object.Err != nil {
				return object.Err
			}
			sizes[strings.TrimPrefix(object.Key, prefix)] = object.Size
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return sizes, nil
}
