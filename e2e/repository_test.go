//go:build linux

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/atoll-project/atoll/internal/localcloud/image"
)

func cacheDir() string {
	usual, _ := os.UserCacheDir()
	return cmp.Or(os.Getenv("ATOLL_CACHE"), filepath.Join(usual, "atoll"))
}

func minimalImage() string {
	minimal, _ := image.Find("debian-12-minimal")
	return minimal.Path(cacheDir())
}

func repositoryDir() string {
	return filepath.Join(cacheDir(), "test-repository-"+filepath.Base(minimalImage()))
}

// recordRepository keeps the part of Debian's signed archive that apt asks for
// when it installs the agent's packages on the minimal image.
func recordRepository(ctx context.Context) error {
	if _, err := os.Stat(repositoryDir()); err == nil {
		return nil
	}
	root := minimalImage()
	sources, err := os.ReadFile(root + "/etc/apt/sources.list")
	words := strings.Fields(string(sources))
	if err != nil || len(words) < 4 {
		return fmt.Errorf("the image's sources.list is %q: %w", sources, err)
	}
	mirror, suite := words[len(words)-3], words[len(words)-2]
	work, err := os.MkdirTemp(cacheDir(), "recording")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	recorder := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := record(r.Context(), w, mirror+r.URL.EscapedPath(), filepath.Join(work, "archive", r.URL.Path)); err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
		}
	}))
	defer recorder.Close()
	config := fmt.Sprintf(`Dir::Etc %q; Dir::Etc::SourceList "%[2]s/sources.list"; Dir::State::status %[3]q; Dir::State::lists "%[2]s/lists"; Dir::Cache %[2]q;
		APT::Sandbox::User root;`, root+"/etc/apt", work, root+"/var/lib/dpkg/status")
	if err := errors.Join(
		os.WriteFile(work+"/apt.conf", []byte(config+"\n"), 0o600),
		os.WriteFile(work+"/sources.list", fmt.Appendf(nil, "deb %s %s main\n", recorder.URL, suite), 0o600),
		os.MkdirAll(work+"/lists/partial", 0o700), os.MkdirAll(work+"/archives/partial", 0o700),
	); err != nil {
		return err
	}
	for _, args := range []string{"update --error-on=any", "install --yes --download-only --no-install-recommends nftables iptables ca-certificates"} {
		cmd := exec.CommandContext(ctx, "apt-get", strings.Fields(args)...)
		cmd.Env = append(os.Environ(), "APT_CONFIG="+work+"/apt.conf", "no_proxy=127.0.0.1")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("apt-get %s: %w\n%s", args, err, out)
		}
	}
	return os.Rename(work+"/archive", repositoryDir())
}

func record(ctx context.Context, w io.Writer, url, file string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %w", response.Status, err)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, body, 0o644)); err != nil {
		return err
	}
	_, err = io.Copy(w, bytes.NewReader(body))
	return err
}
