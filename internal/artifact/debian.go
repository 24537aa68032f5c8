package artifact

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/spec"
)

// Debian 12 has the oldest glibc of the systems that machines may run, so its
// programs work on all of them, whichever release the host is.
const (
	debianRelease = "12"
	debianSuite   = "bookworm"
	debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
)

type debianPackage struct {
	name    string
	members []member
}

func debianBundle(arch string) bundle {
	in := func(dir string, names ...string) []member {
		return membersIn("root/"+dir, pinned(names[0]).Version, spec.Packages, names...)
	}
	packages := []debianPackage{
		{"containerd", in("usr/bin/", "containerd", "containerd-shim-runc-v2", "ctr")},
		{"runc", in("usr/sbin/", "runc")},
		{"containernetworking-plugins", in("usr/lib/cni/", "ptp", "host-local", "loopback", "portmap")},
		{"catatonit", []member{{pinned("pause"), "root/usr/bin/catatonit"}}},
	}
	b := bundle{name: "debian", version: debianRelease, arch: arch, source: spec.Packages}
	for _, p := range packages {
		b.members = append(b.members, p.members...)
	}
	b.obtain = func(ctx context.Context, work string, report *reporter) error {
		dpkg, err := findTool("dpkg-deb", work)
		if err != nil {
			return err
		}
		if err := downloadDebs(ctx, work, arch, packages, report); err != nil {
			return err
		}
		report.status("unpacking")
		for _, p := range packages {
			if err := unpackDeb(ctx, dpkg, p); err != nil {
				return err
			}
		}
		return nil
	}
	return b
}

// downloadDebs uses the host's mirrors and proxy settings, but lists of its own.
func downloadDebs(ctx context.Context, work, arch string, packages []debianPackage, report *reporter) error {
	apt, err := findTool("apt-get", work)
	if err != nil {
		return err
	}
	targets, err := apt.run(ctx, "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)", "Created-By: Packages")
	if err != nil {
		return err
	}
	sources := debianSources(targets)
	if len(sources) == 0 {
		return errors.New("this host's apt has no Debian mirror among its sources: " + useUpstream)
	}
	config := filepath.Join(work, "apt.conf")
	if err := errors.Join(
		os.MkdirAll(filepath.Join(work, "lists", "partial"), 0o755),
		os.WriteFile(filepath.Join(work, "sources.list"), []byte(strings.Join(sources, "")), 0o600),
		os.WriteFile(config, []byte(privateAptConfig), 0o600),
	); err != nil {
		return cacheError(err)
	}
	private := []string{"-q", "-c", config,
		"-o", "APT::Architecture=" + arch, "-o", "APT::Architectures::=" + arch,
		"-o", "Dir::Etc::SourceList=" + filepath.Join(work, "sources.list"),
		"-o", "Dir::State::Lists=" + filepath.Join(work, "lists"), "-o", "Dir::Cache=" + work,
	}
	report.status("reading package lists")
	// Another publisher's repository may pass for a mirror until its signature
	// fails, so a failed update counts only if the download fails too.
	updateOutput, _ := apt.run(ctx, append(private, "update")...)
	report.status("downloading with apt")
	download := append(private, "download")
	for _, p := range packages {
		download = append(download, p.name)
	}
	if _, err := apt.run(ctx, download...); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return fmt.Errorf("%w\nafter this update:\n%s\ncheck that the host's Debian mirror serves %s for %s, or %s", err, lastLines(updateOutput), debianSuite, arch, useUpstream)
	}
	return nil
}

// privateAptConfig drops the host's hooks, which would change the host, and
// what it has installed or prefers.
const privateAptConfig = `#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke-Stats;
#clear APT::Architectures;
#clear APT::Default-Release;
Dir::Etc::SourceParts "/dev/null";
Dir::Etc::Preferences "/dev/null";
Dir::Etc::PreferencesParts "/dev/null";
Dir::State::Status "/dev/null";
Acquire::Retries "3";
`

// debianSources turns the host's sources, as lines of "URI suite component",
// into sources.list lines for Debian 12 on the same mirrors.
func debianSources(targets string) []string {
	suites := []string{"bullseye", "bookworm", "trixie", "forky", "duke", "sid", "oldstable", "stable", "testing", "unstable"}
	var sources []string
	for line := range strings.Lines(targets) {
		fields := strings.Fields(line)
		if len(fields) != 3 || fields[2] != "main" {
			continue
		}
		hostSuite, security := strings.CutSuffix(fields[1], "-security")
		if !slices.Contains(suites, hostSuite) {
			continue
		}
		suite := debianSuite
		if security {
			suite += "-security"
		}
		source := fmt.Sprintf("deb [signed-by=%s target=Packages] %s %s main\n", debianKeyring, fields[0], suite)
		if !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	return sources
}

func unpackDeb(ctx context.Context, dpkg tool, p debianPackage) error {
	entries, err := os.ReadDir(dpkg.dir)
	if err != nil {
		return cacheError(err)
	}
	version := p.members[0].artifact.Version
	for _, entry := range entries {
		revision, ok := strings.CutPrefix(entry.Name(), p.name+"_"+version)
		if ok && strings.IndexAny(revision, "~+-") == 0 {
			_, err := dpkg.run(ctx, "--extract", entry.Name(), "root")
			return err
		}
	}
	return fmt.Errorf("the host's Debian mirror serves another version of %s than %s: %s", p.name, version, useUpstream)
}
