package plan

import (
	"cmp"
	"fmt"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/world"
)

// CreateServer asks a cloud for a machine's server.
type CreateServer struct {
	header
	Tags world.ServerTags
	// Nonce is the same for every attempt, since no machine name is used twice.
	Nonce, NetworkID, Size, Image, Zone string
	DiskType                            string
	DiskGiB                             int
	Private                             bool
	translated                          bool
	// host is set for a static host, which is only claimed.
	host world.Claim
}

// Predict implements Step.
func (s CreateServer) Predict(*world.World) []world.Fact {
	server := world.Server{
		ID: world.PendingID, Tags: s.Tags, State: world.ServerRunning, Region: world.PendingID, Zone: s.Zone, Size: s.Size,
		PrivateAddress: world.PendingAddress("machine "+s.Tags.Machine, false), Translated: s.translated, VolumeGiB: s.DiskGiB,
	}
	if s.host.SSH.IsValid() {
		server = s.host.Server(s.Tags)
	} else if !s.Private {
		server.Address = server.PrivateAddress
	}
	return []world.Fact{world.ServerSeen{Server: server}}
}

// StartServer boots a stopped server.
type StartServer struct {
	header
	Server world.Server
	// AwaitAgent is set for a machine that is known to have one.
	AwaitAgent bool
}

// Predict implements Step.
func (s StartServer) Predict(*world.World) []world.Fact {
	s.Server.State = world.ServerRunning
	return []world.Fact{
		world.ServerStarted{Server: s.Server},
		world.AgentSeen{Machine: s.head.Name, Agent: world.Seen[world.Report]{Is: world.Pending}},
	}
}

// DeleteServer removes a server with its disk, or wipes a static host.
type DeleteServer struct {
	header
	Server world.Server
}

// Predict implements Step.
func (s DeleteServer) Predict(*world.World) []world.Fact {
	return []world.Fact{world.ServerGone{Machine: s.head.Name, ID: s.Server.ID}}
}

func (r *round) servers() {
	for _, m := range sorted(r.unsettled) {
		if r.locked(m.locks()[0]) || r.removing[m.Name] {
			continue
		}
		if len(m.strays) > 0 && m.Entry.Enrolled() {
			r.deleteStray(m, m.strays[0], fmt.Sprintf("server %s is a duplicate that never enrolled", m.strays[0].ID))
		}
		switch m.phase {
		case Unlisted:
			r.deleteStray(m, m.Server, "it has no entry in the record, and its addresses have gone to another machine")
		case Unreachable:
			if !m.listed && m.gone() != "" {
				r.deleteStray(m, m.Server, m.gone())
			}
		case Planned:
			// Only a full apply takes a surplus machine off the record.
			p := r.pool(m.group())
			if m.old == "" && !m.at(world.Leaving) && (!r.goal.InfrastructureOnly || p.nFresh <= p.Count) {
				r.createServer(m.Name, m.Entry, "an earlier run began to create it", nil)
			}
		case Stopped:
			r.stopped(m)
		case Booting:
			r.hold(Hold{
				Kind: KindMachine, Name: m.Name, Reason: cmp.Or(m.Server.Fault, "its server is starting"), Patience: bootPatience, Watch: lock(world.OfSite, m.Entry.Site),
				Expect: StartServer{header: header{Header{Name: m.Name}}, Server: m.Server}.Predict(r.w),
			})
		}
	}
}

func (r *round) createServer(name string, entry world.Entry, reason string, intent []world.Fact) {
	network, ready := r.network(entry.Site)
	if !ready {
		return
	}
	pool, owner := r.goal.Spec.Pools[entry.Pool], r.owner(entry.Site)
	changes := []Change{{Path: "provider", To: entry.Site}, {Path: "zone", To: entry.Zone}, {Path: "size", To: pool.Size}, {Path: "image", To: pool.Image}}
	if claim, static := r.claims[name]; static {
		if changes = append(changes[:1], Change{Path: "address", To: claim.SSH.String()}); !usable(r.w, name, claim) {
			return
		}
	}
	r.run(CreateServer{
		header: describe(Header{
			Action: Create, Kind: KindMachine, Name: name, Reason: reason, Intent: intent, Locks: lock(world.OfMachine, name), Limit: cloudLimit,
			Changes: changes,
		}),
		Tags:  world.ServerTags{Owner: owner, Machine: name, Pool: entry.Pool, Role: entry.Role, Slot: entry.Slot, Shape: entry.Shape},
		Nonce: nodedoc.Digest(owner.ClusterID, name), NetworkID: network.ID, Size: pool.Size, Image: pool.Image, Zone: entry.Zone,
		DiskGiB: pool.Disk.Size.Count, DiskType: pool.Disk.Type, Private: pool.Private(), host: r.claims[name],
		translated: r.goal.Spec.Providers[entry.Site].Traits().Translates,
	})
}

// startStopped is all that can be done for machines while the record is out of reach.
func (r *round) startStopped() {
	for _, m := range sorted(r.machines) {
		if m.Server.State == world.ServerStopped {
			r.startServer(m)
		}
	}
}

func (r *round) startServer(m *machine) {
	r.run(StartServer{Server: m.Server, AwaitAgent: m.Entry.Enrolled(), header: describe(Header{
		Action: Update, Kind: KindMachine, Name: m.Name, Reason: "it is stopped", Remedy: forgetHint(m), Locks: m.locks(), Limit: cloudLimit,
		Changes: []Change{{Path: "state", From: string(world.ServerStopped), To: string(world.ServerRunning)}},
	})})
}

// deleteStray is for a server that is no part of the cluster, or when nothing is to stay.
func (r *round) deleteStray(m *machine, server world.Server, reason string) {
	r.deleteServer(Header{Name: m.Name, Reason: reason, Locks: m.locks(), Recheck: lock(world.OfSite, m.Entry.Site)}, server)
}

func (r *round) deleteServer(h Header, server world.Server) {
	if server.State == world.ServerUnreachable {
		r.abandon(r.machines[h.Name], h)
		return
	}
	if server.SSH.IsValid() {
		h.Reason = "all of Atoll's is taken off the host, since " + h.Reason
	}
	h.Action, h.Kind, h.Destructive, h.Disruption, h.Variant, h.Limit = Delete, KindMachine, true, Replace, server.ID, cloudLimit
	r.run(DeleteServer{header: describe(h), Server: server})
}
