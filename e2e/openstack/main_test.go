//go:build linux

// Package openstack tests Atoll against the real services of OpenStack, on loopback in a network namespace
// with no route out. Their servers do not boot and their addresses lead nowhere, so no test contacts one.
package openstack

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/e2e/harness"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
)

func stateDir() string {
	usual, _ := os.UserCacheDir()
	return filepath.Join(cmp.Or(os.Getenv("ATOLL_CACHE"), filepath.Join(usual, "atoll")), "openstack")
}

func script(ctx context.Context, command string) error {
	cmd := exec.CommandContext(ctx, harness.Repo("scripts/openstack-up"), command)
	cmd.Env = append(os.Environ(), "OPENSTACK_STATE="+stateDir(), fmt.Sprint("OPENSTACK_PORT_BASE=", keystonePort))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("openstack-up %s: %w\n%s", command, err, out)
	}
	return nil
}

func TestMain(m *testing.M) {
	if release, _ := os.ReadFile("/etc/os-release"); !strings.Contains(string(release), "VERSION_CODENAME=bookworm") && os.Getenv("CI") == "" {
		fmt.Println("skipped: the real OpenStack runs only on Debian 12")
		return
	}
	os.Exit(isolate.Main(m, func(ctx context.Context) error { return cmp.Or(harness.Prepare(ctx), script(ctx, "install")) }))
}

// startEmptyCloud keeps a copy of the first start's data, which takes longer than any later one.
func startEmptyCloud(t *testing.T) {
	ctx, data, empty := context.WithoutCancel(t.Context()), filepath.Join(stateDir(), "data"), filepath.Join(stateDir(), "empty")
	t.Cleanup(func() { check(t, script(ctx, "down")) })
	check(t, script(ctx, "down"))
	check(t, os.RemoveAll(data))
	if _, err := os.Stat(empty); err != nil {
		check(t, script(ctx, "up"))
		check(t, script(ctx, "down"))
		check(t, os.Rename(data, empty))
	}
	check(t, exec.CommandContext(ctx, "cp", "-a", empty, data).Run())
	check(t, script(ctx, "up"))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each test has a project of its own.
func TestRealOpenStack(t *testing.T) {
	startEmptyCloud(t)
	tests := map[string]func(*testing.T, *project){
		"conformance":                         func(t *testing.T, p *project) { conform(t, p, p.authURL()) },
		"conformance with a page size of one": func(t *testing.T, p *project) { conform(t, p, front{request: onePerPage}.start(t).URL+"/"+identity) },
		"ways to log in":                      testLogins,
	}
	addLongTests(tests)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newProject(t))
		})
	}
}
