package render

import (
	"fmt"
	"maps"
	"slices"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/world"
)

// Controller is what the control plane needs to run it.
type Controller struct {
	// Programs maps an architecture to the SHA-256 of atoll for it.
	Programs map[string]string
	Secrets  map[string]world.SecretMark
}

// atollController reads its secrets as it needs them, so a new one restarts nothing.
func (b *builder) atollController() {
	settings := b.c.Controller
	for _, name := range slices.Sorted(maps.Keys(settings.Secrets)) {
		b.supplied(nodedoc.SecretPath(name), 0o600, fmt.Sprintf("secret %q, revision %d", name, settings.Secrets[name].Revision), Secret(name))
	}
	b.Document.Ports = append(b.Document.Ports, nodedoc.MetricsPort)
	b.service(service{
		guarded:     true,
		name:        nodedoc.ControllerUnit,
		description: "Atoll controller: keeps the cluster as its spec and its Services say",
		after:       []string{nodedoc.MeshUnit},
		health:      fmt.Sprintf("http://127.0.0.1:%d/healthz", nodedoc.MetricsPort),
		command:     []string{b.supplied(nodedoc.ControllerPath, 0o755, "atoll "+settings.Programs[b.m.Host.Arch], Atoll{}), "controller"},
		reads:       []string{b.keyed(nodedoc.IdentityPath, 0o600, string(AllKeys), AllKeys)},
		settings:    []string{"Environment=ATOLL_HOME=" + nodedoc.StateDir + "/home ATOLL_CACHE=" + nodedoc.StateDir + "/cache", "TimeoutStopSec=20"},
	})
}
