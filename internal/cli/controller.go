package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/atoll-project/atoll/internal/artifact"
	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/controller"
	"github.com/atoll-project/atoll/internal/identity"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/pki"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// inside is what a session has in place of an operator's files, when it is the controller's.
type inside struct {
	machine string
	record  *world.Record
	vault   identity.Handed
}

func (a *app) jsonLog() *slog.Logger {
	log := slog.New(slog.NewJSONHandler(a.log, nil))
	klog.SetSlogLogger(log)
	return log
}

func (a *app) controllerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "controller",
		Short: "Keep the cluster true from one of its control-plane machines, where apply runs this as a unit",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			vault, err := identity.OpenHanded(nil)
			if err != nil {
				return err
			}
			h, hostErr := findHost()
			document, documentErr := ownDocument()
			client, err := loopbackClient(vault.Vault)
			if err := cmp.Or(hostErr, documentErr, err); err != nil {
				return err
			}
			// It shares its machine with etcd, and is idle nearly always.
			debug.SetGCPercent(50)
			h.operator = "controller@" + document.Machine
			accounts := &cloudhttp.Accounts{}
			c := &controller.Controller{Machine: document.Machine, Client: client, Log: a.jsonLog(), Requests: accounts.Requests}
			c.Open = func(cluster *spec.Cluster, record *world.Record) (*controller.Session, error) {
				vault, err := identity.OpenHanded(record)
				if err != nil {
					return nil, err
				}
				s := &session{accounts: accounts, host: h, file: h.home + "/" + defaultFile, vault: vault.Vault, inside: &inside{document.Machine, record, vault}}
				if err := s.wire(cluster); err != nil {
					return nil, err
				}
				return s.forController(cmd.Context()), nil
			}
			return c.Run(cmd.Context())
		},
	}
}

func ownDocument() (document nodedoc.Document, err error) {
	text, err := os.ReadFile(nodedoc.DocumentPath)
	if err == nil {
		err = json.Unmarshal(text, &document)
	}
	if err != nil {
		return document, fmt.Errorf("read this machine's node document: %w; run atoll apply", err)
	}
	return document, nil
}

// loopbackClient issues itself a certificate for each connection, so that none expires.
func loopbackClient(vault *identity.Vault) (*kubernetes.Clientset, error) {
	keys, _ := vault.Keys() // A handed vault always has them.
	issue := func() (*tls.Config, error) {
		return keys.Kubernetes.ClientTLS(pki.Profile{CommonName: "atoll:controller", Groups: []string{"system:masters"}, Client: true}, time.Now(), 365*24*time.Hour)
	}
	config, err := issue()
	if err != nil {
		return nil, err
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		fresh, err := issue()
		if err != nil {
			return nil, err
		}
		return &fresh.Certificates[0], nil
	}
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 3 * time.Second, PingTimeout: 3 * time.Second}}
	return kubernetes.NewForConfig(&rest.Config{
		Host: fmt.Sprint("https://127.0.0.1:", nodedoc.ProxyPort), Transport: transport, UserAgent: nodedoc.ControllerUnit, QPS: 100, Burst: 200, WarningHandler: rest.NoWarnings{},
	})
}

func (s *session) forController(ctx context.Context) *controller.Session {
	in := s.inside
	s.goal.Agents, s.goal.Controllers = in.record.Agents, in.record.Controllers
	s.engine.Vault, s.engine.Holder = in.vault, nodedoc.ControllerHolder+in.machine
	s.fleet.Agent, s.fleet.Atoll, s.fleet.Installed, s.fleet.Shortcut = blobFinder(in.record.Agents), blobFinder(in.record.Controllers), installed, s.shortcut
	return &controller.Session{
		Engine: s.engine, Goal: *s.goal, Bind: in.vault.Bind, Git: s.git, Close: s.close,
		Missing: func() error { return s.missingSecrets(ctx) },
		Backup:  engineBackups{s}.Create, Defragment: s.etcd.Defragment,
		LastBackup: func(ctx context.Context) (time.Time, error) {
			backups, err := s.listBackups(ctx, time.Minute)
			if len(backups) == 0 {
				return time.Time{}, err
			}
			return backups[0].Taken, err
		},
	}
}

// ownBlob has no Path if this machine lacks it.
func ownBlob(sum string) artifact.File {
	file := artifact.File{SHA256: sum}
	if info, err := os.Stat(nodedoc.BlobDir + "/" + sum); err == nil && sum != "" {
		file.Path, file.Size = nodedoc.BlobDir+"/"+sum, info.Size()
	}
	return file
}

func blobFinder(sums map[string]string) func(string) (artifact.File, error) {
	return func(arch string) (artifact.File, error) {
		if file := ownBlob(sums[arch]); file.Path != "" {
			return file, nil
		}
		return artifact.File{}, fmt.Errorf("the controller's machine does not have the current programs for %s; run atoll apply", arch)
	}
}

// installed spares the controller every download, since a control plane has all the programs of a worker.
func installed(origin, arch string) (artifact.File, bool) {
	document, _ := ownDocument() // With none, the program is downloaded.
	blobs := map[string]string{}
	for _, file := range document.Files {
		blobs[file.Origin] = file.Blob
	}
	for _, image := range document.Images {
		blobs[image.Origin] = image.Blob
	}
	file := ownBlob(blobs[origin])
	return file, file.Path != "" && arch == runtime.GOARCH
}

// shortcut keeps to the private network at the controller's own site, and to the mesh for a machine that only its operator's host reaches.
func (s *session) shortcut(server world.Server) netip.Addr {
	site := server.Tags.Owner.Site
	switch {
	case site == s.inside.record.Machines[s.inside.machine].Site:
		return server.PrivateAddress
	case !server.Address.IsValid() && s.goal.Spec.Providers[site].SSH.Via == nil:
		return s.goal.Spec.Network.MeshAddress(server.Tags.Slot)
	}
	return netip.Addr{}
}
