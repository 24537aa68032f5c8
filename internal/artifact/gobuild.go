package artifact

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/atoll-project/atoll/internal/spec"
)

// modules holds a Go module for each build, whose go.sum pins every dependency.
// Its files end in .txt, since Go embeds nothing from a nested module.
//
//go:embed modules
var modules embed.FS

// etcdBundle builds both programs in one run, as they share most of their code.
func etcdBundle(arch string) bundle {
	members := []member{{pinned("etcd"), "bin/server"}, {pinned("etcdutl"), "bin/etcdutl"}}
	return goBundle("etcd", arch, members, "go.etcd.io/etcd/server/v3", "go.etcd.io/etcd/etcdutl/v3")
}

func coreDNSBundle(arch string) bundle {
	return goBundle("coredns", arch, []member{{pinned("coredns"), "bin/coredns"}}, ".")
}

func goBundle(name, arch string, members []member, packages ...string) bundle {
	obtain := func(ctx context.Context, work string, report *reporter) error {
		source := filepath.Join(work, "source")
		// The host's settings for its own code must not reach programs that run elsewhere.
		goTool, err := findTool("go", source, "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch,
			"GOAMD64=v1", "GOARM64=v8.0", "GOWORK=off", "GO111MODULE=on", "GOFLAGS=-mod=readonly", "GOTMPDIR="+work)
		if err != nil {
			return err
		}
		if err := writeModule(ctx, name, source); err != nil {
			return cacheError(err)
		}
		report.status("building with Go, which can take minutes")
		args := []string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(work, "bin") + "/"}
		if _, err := goTool.run(ctx, append(args, packages...)...); err != nil {
			return fmt.Errorf("%w\ncheck that Go is 1.26 or newer and can reach its module proxy, or %s", err, useUpstream)
		}
		return nil
	}
	return bundle{name: name, version: members[0].artifact.Version, arch: arch, source: spec.Packages, members: members, obtain: obtain}
}

func writeModule(ctx context.Context, name, dir string) error {
	entries, err := modules.ReadDir(path.Join("modules", name))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		data, err := modules.ReadFile(path.Join("modules", name, entry.Name()))
		if err != nil {
			return err
		}
		if err := copyToFile(ctx, filepath.Join(dir, strings.TrimSuffix(entry.Name(), ".txt")), bytes.NewReader(data)); err != nil {
			return err
		}
	}
	return nil
}
