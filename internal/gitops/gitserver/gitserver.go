//go:build linux

// Package gitserver runs Git's own server behind HTTPS and behind OpenSSH, for tests.
package gitserver

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/internal/pki"
)

// Password is that of any user over HTTPS.
const Password = "token-for-the-repository"

// Repository has the branch main once something has been pushed.
type Repository struct {
	t   testing.TB
	dir string
}

// New makes an empty one.
func New(t testing.TB) Repository {
	r := Repository{t, t.TempDir()}
	r.run("git", "init", "--quiet", "--initial-branch=main", "infra")
	return r
}

func (r Repository) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r Repository) run(argv ...string) string {
	r.t.Helper()
	cmd := exec.CommandContext(r.t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Push commits a file, and returns the commit's ID.
func (r Repository) Push(name, text string) string {
	r.t.Helper()
	r.check(os.WriteFile(filepath.Join(r.dir, "infra", name), []byte(text), 0o600))
	r.run("git", "-C", "infra", "add", name)
	r.run("git", "-C", "infra", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "--quiet", "--allow-empty", "--message", name)
	return r.run("git", "-C", "infra", "rev-parse", "HEAD")
}

func (r Repository) listen(at netip.Addr) net.Listener {
	listener, err := new(net.ListenConfig).Listen(r.t.Context(), "tcp", netip.AddrPortFrom(at, 0).String())
	r.check(err)
	r.t.Cleanup(func() { listener.Close() })
	return listener
}

// ServeHTTPS returns the repository's URL, and the certificate of the CA that vouches for it.
func (r Repository) ServeHTTPS(at netip.Addr) (url, ca string) {
	authority, err := pki.NewAuthority("Git CA", time.Now())
	r.check(err)
	pair, err := authority.Issue(pki.Profile{CommonName: "git", Addresses: []netip.Addr{at}, Server: true}, time.Now(), 24*time.Hour)
	r.check(err)
	certificate, err := pair.TLS()
	r.check(err)
	backend := &cgi.Handler{Path: r.run("git", "--exec-path") + "/git-http-backend", Env: []string{"GIT_PROJECT_ROOT=" + r.dir, "GIT_HTTP_EXPORT_ALL=1"}}
	server := &httptest.Server{Listener: r.listen(at), TLS: &tls.Config{Certificates: []tls.Certificate{certificate}}, Config: &http.Server{
		ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if _, given, _ := request.BasicAuth(); given != Password {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			backend.ServeHTTP(w, request)
		}),
	}}
	server.StartTLS()
	r.t.Cleanup(server.Close)
	return server.URL + "/infra", authority.Cert
}

// ServeSSH returns the repository's URL, a private key that may read it, and the server's public key. It needs root.
func (r Repository) ServeSSH(at netip.Addr) (url, key, hostKey string) {
	for _, name := range []string{"host", "client"} {
		r.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", name)
	}
	// A client that does not ask for the key that it knows would be given this one.
	r.run("ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", "decoy")
	r.check(os.MkdirAll("/run/sshd", 0o755))
	listener := r.listen(at)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			socket, _ := conn.(*net.TCPConn).File() // With none, sshd ends at once.
			sshd := exec.CommandContext(context.WithoutCancel(r.t.Context()), "/usr/sbin/sshd", "-i", "-f", "/dev/null", "-h", r.dir+"/decoy", "-h", r.dir+"/host",
				"-o", "StrictModes=no", "-o", "AuthorizedKeysFile="+r.dir+"/client.pub")
			sshd.Stdin, sshd.Stdout = socket, socket
			go func() {
				defer conn.Close()
				defer socket.Close()
				_ = sshd.Run() // The client sees any failure.
			}()
		}
	}()
	return fmt.Sprintf("ssh://root@%s%s/infra", listener.Addr(), r.dir), r.run("cat", "client"), r.run("cat", "host.pub")
}
