package render

import (
	"time"

	"github.com/atoll-project/atoll/internal/pki"
	"github.com/atoll-project/atoll/internal/release"
)

// Supply is content that the sender of a document fills in. It is one of the types below.
type Supply interface{ supply() }

// Download is a program or image from the cache.
type Download release.Artifact

// Agent is the agent's own program.
type Agent struct{}

// Atoll is the program that the controller is.
type Atoll struct{}

// Secret names one that the controller acts with.
type Secret string

// LoadedImage is an archive from "atoll image load".
type LoadedImage struct{ SHA256 string }

// Certificate is a new certificate and its key in one PEM file.
type Certificate struct {
	Authority Authority
	Profile   pki.Profile
	Lifetime  time.Duration
}

// Authority names one of the cluster's CAs. As a Supply it is the CA's certificate.
type Authority string

// The cluster's CAs.
const (
	KubernetesCA Authority = "kubernetes"
	EtcdCA       Authority = "etcd"
	FrontProxyCA Authority = "front-proxy"
)

// Key is one of the cluster's own keys. Only control-plane machines get any.
type Key string

// The keys that leave the identity.
const (
	KubernetesCAKey   Key = "CA key"
	ServiceAccountKey Key = "service-account key"
	// AllKeys is the controller's copy of the identity.
	AllKeys Key = "identity"
	// EncryptionKey is supplied as the result of EncryptionConfig.
	EncryptionKey Key = "encryption key"
)

func (Download) supply()    {}
func (Agent) supply()       {}
func (Atoll) supply()       {}
func (Secret) supply()      {}
func (LoadedImage) supply() {}
func (Certificate) supply() {}
func (Authority) supply()   {}
func (Key) supply()         {}
