package plan

import (
	"slices"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// census indexes the machines, so that rules look only at those that concern them.
type census struct {
	machines map[string]*machine
	// unsettled holds the machines that need a step or a wait now. One that only awaits its turn is not among them.
	unsettled     map[string]*machine
	controlPlanes map[string]*machine
	// balancing holds the machines that have a part in a balancer, or may have.
	balancing     map[string]*machine
	groups        map[groupKey]*group
	versions      map[spec.Version]int
	atSite        map[string]int
	onSlot        map[int]int
	inMaintenance int
	// lowestFree is a lower bound on the first free slot.
	lowestFree int
}

// groupKey includes the role, since a pool whose role has changed has machines of both.
type groupKey struct {
	pool string
	role spec.Role
}

// group is the listed machines of one pool.
type group struct {
	size int
	// fresh and old hold, by zone, the machines that are neither leaving nor dead.
	fresh, old       map[string]lineup
	nFresh, nOld     int
	joining, serving int
	maintenance      int
	// going counts the leaving machines that still take up room, and failed those that their cloud could not run.
	going, failed int
	// queue holds the fresh machines that await a change in place, and byVersion all that are in service.
	queue     lineup
	byVersion map[spec.Version]lineup
}

// lineup is a set of machines, oldest first.
type lineup []*machine

func (l lineup) with(m *machine, by int) lineup {
	i, _ := slices.BinarySearchFunc(l, m, byAge)
	if by > 0 {
		return slices.Insert(l, i, m)
	}
	return slices.Delete(l, i, i+1)
}

func newCensus() census {
	return census{
		machines:      map[string]*machine{},
		unsettled:     map[string]*machine{},
		controlPlanes: map[string]*machine{},
		balancing:     map[string]*machine{},
		groups:        map[groupKey]*group{},
		versions:      map[spec.Version]int{},
		atSite:        map[string]int{},
		onSlot:        map[int]int{},
	}
}

func (c *census) group(key groupKey) *group {
	if c.groups[key] == nil {
		c.groups[key] = &group{fresh: map[string]lineup{}, old: map[string]lineup{}, byVersion: map[spec.Version]lineup{}}
	}
	return c.groups[key]
}

// replace swaps a machine's view for a new one, which may be nil.
func (p *Planner) replace(name string, m *machine) {
	if old := p.machines[name]; old != nil {
		p.count(old, -1)
		if old.listed && (m == nil || !m.listed) {
			p.lowestFree = min(p.lowestFree, old.Entry.Slot)
		}
	}
	if m != nil {
		p.count(m, 1)
	}
	index(p.machines, name, m, m != nil)
	index(p.controlPlanes, name, m, m != nil && m.controlPlane())
	index(p.balancing, name, m, m != nil && (m.Entry.Fronts || m.traffic().Digest != ""))
	index(p.unsettled, name, m, m != nil && !p.settled(m))
}

func (p *Planner) settled(m *machine) bool {
	if !m.at(world.InService) || len(m.strays) > 0 || m.agent.Value.RosterRevision == 0 || m.gone() != "" {
		return false
	}
	return m.phase == Ready || (m.phase == Outdated && m.wantsTurn() && !m.drifted() && !m.expired && p.phaseInService(m) == Ready)
}

func index(set map[string]*machine, name string, m *machine, member bool) {
	if member {
		set[name] = m
	} else {
		delete(set, name)
	}
}

func (c *census) count(m *machine, by int) {
	c.atSite[m.Entry.Site] += by
	if !m.listed {
		return
	}
	c.onSlot[m.Entry.Slot] += by
	g := c.group(m.group())
	g.size += by
	if m.phase == Broken {
		g.failed += by
	}
	if m.gone() != "" || m.lapsed() {
		return
	}
	if m.Version != (spec.Version{}) {
		if c.versions[m.Version] += by; c.versions[m.Version] == 0 {
			delete(c.versions, m.Version)
		}
	}
	if m.at(world.Leaving) {
		g.going += by
		return
	}
	g.count(m, by)
	if m.at(world.Maintenance) {
		c.inMaintenance += by
	}
}

func (g *group) count(m *machine, by int) {
	switch zone := m.Entry.Zone; {
	case m.old != "":
		g.old[zone], g.nOld = g.old[zone].with(m, by), g.nOld+by
	default:
		g.fresh[zone], g.nFresh = g.fresh[zone].with(m, by), g.nFresh+by
	}
	switch {
	case m.at(world.Joining):
		g.joining += by
	case m.at(world.Maintenance):
		g.maintenance += by
	case m.available():
		g.serving += by
	}
	if m.old != "" || !m.at(world.InService) {
		return
	}
	if m.Version != (spec.Version{}) {
		g.byVersion[m.Version] = g.byVersion[m.Version].with(m, by)
	}
	if m.wantsTurn() && (m.Version != (spec.Version{}) || !m.IsNode()) {
		g.queue = g.queue.with(m, by)
	}
}

// freeSlot returns the first free slot at or after from.
func (c *census) freeSlot(from int) int {
	for c.onSlot[c.lowestFree] > 0 {
		c.lowestFree++
	}
	slot := max(from, c.lowestFree)
	for c.onSlot[slot] > 0 {
		slot++
	}
	return slot
}
