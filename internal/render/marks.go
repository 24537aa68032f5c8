package render

import (
	"maps"
	"slices"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const roleLabel = "node-role.kubernetes.io/"

// Marks are the labels, taints and pod range of a machine's Node. Atoll sets
// them through the API, so a change restarts nothing.
func Marks(network spec.Network, pool spec.Pool, m Machine) world.Marks {
	marks := world.Marks{
		PodCIDR: network.PodRange(m.Entry.Slot).String(),
		Labels: map[string]string{
			"atoll/pool":                       m.Entry.Pool,
			roleLabel + m.Entry.Role:           "",
			"topology.kubernetes.io/region":    m.Server.Region,
			"topology.kubernetes.io/zone":      m.Server.Zone,
			"node.kubernetes.io/instance-type": m.Server.Size,
		},
	}
	maps.Copy(marks.Labels, pool.Labels)
	for _, taint := range pool.Taints {
		marks.Taints = append(marks.Taints, world.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	if m.Entry.Role == string(spec.ControlPlane) {
		marks.Labels["node.kubernetes.io/exclude-from-external-load-balancers"] = ""
		if role := (world.Taint{Key: roleLabel + m.Entry.Role, Effect: "NoSchedule"}); !slices.ContainsFunc(marks.Taints, role.Same) {
			marks.Taints = append(marks.Taints, role)
		}
	}
	return marks
}
