package artifact

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/spec"
)

// upstreamBundles lists each project's release files, as they would be at version.
func (s *Store) upstreamBundles(version, arch string) []bundle {
	expand := strings.NewReplacer("{v}", version, "{arch}", arch).Replace
	published := func(name, dir, file, sums string, members []member, unpack unpacker) bundle {
		dir, file = expand(dir), expand(file)
		sums = strings.ReplaceAll(sums, "{file}", file)
		return bundle{
			name: name, version: version, arch: arch, source: spec.Upstream, members: members,
			obtain: func(ctx context.Context, work string, report *reporter) error {
				verified, err := s.downloader.download(ctx, dir+file, dir+sums, work, report)
				if err != nil {
					return err
				}
				if err := unpack(ctx, verified, work, members); err != nil {
					return fmt.Errorf("unpack %s: %w", file, err)
				}
				return nil
			},
		}
	}
	in := func(dir string, names ...string) []member {
		return membersIn(expand(dir), version, spec.Upstream, names...)
	}
	github := func(repository string) string { return "github.com/" + repository + "/releases/download/v{v}/" }

	bundles := []bundle{
		published("etcd", github("etcd-io/etcd"), "etcd-v{v}-linux-{arch}.tar.gz", "SHA256SUMS",
			in("etcd-v{v}-linux-{arch}/", "etcd", "etcdutl"), extractMembers),
		published("containerd", github("containerd/containerd"), "containerd-static-{v}-linux-{arch}.tar.gz", "{file}.sha256sum",
			in("bin/", "containerd", "containerd-shim-runc-v2", "ctr"), extractMembers),
		published("runc", github("opencontainers/runc"), "runc.{arch}", "runc.sha256sum",
			in("", "runc"), takeWhole),
		published("cni-plugins", github("containernetworking/plugins"), "cni-plugins-linux-{arch}-v{v}.tgz", "{file}.sha256",
			in("", "ptp", "host-local", "loopback", "portmap"), extractMembers),
		published("coredns", github("coredns/coredns"), "coredns_{v}_linux_{arch}.tgz", "{file}.sha256",
			in("", "coredns"), extractMembers),
	}
	for _, name := range kubernetesPrograms() {
		bundles = append(bundles, published(name, "dl.k8s.io/release/v{v}/bin/linux/{arch}/", name, "{file}.sha256", in("", name), takeWhole))
	}
	if arch == "arm64" {
		return append(bundles, builtInPause(release.Artifact{Name: "pause", Version: version, Source: spec.Upstream}))
	}
	return append(bundles, published("pause", github("openSUSE/catatonit"), "catatonit.x86_64", "catatonit.sha256sum", in("", "pause"), takeWhole))
}

// unpacker puts the members of a verified download at their paths under work.
type unpacker func(ctx context.Context, download, work string, members []member) error

func takeWhole(_ context.Context, download, work string, members []member) error {
	return os.Rename(download, filepath.Join(work, members[0].path))
}

// extractMembers reads a gzipped tar. No name in the archive chooses where a file is written.
func extractMembers(ctx context.Context, download, work string, members []member) error {
	f, err := os.Open(download)
	if err != nil {
		return err
	}
	defer f.Close()
	plain, err := gzip.NewReader(f)
	if err != nil {
		return err
	}
	missing := map[string]string{}
	for _, m := range members {
		missing[m.path] = filepath.Join(work, m.path)
	}
	for archive := tar.NewReader(plain); len(missing) > 0; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("it lacks %s; if downloads.mirror is set, have it serve the project's own file",
				strings.Join(slices.Sorted(maps.Keys(missing)), ", "))
		} else if err != nil {
			return err
		}
		name := path.Clean(header.Name)
		if target, ok := missing[name]; ok && header.Typeflag == tar.TypeReg {
			if err := copyToFile(ctx, target, archive); err != nil {
				return err
			}
			delete(missing, name)
		}
	}
	return nil
}
