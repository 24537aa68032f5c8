package plan

import (
	"net/netip"
	"time"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// Goal is what the operator asked for. It is never changed.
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
	// Pause, if set, asks only that the controller stop or go on.
	Pause *bool
	// FromGit marks a spec that is the one in the controller's repository.
	FromGit bool
	// These two are set by the controller. With no Overlay, the record's stays.
	Overlay  *spec.Overlay
	Standing *Standing
	// Secrets maps the name of each that the controller needs to a hash of it, or to "" if it cannot be read.
	Secrets map[string]string

	// Atoll is the running version.
	Atoll string
	// Agents and Controllers map an architecture to the SHA-256 of the program at hand for it.
	Agents, Controllers map[string]string
	// OwnAddresses are those of this host's interfaces.
	OwnAddresses []netip.Addr
	// DefaultSource is this host's default for downloads.source.
	DefaultSource spec.Source

	// These are set by Effective.
	declared *spec.Cluster
	spare    []string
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
