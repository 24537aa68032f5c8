package artifact

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"time"
)

const kubeletPath = "/dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet"

func program(name, arch string) string { return strings.Repeat(name+" for "+arch+"\n", 4000) }

// publishedFiles is each project's release in its own layout and checksum format.
func publishedFiles() tree {
	files := tree{}
	line := func(file string) string { return sum(files[file]) + "  " + path.Base(file) + "\n" }
	signed := func(text string) string {
		return "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + text + "-----BEGIN PGP SIGNATURE-----\n\niQJEBAEB\n-----END PGP SIGNATURE-----\n"
	}
	const (
		etcd      = "/github.com/etcd-io/etcd/releases/download/v3.6.17/"
		runc      = "/github.com/opencontainers/runc/releases/download/v1.3.6/"
		catatonit = "/github.com/openSUSE/catatonit/releases/download/v0.2.1/"
	)
	for _, arch := range []string{"amd64", "arm64"} {
		archive := func(dir string, names ...string) string {
			members := tree{"../outside": "not a member"}
			for _, name := range names {
				members[dir+name] = program(name, arch)
			}
			return gzipped(members.tar())
		}
		for _, name := range []string{"kubelet", "kube-proxy", "kubectl", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
			file := "/dl.k8s.io/release/v1.34.3/bin/linux/" + arch + "/" + name
			files[file] = program(name, arch)
			files[file+".sha256"] = sum(files[file])
		}
		file := etcd + "etcd-v3.6.17-linux-" + arch + ".tar.gz"
		files[file] = archive("etcd-v3.6.17-linux-"+arch+"/", "etcd", "etcdctl", "etcdutl")
		files[etcd+"SHA256SUMS"] += line(file)

		file = "/github.com/containerd/containerd/releases/download/v2.2.4/containerd-static-2.2.4-linux-" + arch + ".tar.gz"
		files[file] = archive("bin/", "containerd", "containerd-shim-runc-v2", "containerd-stress", "ctr")
		files[file+".sha256sum"] = line(file)

		file = "/github.com/containernetworking/plugins/releases/download/v1.9.1/cni-plugins-linux-" + arch + "-v1.9.1.tgz"
		files[file] = archive("./", "bridge", "host-local", "loopback", "portmap", "ptp")
		files[file+".sha256"] = line(file)

		file = "/github.com/coredns/coredns/releases/download/v1.12.1/coredns_1.12.1_linux_" + arch + ".tgz"
		files[file] = archive("", "coredns")
		files[file+".sha256"] = line(file)

		files[runc+"runc."+arch] = program("runc", arch)
	}
	files[runc+"runc.sha256sum"] = signed(line(runc+"runc.amd64") + line(runc+"runc.arm64"))
	files[catatonit+"catatonit.x86_64"] = program("pause", "amd64")
	files[catatonit+"catatonit.sha256sum"] = signed(line(catatonit+"catatonit.tar.xz") + line(catatonit+"catatonit.x86_64"))
	return files
}

// fault may answer the nth request for a file, counted from 1, and says whether it did.
type fault func(w http.ResponseWriter, r *http.Request, nth int) bool

type mirror struct {
	url    string
	mu     sync.Mutex
	ranges map[string][]string
}

func startMirror(t testing.TB, files tree, faulty fault) *mirror {
	m := &mirror{ranges: map[string][]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		m.ranges[r.URL.Path] = append(m.ranges[r.URL.Path], r.Header.Get("Range"))
		nth := len(m.ranges[r.URL.Path])
		m.mu.Unlock()
		if faulty != nil && faulty(w, r, nth) {
			return
		}
		if content, ok := files[r.URL.Path]; ok {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

// requests returns the Range header of each request for a file.
func (m *mirror) requests(file string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ranges[file]
}

func impatientStore(dir, mirror string) *Store {
	s := Open(dir, mirror)
	s.downloader.backoff = time.Millisecond
	return s
}

// sendPart promises a whole kubelet and sends only part.
func sendPart(w http.ResponseWriter, part string) {
	w.Header().Set("Content-Length", fmt.Sprint(len(program("kubelet", "amd64"))))
	fmt.Fprint(w, part)
	w.(http.Flusher).Flush()
}
