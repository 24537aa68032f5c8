package plan

import (
	"net/netip"
	"time"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// Goal is what the operator asked for. It does not change during a run.
type Goal struct {
	Spec *spec.Cluster
	// Destroy aims at nothing.
	Destroy bool
	// InfrastructureOnly stops at the cloud's resources.
	InfrastructureOnly bool
	// New allows a cluster to be made beside another of the same name.
	New bool
	// Load lists image archives to add to those in the record.
	Load    []world.Image
	Request Request
	// Abandon names static hosts that are given up if they cannot be reached.
	Abandon []string
	// Rebuild, if it has a token, asks for a restore or a recovery. BackupRecord is
	// the backup's copy of the record, for when no machine has one.
	Rebuild      world.Rebuild
	BackupRecord *world.Record

	// Atoll is the running version.
	Atoll string
	// Agents maps an architecture to the SHA-256 of the agent at hand for it.
	Agents map[string]string
	// OwnAddresses are those of this host's interfaces.
	OwnAddresses []netip.Addr
	// DefaultSource is this host's default for downloads.source.
	DefaultSource spec.Source
}

// Source is where programs come from: as the spec says, or else as they always have.
func (g *Goal) Source(w *world.World) spec.Source {
	switch record := w.Record.Value; {
	case g.Spec.Downloads.Source != "":
		return g.Spec.Downloads.Source
	case record != nil:
		return spec.Source(record.Source)
	default:
		return g.DefaultSource
	}
}

// Due reports whether a certificate has less than a third of the spec's lifetime left.
func (g *Goal) Due(cert world.Certificate, now time.Time) bool {
	return cert.NotAfter.Sub(now) < g.Spec.Kubernetes.CertificateLifetime.Duration/3
}
