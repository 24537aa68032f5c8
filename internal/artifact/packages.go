package artifact

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/spec"
)

const useUpstream = "set downloads.source to upstream"

// packageBundles lists what package managers provide. Only Kubernetes comes in
// more than one version.
func packageBundles(version, arch string) []bundle {
	return []bundle{condaBundle(version, arch), debianBundle(arch), etcdBundle(arch), coreDNSBundle(arch)}
}

// pinned is the one artifact of that name which the packages source serves.
func pinned(name string) release.Artifact {
	for _, a := range release.For(spec.Version{}, spec.Packages).All() {
		if a.Name == name {
			return a
		}
	}
	return release.Artifact{}
}

// tool runs one of the host's programs in a workspace.
type tool struct {
	name, path, dir string
	env             []string
}

func findTool(name, dir string, env ...string) (tool, error) {
	if err := hostRunsPackages(); err != nil {
		return tool{}, err
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return tool{}, fmt.Errorf("the source packages needs %s, which is not on PATH: install it, or %s", name, useUpstream)
	}
	return tool{name: name, path: path, dir: dir, env: env}, nil
}

// run returns the tool's standard output and error, and quotes their end on failure.
func (t tool) run(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, workLimit, fmt.Errorf("it ran for more than %s", workLimit))
	defer cancel()
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, t.path, args...)
	cmd.Dir, cmd.Env = t.dir, append(append(os.Environ(), "LC_ALL=C"), t.env...)
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.WaitDelay = 5 * time.Second
	err := runTethered(cmd)
	switch {
	case err == nil:
		return output.String(), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s was stopped: %w", t.name, context.Cause(ctx))
	default:
		return output.String(), fmt.Errorf("%s failed (%w):\n%s", t.name, err, lastLines(output.String()))
	}
}

func lastLines(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return "    " + strings.Join(lines[max(0, len(lines)-10):], "\n    ")
}
