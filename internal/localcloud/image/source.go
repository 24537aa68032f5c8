package image

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

const debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// source is where Debian's packages come from.
type source struct {
	// mirror is empty for mmdebstrap's default.
	mirror  string
	keyring string
	// options are the host's apt settings that a download may depend on.
	options []string
}

func hostSource(ctx context.Context, suite string) (source, error) {
	found := source{keyring: debianKeyring}
	if _, err := os.Stat(found.keyring); err != nil {
		return source{}, fmt.Errorf("the packages of Debian %s cannot be verified: %w; install the package debian-archive-keyring", suite, err)
	}
	// Where these fail, the defaults serve.
	targets, _ := exec.CommandContext(ctx, "apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(COMPONENT) $(REPO_URI)").Output()
	found.mirror = debianMirror(string(targets))
	settings, _ := exec.CommandContext(ctx, "apt-config", "dump", "Acquire").Output()
	found.options = downloadOptions(string(settings))
	return found, nil
}

// debianMirror picks Debian's archive from lines of suite, component and URL.
// Vendors' repositories use the same suite names, so the path has to agree too.
func debianMirror(targets string) string {
	for line := range strings.Lines(targets) {
		fields := strings.Fields(line)
		if len(fields) != 3 || fields[1] != "main" || !strings.HasPrefix(fields[2], "http") {
			continue
		}
		url := strings.TrimSuffix(fields[2], "/")
		isDebian := strings.HasSuffix(url, "/debian") && !strings.HasSuffix(url, "/linux/debian")
		switch fields[0] {
		case "bullseye", "bookworm", "trixie", "forky", "oldstable", "stable", "testing", "unstable", "sid":
			if isDebian {
				return url
			}
		}
	}
	return ""
}

func downloadOptions(dump string) (options []string) {
	for line := range strings.Lines(dump) {
		line = strings.TrimSuffix(strings.TrimSpace(line), ";")
		name, value, _ := strings.Cut(strings.ToLower(line), " ")
		for _, prefix := range []string{"acquire::http::proxy", "acquire::https::proxy", "acquire::check-"} {
			if strings.HasPrefix(name, prefix) && value != `""` {
				options = append(options, line)
			}
		}
	}
	return options
}
