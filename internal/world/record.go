package world

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"time"
)

// RecordFormat is the version of the record's layout.
const RecordFormat = 1

// Record holds intent and no secret. It is stored before Atoll acts on it.
type Record struct {
	Format int `json:"format"`
	// Atoll is the newest version that has written the record; older ones are refused.
	Atoll     string `json:"atoll"`
	ClusterID string `json:"clusterID"`
	KeyEpoch  int    `json:"keyEpoch"`
	// Revision counts writes. Written settles a tie with a write that never reached a majority.
	Revision int64     `json:"revision"`
	Written  time.Time `json:"written"`
	// Generation counts the specs that were applied.
	Generation int64           `json:"generation"`
	Spec       json.RawMessage `json:"spec"`
	// Source is where the programs came from, kept because its default depends on the host.
	Source   string           `json:"source"`
	Machines map[string]Entry `json:"machines"`
	// Serials holds the last serial number of each pool, so that no name is used twice.
	Serials map[string]int `json:"serials"`
	// MeshRevision grows whenever the roster changes.
	MeshRevision int64   `json:"meshRevision"`
	Images       []Image `json:"images,omitempty"`
	// BackedUpFor names the upgrade that the last backup was taken for.
	BackedUpFor string `json:"backedUpFor,omitempty"`
	// Rebuild is the last restore or recovery, finished or not.
	Rebuild Rebuild `json:"rebuild,omitzero"`
	// Endpoint is the last that was verified, and so the one that kubeconfigs have.
	Endpoint Endpoint `json:"endpoint,omitzero"`
	Handover `json:"handover,omitzero"`
}

// Endpoint is a balancer in front of the API. The zero value is none.
type Endpoint struct {
	Balancer string `json:"balancer"`
	// Host is a name or an address.
	Host string `json:"host"`
	Port int    `json:"port"`
	// Names lists all names and addresses that the API's certificates are to have for it.
	Names []string `json:"names"`
}

// URL is empty for no endpoint.
func (e Endpoint) URL() string {
	if e.Host == "" {
		return ""
	}
	if ip, err := netip.ParseAddr(e.Host); err == nil && Show(ip) == PendingID {
		return fmt.Sprint("https://", PendingID, ":", e.Port)
	} else if ip.Is6() {
		return fmt.Sprint("https://[", ip, "]:", e.Port)
	}
	return fmt.Sprint("https://", e.Host, ":", e.Port)
}

// Rebuild starts etcd afresh as one member, from a backup or from a survivor's data.
type Rebuild struct {
	// Token tells one rebuild from another.
	Token string `json:"token"`
	// Backup or Survivor says where the data comes from.
	Backup   string `json:"backup,omitempty"`
	Survivor string `json:"survivor,omitempty"`
	// Kubernetes is the version that wrote the backup.
	Kubernetes string `json:"kubernetes,omitempty"`
	Unfinished bool   `json:"unfinished,omitempty"`
}

// Entry is one machine in the record.
type Entry struct {
	Pool  string `json:"pool"`
	Role  string `json:"role"`
	Site  string `json:"site"`
	Zone  string `json:"zone"`
	Shape string `json:"shape"`
	// Slot gives the mesh address and the pod range.
	Slot int `json:"slot"`
	Enrolment
	// EtcdPeers names the members that this one started with.
	EtcdPeers []EtcdPeer `json:"etcdPeers,omitempty"`
	// EtcdJoined is set for a member that joined a running etcd.
	EtcdJoined bool `json:"etcdJoined,omitempty"`
	// Voter is set while the machine keeps the record and has a vote for the lock.
	Voter bool  `json:"voter,omitempty"`
	Stage Stage `json:"stage,omitempty"`
	Fate  Fate  `json:"fate,omitempty"`
	// RebootFrom is the ID of a boot that an operator wants ended.
	RebootFrom string `json:"rebootFrom,omitempty"`
	// Fronts is set while the machine may run a balancer, which counts when it does not answer.
	Fronts     bool       `json:"fronts,omitempty"`
	Withdrawal Withdrawal `json:"withdrawal,omitempty"`
}

// Withdrawal says how far a machine has left the balancers, before it goes or reboots.
type Withdrawal string

// The states of a withdrawal. The empty one means none.
const (
	Withdrawing Withdrawal = "begun"
	// Withdrawn has also had the time to finish its connections.
	Withdrawn Withdrawal = "done"
)

// Stage is what Atoll has begun to do with a machine and not finished.
type Stage string

// The stages.
const (
	InService Stage = ""
	// Joining has never served.
	Joining Stage = "joining"
	// Maintenance is being changed in place, and uses up its pool's allowance until it serves again.
	Maintenance Stage = "maintenance"
	Leaving     Stage = "leaving"
)

// Fate is an operator's verdict on a machine.
type Fate string

// The fates.
const (
	ToReplace Fate = "replace"
	// ToForget goes with no drain, and is not waited for.
	ToForget Fate = "forget"
)

// EntryFromTags rebuilds as much of an entry as a server carries.
func EntryFromTags(server Server) Entry {
	tags := server.Tags
	return Entry{Pool: tags.Pool, Role: tags.Role, Site: tags.Owner.Site, Zone: server.Zone, Shape: tags.Shape, Slot: tags.Slot, Stage: Joining}
}

// Enrolment is what Atoll learns when it first reaches a machine.
type Enrolment struct {
	ServerID       string     `json:"serverID,omitempty"`
	MeshKey        string     `json:"meshKey,omitempty"`
	Address        netip.Addr `json:"address,omitzero"`
	PrivateAddress netip.Addr `json:"privateAddress,omitzero"`
}

// Enrolled reports whether the machine has its own host key; from then on the
// throwaway key of its user data is refused.
func (e Enrolment) Enrolled() bool { return e.ServerID != "" }

// EtcdPeer is a member of etcd's initial cluster.
type EtcdPeer struct {
	Name string `json:"name"`
	Slot int    `json:"slot"`
}

// Image is an archive that "atoll image load" put on every node.
type Image struct {
	SHA256     string   `json:"sha256"`
	References []string `json:"references"`
}

// Clone copies the record. Entries and slices are never edited in place.
func (r *Record) Clone() *Record {
	c := *r
	c.Machines, c.Serials = maps.Clone(r.Machines), maps.Clone(r.Serials)
	return &c
}

// Newer reports whether r supersedes other, which may be nil.
func (r *Record) Newer(other *Record) bool {
	if other == nil || r.Revision != other.Revision {
		return other == nil || r.Revision > other.Revision
	}
	return r.Written.After(other.Written)
}

// ParseRecord reads a stored record.
func ParseRecord(data []byte) (*Record, error) {
	var head struct{ Format int }
	if json.Unmarshal(data, &head) == nil && head.Format > RecordFormat {
		return nil, fmt.Errorf("it has format %d and this Atoll reads format %d; use a newer Atoll", head.Format, RecordFormat)
	}
	var r Record
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	if r.Format < 1 || r.ClusterID == "" || r.Machines == nil || r.Serials == nil {
		return nil, errors.New("it is damaged: fields are missing")
	}
	return &r, nil
}
