package artifact

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/atoll-project/atoll/internal/spec"
)

// condaBundle is Kubernetes from conda-forge. Its programs need only an old
// glibc, so they run outside the environment and without its dependencies.
func condaBundle(version, arch string) bundle {
	platform := "linux-64"
	if arch == "arm64" {
		platform = "linux-aarch64"
	}
	obtain := func(ctx context.Context, work string, report *reporter) error {
		root, prefix := filepath.Join(work, "root"), filepath.Join(work, "env")
		// A package cache of its own keeps the user's from growing, and from sharing files with ours.
		micromamba, err := findTool("micromamba", work, "MAMBA_ROOT_PREFIX="+root, "CONDA_PKGS_DIRS="+filepath.Join(root, "pkgs"))
		if err != nil {
			return err
		}
		report.status("downloading from conda-forge")
		output, err := micromamba.run(ctx, "create", "--yes", "--prefix", prefix, "--platform", platform,
			"--override-channels", "--channel", "conda-forge", "--no-deps",
			"kubernetes-server=="+version, "kubernetes-node=="+version, "kubernetes-client=="+version)
		if strings.Contains(output, "does not exist") {
			return fmt.Errorf("conda-forge does not serve Kubernetes %s for %s: choose a version that `micromamba search -c conda-forge --platform %[2]s kubernetes-server` lists, or %s", version, platform, useUpstream)
		} else if err != nil {
			return fmt.Errorf("%w\ncheck that micromamba can reach conda-forge, or %s", err, useUpstream)
		}
		if err := copyPrograms(ctx, filepath.Join(prefix, "bin"), work, kubernetesPrograms()); err != nil {
			return fmt.Errorf("take the programs from conda-forge's packages: %w", err)
		}
		// This takes the environment off the list that micromamba keeps in the user's home.
		_, err = micromamba.run(ctx, "env", "remove", "--yes", "--prefix", prefix)
		return err
	}
	return bundle{
		name: "kubernetes", version: version, arch: arch, source: spec.Packages, obtain: obtain,
		members: membersIn("", version, spec.Packages, kubernetesPrograms()...),
	}
}

// copyPrograms follows links, which a user's configuration may have micromamba make.
func copyPrograms(ctx context.Context, from, to string, names []string) error {
	for _, name := range names {
		f, err := os.Open(filepath.Join(from, name))
		if err != nil {
			return err
		}
		if err := errors.Join(copyToFile(ctx, filepath.Join(to, name), f), f.Close()); err != nil {
			return err
		}
	}
	return nil
}
