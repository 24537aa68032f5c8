package image

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	buildLimit = time.Hour
	lockPoll   = 200 * time.Millisecond
	// quotedLines is how much of mmdebstrap's output an error quotes.
	quotedLines = 12
)

// Fetch builds the image into the cache unless it is there. Several processes
// may call it at once, and one that is killed leaves nothing in the way.
func (i Image) Fetch(ctx context.Context, cache string, progress func(status string)) error {
	root := i.Path(cache)
	if Present(root) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, buildLimit)
	defer cancel()
	if _, err := exec.LookPath("mmdebstrap"); err != nil {
		return fmt.Errorf("the image %s is not in the cache, and building it needs mmdebstrap: install the package mmdebstrap", i.Name)
	}
	if err := os.MkdirAll(filepath.Dir(root), 0o755); err != nil {
		return fmt.Errorf("make the cache: %w; set ATOLL_CACHE to a directory that can be written", err)
	}
	// The images hold set-user-ID programs that get no updates.
	if err := os.Chmod(filepath.Dir(root), 0o700); err != nil {
		return err
	}
	lock := flock.New(root + ".lock")
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked {
		progress("waiting for another build of " + i.Name)
		_, err = lock.TryLockContext(ctx, lockPoll)
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	if Present(root) {
		return nil
	}
	return i.build(ctx, cache, progress)
}

func (i Image) build(ctx context.Context, cache string, progress func(string)) error {
	root := i.Path(cache)
	partial := root + ".partial"
	if err := errors.Join(os.RemoveAll(partial), Discard(root)); err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if i.base != "" {
		base, err := Find(i.base)
		if err != nil {
			return err
		}
		if err := base.Fetch(ctx, cache, progress); err != nil {
			return err
		}
		if err := copyTree(ctx, base.Path(cache), partial, "--reflink=auto"); err != nil {
			return err
		}
		// mmdebstrap would add a second line to it.
		if err := os.Remove(filepath.Join(partial, "etc/apt/sources.list")); err != nil {
			return err
		}
	}
	if err := i.bootstrap(ctx, partial, progress); err != nil {
		return err
	}
	if err := generalise(partial); err != nil {
		return err
	}
	if err := flush(ctx, partial); err != nil {
		return err
	}
	return os.Rename(partial, root)
}

var credentials = regexp.MustCompile(`://[^/@\s]*@`)

func (i Image) bootstrap(ctx context.Context, root string, progress func(string)) error {
	source, err := hostSource(ctx, i.Suite)
	if err != nil {
		return err
	}
	args := []string{
		"--mode=root", "--format=directory", "--variant=apt", "--skip=check/empty",
		"--include=" + i.packages, "--keyring=" + source.keyring,
		"--dpkgopt=force-unsafe-io",
		"--dpkgopt=path-exclude=/usr/share/doc/*",
		"--dpkgopt=path-exclude=/usr/share/info/*",
		"--dpkgopt=path-exclude=/usr/share/man/*",
		"--dpkgopt=path-exclude=/usr/share/locale/*/*",
		`--aptopt=Acquire::Languages "none"`, `--aptopt=Acquire::Retries "3"`,
	}
	for _, option := range source.options {
		args = append(args, "--aptopt="+option)
	}
	args = append(args, i.Suite, root)
	if source.mirror != "" {
		args = append(args, source.mirror)
	}
	progress("building " + i.Name)
	tail, err := runConfined(exec.CommandContext(ctx, "mmdebstrap", args...), func(line string) {
		if step, ok := strings.CutPrefix(line, "I: "); ok && strings.HasSuffix(step, "...") && !strings.Contains(step, "skipping") {
			progress("building " + i.Name + ": " + strings.TrimSuffix(step, "..."))
		}
	})
	if ctx.Err() != nil {
		return fmt.Errorf("build the image %s: %w", i.Name, ctx.Err())
	} else if err != nil {
		return fmt.Errorf("build the image %s: mmdebstrap: %w; check that the host can reach a Debian mirror and that its debian-archive-keyring knows %s:\n%s",
			i.Name, err, i.Suite, credentials.ReplaceAllString(strings.Join(tail, "\n"), "://"))
	}
	return nil
}

// runConfined passes on each line of the command's output, and returns the last ones.
func runConfined(cmd *exec.Cmd, each func(line string)) (tail []string, err error) {
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	cmd.Stderr = cmd.Stdout
	release, err := startConfined(cmd)
	if err != nil {
		return nil, err
	}
	defer release()
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if line = strings.TrimSpace(line); line != "" {
			each(line)
			tail = append(tail[max(0, len(tail)-quotedLines+1):], line)
		}
		if err != nil {
			return tail, cmd.Wait()
		}
	}
}

// generalise removes what belongs to the host, to the build, or to one machine alone.
func generalise(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	doomed := []string{"dev", "etc/hostname", "etc/resolv.conf", "etc/apt/apt.conf.d/99mmdebstrap"}
	for _, kind := range []string{"rsa", "ecdsa", "ed25519"} {
		doomed = append(doomed, "etc/ssh/ssh_host_"+kind+"_key", "etc/ssh/ssh_host_"+kind+"_key.pub")
	}
	// These are there for machines with no route out, and run only where Atoll sets them up.
	for _, unit := range []string{"haproxy", "keepalived"} {
		doomed = append(doomed, "etc/systemd/system/multi-user.target.wants/"+unit+".service")
	}
	for _, name := range doomed {
		if err := root.RemoveAll(name); err != nil {
			return err
		}
	}
	const list = "etc/apt/sources.list"
	sources, err := root.ReadFile(list)
	if err != nil {
		return err
	}
	sources = credentials.ReplaceAll(hostKeyring.ReplaceAll(sources, nil), []byte("://"))
	return errors.Join(root.WriteFile(list, sources, 0o644), root.Mkdir("dev", 0o755))
}

// hostKeyring matches the path on the host that mmdebstrap may leave in a source.
var hostKeyring = regexp.MustCompile(`\[signed-by=[^]]*\] *`)
