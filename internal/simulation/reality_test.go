package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// nodeGrace is how long Kubernetes takes to notice a silent kubelet.
const nodeGrace = 40 * time.Second

// reality is everything outside Atoll. Its lock is held during every effect.
type reality struct {
	sync.Mutex
	seed       uint64
	spec       *spec.Cluster
	violations []string
	// trace is formatted only for a failure.
	trace []func() string

	identity    *world.Identity
	localRecord []byte
	servers     []*server
	networks    []world.Network
	databases   []*database
	backups     []snapshot
	serial      int
	entrances

	// advanced is when the machines last did what they do by themselves.
	advanced time.Time
	crashes  int
	// acknowledged counts the writes that the API has confirmed to a client.
	acknowledged int
	// writes counts everything that Atoll has changed.
	writes int
	// fullApply is set once machines may be contacted.
	fullApply bool
	// rebuilding is set from a restore or recovery until the next apply that succeeds.
	rebuilding bool
	// asked holds the machines that an operator has asked to lose, and condemned
	// those of them that the last command knew of: a request can die with its process.
	asked, condemned map[string]bool
	// lastBlow is when the history last killed something, which Atoll cannot know at once.
	lastBlow time.Time
	// wounded is set from a blow until the next apply that succeeds. A machine that was
	// down comes back with the part in the balancers that it had, which no guard can prevent.
	wounded bool
	// budgetBlocks and outOfStock are troubles that last until the history ends them.
	budgetBlocks, outOfStock bool
}

// server is a machine, with its disk.
type server struct {
	world.Server
	nonce, image string
	foreign      bool
	cutOff       bool
	readyAt      time.Time
	boots        int
	hasAgent     bool
	doc          *document
	roster       nodedoc.Roster
	record       *world.Record
	vote         *vote
	// data is in etcd's directory, and asides is what has been set aside there.
	data   *membership
	asides map[string]*membership
	// registers is set from the kubelet's start until it has a Node.
	registers bool
	// key tells the mesh keys of one host's lives apart.
	key           int
	traffic       world.Traffic
	trafficDigest string
	sharesSince   time.Time
}

// document is what a node document makes of a machine.
type document struct {
	manifest map[string]string
	version  spec.Version
	badFlag  bool
	expires  time.Time
	// peers is etcd's initial cluster, and joins its initial state.
	peers []string
	joins bool
	// up is when each unit is up after its last start.
	up map[string]time.Time
}

type membership struct {
	db *database
	id uint64
}

// database is one etcd cluster with the Kubernetes objects in it.
type database struct {
	founding string
	members  []world.EtcdMember
	contents
}

type contents struct {
	writes int
	nodes  map[string]node
	addons map[string]string
}

type node struct {
	world.Node
	heard time.Time
}

type snapshot struct {
	contents
	record     *world.Record
	kubernetes string
}

func (r *reality) violate(format string, args ...any) {
	r.violations = append(r.violations, fmt.Sprintf(format, args...))
	r.log("VIOLATION: "+format, args...)
}

func (r *reality) log(format string, args ...any) {
	now := time.Now()
	r.trace = append(r.trace, func() string { return now.Format("15:04:05.000 ") + fmt.Sprintf(format, args...) })
}

func (r *reality) next() int {
	r.serial++
	return r.serial
}

func (r *reality) born() bool { return r.identity != nil && r.identity.Born }

func (r *reality) find(id string) *server {
	if i := slices.IndexFunc(r.servers, func(s *server) bool { return s.ID == id }); i >= 0 {
		return r.servers[i]
	}
	return nil
}

func (r *reality) own() []*server {
	return slices.DeleteFunc(slices.Clone(r.servers), func(s *server) bool { return s.foreign })
}

func (s *server) name() string         { return s.Tags.Machine }
func (s *server) controlPlane() bool   { return s.Tags.Role == string(spec.ControlPlane) }
func (s *server) isNode() bool         { return s.Tags.Role != "balancer" }
func (s *server) meshKey() string      { return fmt.Sprint(s.ID, s.key) }
func (s *server) alive() bool          { return s.State == world.ServerRunning && !s.cutOff }
func (s *server) bootID() string       { return s.ID + " boot " + strconv.Itoa(s.boots) }
func (s *server) has(unit string) bool { return s.doc != nil && !s.doc.up[unit].IsZero() }

func (s *server) runs(unit string) bool {
	return s.alive() && s.has(unit) && !time.Now().Before(s.doc.up[unit])
}

func (s *server) trusted() bool { return s.doc != nil && time.Now().Before(s.doc.expires) }

func (s *server) recordRevision() int64 {
	if s.record == nil {
		return 0
	}
	return s.record.Revision
}

