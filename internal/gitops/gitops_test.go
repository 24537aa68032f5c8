//go:build linux

package gitops

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/internal/gitops/gitserver"
	"github.com/atoll-project/atoll/internal/login"
	"github.com/atoll-project/atoll/internal/providertest/isolate"
	"github.com/atoll-project/atoll/internal/spec"
)

func TestMain(m *testing.M) { os.Exit(isolate.Main(m, nil)) }

func TestASpecIsReadOverSSHAndHTTPS(t *testing.T) {
	example, _ := os.ReadFile("../../examples/local.yaml")
	server, loopback := gitserver.New(t), netip.MustParseAddr("127.0.0.1")
	httpsURL, ca := server.ServeHTTPS(loopback)
	sshURL, key, hostKey := server.ServeSSH(loopback)
	_, otherKey, otherHost := gitserver.New(t).ServeSSH(loopback)
	// Each secret is its own name.
	literal, as := &login.Login{Secrets: func(ref spec.Secret) (string, error) { return ref.Env, nil }}, func(text string) *spec.Secret { return &spec.Secret{Env: text} }
	for _, c := range []struct {
		git     spec.Git
		refusal string
	}{
		{spec.Git{URL: httpsURL, CA: as(ca), Password: as(gitserver.Password)}, ""},
		{spec.Git{URL: sshURL, Key: as(key), HostKey: hostKey}, ""},
		{spec.Git{URL: httpsURL, Password: as(gitserver.Password)}, "unknown authority"},
		{spec.Git{URL: httpsURL, CA: as(ca), Password: as("not-" + gitserver.Password)}, "authentication required"},
		{spec.Git{URL: sshURL, Key: as(key), HostKey: otherHost}, "and hostKey says"},
		{spec.Git{URL: sshURL, Key: as(key)}, "known_hosts does not have it"},
		{spec.Git{URL: sshURL, Key: as(otherKey), HostKey: hostKey}, "unable to authenticate"},
	} {
		c.git.Branch, c.git.Path = "main", "./cluster.yaml"
		repository, first := Repository{c.git, literal}, server.Push("cluster.yaml", strings.ReplaceAll(string(example), "\n", "\r\n"))
		head, err := repository.Head(t.Context(), Commit{})
		if c.refusal != "" {
			if err == nil || !strings.Contains(err.Error(), c.refusal) || strings.Contains(err.Error(), gitserver.Password) {
				t.Errorf("got %v, want %q and no secret", err, c.refusal)
			}
			continue
		}
		if err != nil || head.ID != first || head.Fault != nil || head.Spec.Name != "demo" {
			t.Fatalf("%s gave %+v, %v", c.git.URL, head, err)
		}
		if again, err := repository.Head(t.Context(), head); err != nil || again.Spec != head.Spec {
			t.Errorf("the same commit was fetched again: %v", err)
		}
		second := server.Push("cluster.yaml", string(example)+"pols: {}\n")
		if head, err = repository.Head(t.Context(), head); err != nil || head.ID != second || head.Spec != nil || !strings.Contains(head.Fault.Error(), "cluster.yaml:") {
			t.Errorf("a bad commit gave %+v, %v", head, err)
		}
	}
}
