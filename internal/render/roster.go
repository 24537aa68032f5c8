package render

import (
	"maps"
	"slices"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// Roster lists the record's enrolled machines as mesh peers.
func Roster(network spec.Network, record *world.Record) nodedoc.Roster {
	roster := nodedoc.Roster{Format: nodedoc.Format, ClusterID: record.ClusterID, Revision: record.MeshRevision}
	for _, name := range slices.Sorted(maps.Keys(record.Machines)) {
		entry := record.Machines[name]
		if !entry.Enrolled() {
			continue
		}
		roster.Peers = append(roster.Peers, nodedoc.Peer{
			Name:           name,
			Site:           entry.Site,
			Key:            entry.MeshKey,
			Address:        entry.Address,
			PrivateAddress: entry.PrivateAddress,
			MeshAddress:    network.MeshAddress(entry.Slot),
			Pods:           network.PodRange(entry.Slot),
			ControlPlane:   entry.Role == string(spec.ControlPlane),
			// A relay sees what it passes on, so workers come last.
			RelayRank: slices.Index([]spec.Role{spec.Bastion, spec.ControlPlane, spec.BalancerRole, spec.Worker}, spec.Role(entry.Role)),
		})
	}
	return roster
}