func (s *server) boot() {
	s.boots++
	s.State, s.readyAt, s.registers = world.ServerStarting, time.Now().Add(2*time.Second), true
	s.loseVote()
	if s.doc != nil {
		for unit := range s.doc.up {
			s.doc.up[unit] = s.readyAt.Add(time.Second)
		}
	}
}

func (s *server) loseVote() {
	if s.vote != nil {
		s.vote.lost, s.vote = true, nil
	}
}

func (r *reality) peerURL(s *server) string {
	return fmt.Sprintf("https://%s:2380", r.spec.Network.MeshAddress(s.Tags.Slot))
}

// member returns the place in etcd of a machine whose member is running.
func (s *server) member() *world.EtcdMember {
	if s.data == nil || !s.runs("etcd") || !s.trusted() {
		return nil
	}
	members := s.data.db.members
	if i := slices.IndexFunc(members, func(m world.EtcdMember) bool { return m.ID == s.data.id }); i >= 0 {
		return &members[i]
	}
	return nil
}

func (r *reality) hasQuorum(db *database) bool {
	voters, running := 0, 0
	for _, m := range db.members {
		if !m.Learner {
			voters++
		}
	}
	for _, s := range r.servers {
		if m := s.member(); m != nil && s.data.db == db && !m.Learner {
			running++
		}
	}
	return running > voters/2
}

func (r *reality) servesAPI(s *server) bool {
	m := s.member()
	return m != nil && !m.Learner && s.runs("kube-apiserver") && !s.doc.badFlag && r.hasQuorum(s.data.db)
}

// live returns the database that has a quorum, if one has.
func (r *reality) live() *database {
	var found *database
	for _, db := range r.databases {
		if r.hasQuorum(db) {
			if found != nil {
				r.violate("two etcd clusters have a quorum")
			}
			found = db
		}
	}
	return found
}

func knows(a, b *server) bool {
	return a == b || slices.ContainsFunc(a.roster.Peers, func(p nodedoc.Peer) bool { return p.Key == b.meshKey() })
}

func meshed(a, b *server) bool {
	return a.runs("atoll-mesh") && b.runs("atoll-mesh") && knows(a, b) && knows(b, a)
}

// advance lets the machines do what they do by themselves.
func (r *reality) advance() {
	if time.Since(r.advanced) < 250*time.Millisecond {
		return
	}
	r.advanced = time.Now()
	for _, s := range r.servers {
		if s.State == world.ServerStarting && !time.Now().Before(s.readyAt) {
			s.State = world.ServerRunning
		}
		if s.runs("etcd") && s.data == nil {
			r.startMember(s)
		}
	}
	for _, cp := range r.servers {
		if !cp.controlPlane() || !cp.alive() {
			continue
		}
		serves := r.servesAPI(cp)
		for _, s := range r.servers {
			if !meshed(s, cp) {
				continue
			}
			if cp.roster.Revision > s.roster.Revision {
				s.roster = cp.roster
			}
			if serves && s.runs("kubelet") && s.trusted() {
				heartbeat(s, cp.data.db)
			}
		}
		if db := cp.data; serves && r.born() {
			if db.db.writes < r.acknowledged {
				r.violate("%s serves %d writes, but %d were acknowledged", cp.name(), db.db.writes, r.acknowledged)
			}
			db.db.writes++
			r.acknowledged = db.db.writes
		}
	}
}

func heartbeat(s *server, db *database) {
	n, exists := db.nodes[s.name()]
	if !exists && !s.registers {
		return
	}
	if !exists {
		n.Own, n.Marks.Taints = true, []world.Taint{{Key: world.JoiningTaint, Effect: "NoSchedule"}}
	}
	n.heard, n.BootID, n.Version, s.registers = time.Now(), s.bootID(), s.doc.version.String(), false
	db.nodes[s.name()] = n
}

// startMember is etcd starting on an empty directory.
func (r *reality) startMember(s *server) {
	founding := fmt.Sprint(s.doc.peers)
	i := slices.IndexFunc(r.databases, func(db *database) bool {
		if s.doc.joins {
			return r.hasQuorum(db) && len(db.members) == len(s.doc.peers)
		}
		return db.founding == founding
	})
	if i < 0 && !s.doc.joins {
		if r.born() {
			r.violate("%s founded a second, empty etcd", s.name())
		}
		db := &database{founding: founding, contents: contents{nodes: map[string]node{}, addons: map[string]string{}}}
		for _, peer := range s.doc.peers {
			name, url, _ := strings.Cut(peer, "=")
			db.members = append(db.members, world.EtcdMember{ID: uint64(r.next()), Name: name, PeerURL: url})
		}
		i, r.databases = len(r.databases), append(r.databases, db)
	}
	if i < 0 {
		return
	}
	db := r.databases[i]
	for j := range db.members {
		if m := &db.members[j]; m.PeerURL == r.peerURL(s) {
			m.Name, s.data = s.name(), &membership{db, m.ID}
		}
	}
}
