// Package identity owns the files beside a spec: the encrypted identity, the
// record until the control plane holds it, and the lock. It also owns the
// operator's key.
package identity

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"maps"
	"time"

	"filippo.io/age"

	"github.com/atoll-project/atoll/internal/pki"
	"github.com/atoll-project/atoll/internal/world"
)

// Format is the version of the identity's layout.
const Format = 1

// Identity is everything secret about a cluster, and what it is bound to.
type Identity struct {
	Format    int                    `json:"format"`
	ClusterID string                 `json:"clusterID"`
	Name      string                 `json:"name"`
	Born      bool                   `json:"born"`
	Projects  map[string]string      `json:"projects"`
	Hosts     map[string]world.Claim `json:"hosts,omitempty"`
	Zones     []string               `json:"zones,omitempty"`
	// Recipients are the public keys that the identity is encrypted to.
	Recipients []string `json:"recipients"`
	Keys       Keys     `json:"keys"`
}

// Keys is one generation of a cluster's keys.
type Keys struct {
	Epoch          int         `json:"epoch"`
	Kubernetes     pki.Pair    `json:"kubernetes"`
	Etcd           pki.Pair    `json:"etcd"`
	FrontProxy     pki.Pair    `json:"frontProxy"`
	ServiceAccount string      `json:"serviceAccount"`
	Encryption     []byte      `json:"encryption"`
	SSH            pki.SSHSeed `json:"ssh"`
	// Backup is the age key that backups are encrypted to.
	Backup string `json:"backup"`
}

// NewKeys makes the first keys of a cluster.
func NewKeys(cluster string, now time.Time) (Keys, error) {
	backup, err := age.GenerateX25519Identity()
	if err != nil {
		return Keys{}, err
	}
	keys := Keys{Epoch: 1, Encryption: random(32), SSH: random(32), Backup: backup.String()}
	var errs [4]error
	keys.Kubernetes, errs[0] = pki.NewAuthority(cluster+" Kubernetes CA", now)
	keys.Etcd, errs[1] = pki.NewAuthority(cluster+" etcd CA", now)
	keys.FrontProxy, errs[2] = pki.NewAuthority(cluster+" front proxy CA", now)
	keys.ServiceAccount, errs[3] = pki.NewSigningKey()
	return keys, errors.Join(errs[:]...)
}

func newClusterID() string { return hex.EncodeToString(random(16)) }

func random(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func (id *Identity) public() world.Identity {
	return world.Identity{
		ClusterID: id.ClusterID,
		Name:      id.Name,
		Born:      id.Born,
		KeyEpoch:  id.Keys.Epoch,
		CA:        id.Keys.Kubernetes.Cert,
		Projects:  maps.Clone(id.Projects),
		Hosts:     maps.Clone(id.Hosts),
		Zones:     id.Zones,
	}
}

func (id *Identity) complete() bool {
	k := id.Keys
	for _, ca := range []pki.Pair{k.Kubernetes, k.Etcd, k.FrontProxy} {
		if _, err := ca.TLS(); err != nil {
			return false
		}
	}
	return id.Format > 0 && id.ClusterID != "" && len(id.Recipients) > 0 &&
		k.ServiceAccount != "" && k.Backup != "" && len(k.Encryption) == 32 && len(k.SSH) == 32
}
