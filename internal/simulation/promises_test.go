package simulation

import (
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// reactionTime is the gap between Atoll's last look and its act, in which no guard can help.
const reactionTime = 8 * time.Second

// excused reports whether the rules for a running cluster do not hold now.
func (p *process) excused() bool { return p.goal.Destroy || p.rebuilding || !p.born() }

// keepingQuorum fails if an effect costs etcd its quorum. With fewer than three voters a restart always does, for a moment.
func (p *process) keepingQuorum(call string, effect func() error) error {
	db := p.live()
	err := effect()
	if db == nil || p.excused() || p.hasQuorum(db) || time.Since(p.lastBlow) < reactionTime {
		return err
	}
	voters, staying := 0, 0
	for _, m := range db.members {
		if !m.Learner {
			voters++
		}
	}
	for _, s := range p.servers {
		if s.data != nil && s.data.db == db && !s.cutOff && s.State != world.ServerStopped && s.has("etcd") &&
			slices.ContainsFunc(db.members, func(m world.EtcdMember) bool { return m.ID == s.data.id && !m.Learner }) {
			staying++
		}
	}
	if voters >= 3 || staying < voters {
		p.violate("%s cost etcd its quorum", call)
	}
	return err
}

// poolOf follows a rename, which a server's tags do not.
func (r *reality) poolOf(s *server) (string, spec.Pool, bool) {
	for name, pool := range r.spec.Pools {
		if name == s.Tags.Pool || pool.RenamedFrom == s.Tags.Pool {
			return name, pool, true
		}
	}
	return "", spec.Pool{}, false
}

// wanted reports whether a server is as its pool's are to be.
func (r *reality) wanted(s *server) bool {
	_, pool, exists := r.poolOf(s)
	if _, listed := pool.Hosts[s.name()]; s.SSH.IsValid() {
		return listed && !r.condemned[s.name()]
	}
	return exists && !r.condemned[s.name()] && pool.Size == s.Size && pool.Image == s.image && pool.Provider == s.Tags.Owner.Site && slices.Contains(pool.Zones, s.Zone)
}

func (r *reality) poolMates(s *server, match func(*server) bool) (count int) {
	name, _, _ := r.poolOf(s)
	for _, other := range r.own() {
		if pool, _, _ := r.poolOf(other); pool == name && other != s && match(other) {
			count++
		}
	}
	return count
}

func (p *process) checkDeletion(s *server) {
	if s.foreign {
		p.violate("another's server %s was deleted", s.ID)
	}
	if p.excused() || !s.hasAgent || s.doc == nil {
		return
	}
	db := p.live()
	if db != nil && s.data != nil && slices.ContainsFunc(db.members, func(m world.EtcdMember) bool { return m.ID == s.data.id }) {
		p.violate("%s was deleted while it was an etcd member", s.name())
	}
	if !s.alive() || db == nil {
		return
	}
	n, hasNode := db.nodes[s.name()]
	if hasNode && n.Cordon != world.Drained && n.Marks.PodCIDR != "" && time.Since(n.heard) < nodeGrace && !p.asked["forget "+s.name()] && len(p.own()) > 1 {
		p.violate("%s was deleted with its pods on it", s.name())
	}
}

// checkWanted judges a deletion when it is asked for, since it may land after the world has moved on.
func (p *process) checkWanted(s *server) {
	db := p.live()
	if s != nil {
		p.checkNoBackend(s)
	}
	if s == nil || db == nil || p.excused() || !s.alive() || s.doc == nil {
		return
	}
	n, hasNode := db.nodes[s.name()]
	_, pool, _ := p.poolOf(s)
	if hasNode && time.Since(n.heard) < nodeGrace && p.wanted(s) && p.poolMates(s, p.wanted) < pool.Count && !p.begunEarlier(s) && !p.struck {
		p.violate("%s was deleted although it is well and wanted", s.name())
	}
}

// checkCapacity is the rule "add before remove", at the start of a drain.
func (p *process) checkCapacity(h plan.Header) {
	p.advance()
	db := p.live()
	i := slices.IndexFunc(p.servers, func(s *server) bool { return s.name() == h.Name && !s.foreign && s.doc != nil })
	if db == nil || i < 0 || p.struck || p.excused() {
		return
	}
	serving := func(s *server) bool {
		n, exists := db.nodes[s.name()]
		return exists && s.runs("kubelet") && n.Cordon == world.Uncordoned && n.Marks.PodCIDR != ""
	}
	s := p.servers[i]
	_, pool, exists := p.poolOf(s)
	allowed := pool.Rollout.Unavailable
	if !h.Destructive || s.SSH.IsValid() {
		allowed = max(allowed, 1)
	}
	// A failed report makes a machine look unhealthy, and those go first.
	if left := p.poolMates(s, serving); exists && !s.controlPlane() && serving(s) && p.FailedReads == 0 && !p.begunEarlier(s) && left < pool.Count-allowed {
		p.violate("%s is drained, which leaves %d of its pool's %d", s.name(), left, pool.Count)
	}
}

// begunEarlier reports whether the record already had the machine leaving or in maintenance when this run began.
func (p *process) begunEarlier(s *server) bool { return p.stages[s.name()] != world.InService }

func (p *process) checkCreation(s *server) {
	_, pool, exists := p.poolOf(s)
	names := map[string]bool{s.name(): true}
	p.poolMates(s, func(other *server) bool {
		if other.alive() && p.wanted(other) && p.stages[other.name()] != world.Leaving {
			names[other.name()] = true
		}
		return false
	})
	// A request that lands late may be for an older spec.
	if exists && !p.dead && !p.Late && !p.rebuilding && len(names) > pool.Count+1 {
		p.violate("%s makes %d machines as specified in a pool of %d", s.name(), len(names), pool.Count)
	}
}

func (p *process) checkDocument(s *server, next *document) {
	if !p.born() || !s.isNode() {
		return
	}
	if s.doc != nil && (next.version.Minor < s.doc.version.Minor || next.version.Minor > s.doc.version.Minor+1) {
		p.violate("%s goes from %s to %s", s.name(), s.doc.version, next.version)
	}
	upgraded := false
	for _, cp := range p.own() {
		if cp == s || !cp.has("kube-apiserver") || !cp.alive() {
			continue
		}
		upgraded = upgraded || cp.doc.version == next.version
		moves := s.doc == nil || s.doc.version != next.version
		if ahead := next.version.Minor - cp.doc.version.Minor; moves && (ahead > 1 || (ahead > 0 && !s.controlPlane())) {
			p.violate("%s gets %s beside an API server of %s", s.name(), next.version, cp.doc.version)
		}
		if next.badFlag && cp.doc.badFlag && p.servesAPI(s) && cp.member() != nil && !cp.member().Learner && !p.rebuilding {
			p.violate("the bad flag spread from %s to %s", cp.name(), s.name())
		}
	}
	if s.controlPlane() && s.doc != nil && s.doc.version != next.version && !upgraded && len(p.backups) == 0 {
		p.violate("%s is upgraded with no backup", s.name())
	}
}
