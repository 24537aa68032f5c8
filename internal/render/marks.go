package render

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const roleLabel = "node-role.kubernetes.io/"

// Marks are the labels, taints and pod range of a machine's Node. Atoll sets
// them through the API, so a change restarts nothing.
func Marks(network spec.Network, pool spec.Pool, m Machine) world.Marks {
	marks := world.Marks{
		PodCIDR: network.PodRange(m.Entry.Slot).String(), InternalIP: network.MeshAddress(m.Entry.Slot), ExternalIP: m.Server.Address,
		Labels: Topology(m.Server),
	}
	marks.Labels["atoll/pool"], marks.Labels[roleLabel+m.Entry.Role] = m.Entry.Pool, ""
	maps.Copy(marks.Labels, pool.Labels)
	for _, taint := range pool.Taints {
		marks.Taints = append(marks.Taints, world.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	if m.Server.State == world.ServerStopped {
		marks.Taints = append(marks.Taints, world.Taint{Key: world.ShutdownTaint, Effect: "NoSchedule"})
	}
	if m.Entry.Role == string(spec.ControlPlane) {
		marks.Labels["node.kubernetes.io/exclude-from-external-load-balancers"] = ""
		if role := (world.Taint{Key: roleLabel + m.Entry.Role, Effect: "NoSchedule"}); !slices.ContainsFunc(marks.Taints, role.Same) {
			marks.Taints = append(marks.Taints, role)
		}
	}
	return marks
}

// Topology is the standard labels that a Node has from its server.
func Topology(s world.Server) map[string]string {
	return map[string]string{
		"topology.kubernetes.io/region":    labelValue(s.Region),
		"topology.kubernetes.io/zone":      labelValue(s.Zone),
		"node.kubernetes.io/instance-type": labelValue(s.Size),
	}
}

var notForLabels = regexp.MustCompile(`[^-A-Za-z0-9_.]`)

// labelValue makes a cloud's name for a thing, which may be any text, fit for a label.
func labelValue(name string) string {
	const longest = 63
	if name == world.PendingID {
		return name
	}
	name = notForLabels.ReplaceAllString(name, "-")
	return strings.Trim(name[:min(len(name), longest)], "-_.")
}
