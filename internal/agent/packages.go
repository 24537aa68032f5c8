//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/wait"
)

// firstBootLimit covers the upgrades that a stock image starts on its first boot.
const firstBootLimit = 15 * time.Minute

const dpkgStatus = "/var/lib/dpkg/status"

// awaitCloudInit keeps Atoll from racing with the first boot's set-up of apt and the network.
func (a *Agent) awaitCloudInit(ctx context.Context) error {
	told := false
	return wait.For(ctx, "cloud-init to finish", firstBootLimit, func(context.Context) error {
		if !exists(a.path("/run/cloud-init/status.json")) || exists(a.path("/run/cloud-init/result.json")) {
			return nil
		}
		if !told {
			told = true
			a.logf("waiting for cloud-init")
		}
		return errors.New("it is still running; see cloud-init status --long on the machine")
	})
}

func (p *pass) packages(context.Context) ([]repair, error) {
	if !p.thorough {
		return nil, nil
	}
	status, err := os.ReadFile(p.path(dpkgStatus))
	if err != nil {
		return nil, fmt.Errorf("list the installed packages: %w", err)
	}
	missing := missingPackages(string(status), p.state.Packages)
	if len(missing) == 0 {
		return nil, nil
	}
	return []repair{{"packages are missing (" + strings.Join(missing, ", ") + ")", func(ctx context.Context) error {
		return p.install(ctx, missing)
	}}}, nil
}

func (p *pass) installMissing(ctx context.Context) error {
	repairs, err := p.packages(ctx)
	if len(repairs) == 0 {
		return err
	}
	return repairs[0].fix(ctx)
}

func missingPackages(status string, wanted []string) []string {
	have := installed(status)
	return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return slices.Contains(have, name) })
}

// installed reads dpkg's status file.
func installed(status string) (names []string) {
	var name string
	for line := range strings.SplitSeq(status, "\n") {
		if value, ok := strings.CutPrefix(line, "Package: "); ok {
			name = value
		} else if strings.HasPrefix(line, "Status: ") && strings.HasSuffix(line, " installed") {
			names = append(names, name)
		}
	}
	return names
}

// install notes what it has added, dependencies included, for a wipe.
func (p *pass) install(ctx context.Context, names []string) error {
	before := readText(p.path(dpkgStatus))
	for _, argv := range [][]string{
		// This finishes an installation that a crash cut short.
		{"dpkg", "--configure", "--pending"},
		{"apt-get", "update", "--quiet", "--error-on=any"},
		append([]string{"apt-get", "install", "--quiet", "--yes", "--no-install-recommends", "--no-upgrade", "--"}, names...),
	} {
		if err := p.withPackageLock(ctx, "installing "+strings.Join(names, ", "), argv); err != nil {
			return fmt.Errorf("%w\nthe machine must reach a package repository, or its image must have these packages", err)
		}
	}
	added := missingPackages(before, installed(readText(p.path(dpkgStatus))))
	return mark(p.path(addedPackages), readText(p.path(addedPackages))+strings.Join(added, "\n")+"\n")
}

// withPackageLock runs a package tool once nobody holds its locks, and again if it loses the race for one.
func (p *pass) withPackageLock(ctx context.Context, doing string, argv []string) error {
	var told string
	tell := func(text string) {
		if text != told {
			told = text
			p.logf("%s", text)
		}
	}
	return wait.For(ctx, "the package lock", firstBootLimit, func(context.Context) error {
		if holder := p.packageLockHolder(); holder != "" {
			tell("waiting for the package lock, held by " + holder)
			return errors.New("it is held by " + holder)
		}
		tell(doing)
		// Not under the wait's deadline, which would kill dpkg in mid-work.
		out, err := output(ctx, argv...)
		if err == nil || strings.Contains(out, "Could not get lock") || strings.Contains(out, "locked by another process") {
			return err
		}
		return wait.Final(err)
	})
}

func (a *Agent) packageLockHolder() string {
	for _, path := range []string{"/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/lib/apt/lists/lock", "/var/cache/apt/archives/lock"} {
		file, err := os.Open(a.path(path))
		if err != nil {
			continue
		}
		lock := unix.Flock_t{Type: unix.F_WRLCK}
		err = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock)
		file.Close()
		if err == nil && lock.Type != unix.F_UNLCK {
			return fmt.Sprintf("%s (process %d)", strings.TrimSpace(readText(fmt.Sprintf("/proc/%d/comm", lock.Pid))), lock.Pid)
		}
	}
	return ""
}
