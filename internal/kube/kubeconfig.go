package kube

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/atoll-project/atoll/internal/pki"
)

// Access is what a kubeconfig holds for one cluster.
type Access struct {
	// Name is given to the cluster, the user and the context.
	Name   string
	URL    string
	CA     string
	Client pki.Pair
}

func (a Access) addTo(config *clientapi.Config) {
	config.Clusters[a.Name] = &clientapi.Cluster{Server: a.URL, CertificateAuthorityData: []byte(a.CA)}
	config.AuthInfos[a.Name] = &clientapi.AuthInfo{ClientCertificateData: []byte(a.Client.Cert), ClientKeyData: []byte(a.Client.Key)}
	// A context that exists keeps its namespace.
	if config.Contexts[a.Name] == nil {
		config.Contexts[a.Name] = &clientapi.Context{}
	}
	config.Contexts[a.Name].Cluster, config.Contexts[a.Name].AuthInfo = a.Name, a.Name
	config.CurrentContext = a.Name
}

// Kubeconfig returns a kubeconfig, in YAML, with this cluster alone.
func (a Access) Kubeconfig() ([]byte, error) {
	config := clientapi.NewConfig()
	a.addTo(config)
	return clientcmd.Write(*config)
}

// MergeInto adds the cluster to a kubeconfig file, which need not exist, and makes it the current context.
func (a Access) MergeInto(path string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read the kubeconfig: %w", err)
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return fmt.Errorf("%s is not a kubeconfig (%w); mend it, or name another file", path, err)
	}
	a.addTo(config)
	if data, err = clientcmd.Write(*config); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	if err = os.MkdirAll(dir, 0o700); err == nil {
		err = renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	}
	if err != nil {
		return fmt.Errorf("write %s: %w; its directory must be writable", path, err)
	}
	return nil
}
