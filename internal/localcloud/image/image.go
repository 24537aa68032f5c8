// Package image builds the root file systems of local machines with mmdebstrap
// and keeps them in the cache. An image is stock Debian: what a machine needs
// beyond that is added when it first boots.
package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// recipe goes up whenever the contents of an image change.
const recipe = 2

// Image is one of the images that machines can boot.
type Image struct {
	Name string
	// Suite is the Debian release's code name.
	Suite string
	// base names the image that this one starts as a copy of, if any.
	base     string
	packages string
}

func catalogue() []Image {
	const (
		// cloud-init runs ip, but in Debian 13 does not depend on it.
		minimal = "systemd,systemd-sysv,cloud-init,iproute2,openssh-server"
		full    = "nftables,iptables,procps,dbus,ca-certificates,curl,iputils-ping,sudo,kmod,less,haproxy,keepalived"
	)
	return []Image{
		{Name: "debian-12", Suite: "bookworm", base: "debian-12-minimal", packages: full},
		{Name: "debian-12-minimal", Suite: "bookworm", packages: minimal},
		{Name: "debian-13", Suite: "trixie", base: "debian-13-minimal", packages: full},
		{Name: "debian-13-minimal", Suite: "trixie", packages: minimal},
	}
}

// Find returns the image with the name.
func Find(name string) (Image, error) {
	var names []string
	for _, image := range catalogue() {
		if image.Name == name {
			return image, nil
		}
		names = append(names, image.Name)
	}
	return Image{}, fmt.Errorf("the local cloud has no image %q: use one of %s", name, strings.Join(names, ", "))
}

// Key names the image's directory.
func (i Image) Key() string { return fmt.Sprintf("%s-%s-r%d", i.Name, runtime.GOARCH, recipe) }

// Path is where the image is in a cache.
func (i Image) Path(cache string) string { return filepath.Join(cache, "local-images", i.Key()) }

// Present reports whether root holds an image. One appears there only when it is complete.
func Present(root string) bool {
	_, err := os.Stat(filepath.Join(root, "usr/lib/systemd/systemd"))
	return err == nil
}

// Pin copies the image from the cache to dest unless it is there, so that
// clearing the cache cannot break a machine. Where it can, it makes hard links.
// Calls for one dest must not run concurrently.
func (i Image) Pin(ctx context.Context, cache, dest string) error {
	if Present(dest) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dest), 0o700); err != nil {
		return err
	}
	// A copy that a killed server began may still be writing to its own directory.
	scratch, err := os.MkdirTemp(filepath.Dir(dest), filepath.Base(dest)+".")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	root := filepath.Join(scratch, "links")
	if copyTree(ctx, i.Path(cache), root, "--link") != nil {
		root = filepath.Join(scratch, "copies")
		if err := copyTree(ctx, i.Path(cache), root, "--reflink=auto"); err != nil {
			return fmt.Errorf("copy the image %s from the cache: %w", i.Name, err)
		}
		if err := flush(ctx, root); err != nil {
			return err
		}
	}
	return os.Rename(root, dest)
}

// Discard removes an image, without ever leaving a part of it under its name.
func Discard(root string) error {
	doomed := root + ".discarded"
	if err := os.RemoveAll(doomed); err != nil {
		return err
	}
	if err := os.Rename(root, doomed); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(doomed)
}

func copyTree(ctx context.Context, from, to, how string) error {
	return run(exec.CommandContext(ctx, "cp", "--archive", how, "--no-target-directory", "--", from, to))
}

// flush keeps a power cut from leaving an image that looks whole and is not.
func flush(ctx context.Context, root string) error {
	return run(exec.CommandContext(ctx, "sync", "--file-system", "--", root))
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		first, _, _ := strings.Cut(string(out), "\n")
		return fmt.Errorf("%s: %w: %s", cmd.Args[0], err, first)
	}
	return nil
}
