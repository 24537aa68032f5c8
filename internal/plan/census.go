package plan

// census indexes the machines, so that rules look only at those that concern them.
type census struct {
	machines map[string]*machine
	// unsettled holds the machines that need a step or a wait.
	unsettled     map[string]*machine
	controlPlanes map[string]*machine
	// members, inZone and atSite count machines; onSlot counts the entries on each slot.
	members map[string]int
	inZone  map[poolZone]int
	atSite  map[string]int
	onSlot  map[int]int
	// lowestFree is a lower bound on the first free slot.
	lowestFree int
}

type poolZone struct{ pool, zone string }

func newCensus() census {
	return census{
		machines:      map[string]*machine{},
		unsettled:     map[string]*machine{},
		controlPlanes: map[string]*machine{},
		members:       map[string]int{},
		inZone:        map[poolZone]int{},
		atSite:        map[string]int{},
		onSlot:        map[int]int{},
	}
}

// replace swaps a machine's view for a new one, which may be nil.
func (c *census) replace(name string, m *machine) {
	if old := c.machines[name]; old != nil {
		c.count(old, -1)
		if m == nil {
			c.lowestFree = min(c.lowestFree, old.Entry.Slot)
		}
	}
	if m != nil {
		c.count(m, 1)
	}
	index(c.machines, name, m, m != nil)
	index(c.controlPlanes, name, m, m != nil && m.controlPlane())
	index(c.unsettled, name, m, m != nil && (m.phase != Ready || len(m.strays) > 0 || m.agent.Value.RosterRevision == 0))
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
	if m.listed {
		c.members[m.Entry.Pool] += by
		c.inZone[poolZone{m.Entry.Pool, m.Entry.Zone}] += by
		c.onSlot[m.Entry.Slot] += by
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
