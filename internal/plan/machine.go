package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// machine is the planner's view of one machine.
type machine struct {
	render.Machine
	serial int
	phase  Phase
	listed bool
	// strays are further servers under the machine's name.
	strays []world.Server
	agent  world.Seen[world.Report]
	node   world.Seen[world.Node]
	// started and restarted say what this run has done to it.
	started, restarted bool
	// manifest is that of the document that the machine should have at its present version.
	manifest map[string]string
	// current is set if it has that document, and restarts if getting it restarts a unit.
	current, restarts bool
	// renew is set once a certificate is due, and expired once it is too late.
	renew, expired bool
	// old says why the machine must go, if it is not as its pool's are to be.
	old string
	// spared and struck are the controller's verdicts.
	spared, struck bool
}

func (m *machine) controlPlane() bool     { return m.Entry.Role == string(spec.ControlPlane) }
func (m *machine) hasServer() bool        { return m.Server.ID != "" }
func (m *machine) configured() bool       { return len(m.agent.Value.Manifest) > 0 }
func (m *machine) locks() []world.Subject { return lock(world.OfMachine, m.Name) }
func (m *machine) group() groupKey        { return groupKey{m.Entry.Pool, spec.Role(m.Entry.Role)} }
func (m *machine) at(s world.Stage) bool  { return m.Entry.Stage == s }

func (m *machine) answers() bool {
	return m.agent.Is == world.Present && m.Entry.Enrolled() && m.Server.State == world.ServerRunning
}

// running reports whether every unit is up, by the machine's own word.
func (m *machine) running() bool {
	report := m.agent.Value
	return m.answers() && m.configured() && !report.Busy && len(report.Down) == 0
}

// serving reports whether the machine does its job, be it up to date or not.
func (m *machine) serving() bool {
	node, report := m.node.Value, m.agent.Value
	if !m.IsNode() {
		return m.running()
	}
	return m.running() && m.node.Is == world.Present && node.Ready && node.Marks.PodCIDR != "" &&
		node.BootID == report.BootID && node.Version == report.Kubernetes
}

// available reports whether the machine serves and takes pods.
func (m *machine) available() bool {
	return m.serving() && !m.at(world.Maintenance) && m.node.Value.Cordon == world.Uncordoned
}

// settling reports whether the machine is still coming up from what this run did to it.
func (m *machine) settling() bool { return (m.started || m.restarted) && !m.serving() }

// moved reports whether the cloud has changed the addresses that the roster has.
func (m *machine) moved() bool {
	return m.Server.Address != m.Entry.Address || m.Server.PrivateAddress != m.Entry.PrivateAddress
}

func (m *machine) wantsReboot() bool {
	return m.Entry.RebootFrom != "" && m.Entry.RebootFrom == m.agent.Value.BootID
}

// wantsTurn reports whether the machine needs a change in place that disturbs it.
func (m *machine) wantsTurn() bool { return m.restarts || m.renew || m.wantsReboot() }

func (m *machine) drifted() bool { return len(m.agent.Value.Drift)+len(m.agent.Value.Lost) > 0 }

// gone says why a machine is past saving, by its cloud's or an operator's word.
func (m *machine) gone() string {
	switch {
	case m.Entry.Fate == world.ToForget:
		return "it has been given up"
	case m.phase == Lost:
		return "its server is gone"
	case m.phase == Broken:
		return "its cloud reports it as " + string(m.Server.State) + ": " + m.Server.Fault
	}
	return ""
}

// silent takes two witnesses, since one failed read proves nothing. A static host
// never is: no other can take its place, and only an operator can give it up.
func (m *machine) silent() bool {
	return m.phase == Unreachable && !m.Server.SSH.IsValid() && m.agent.Is == world.Unknown && m.node.Value.Silent && !m.started
}

// derive returns nil for a name with no entry, no server and no Node of Atoll's.
func (p *Planner) derive(w *world.World, name string) *machine {
	seen := w.Machines[name]
	m := &machine{agent: seen.Agent, node: seen.Node, started: seen.Started, restarted: seen.Restarted}
	m.Name, m.Host = name, seen.Agent.Value.Host
	_, m.serial = world.SplitName(name)
	m.Entry, m.listed = w.Entry(name)
	m.Server, _ = w.Server(name)
	switch {
	case !m.listed && m.hasServer():
		m.Entry = world.EntryFromTags(m.Server)
	case !m.listed && m.node.Is == world.Present && m.node.Value.Own:
		m.phase = Departed
		return m
	case !m.listed:
		return nil
	}
	if m.Server.SSH.IsValid() {
		// A host has no zone but the one that its pool gives it.
		m.Server.Zone = m.Entry.Zone
		if m.Server.State == world.ServerUnreachable && slices.Contains(p.goal.Abandon, name) {
			m.Entry.Fate = world.ToForget
		}
	}
	for _, server := range seen.Servers {
		if server.ID != m.Server.ID {
			m.strays = append(m.strays, server)
		}
	}
	// A version that cannot be read stays zero, which counts as none.
	if m.Version.UnmarshalText([]byte(m.agent.Value.Kubernetes)) != nil {
		_ = m.Version.UnmarshalText([]byte(m.node.Value.Version))
	}
	p.goal.Standing.judge(m)
	m.old = p.whyOld(w, m)
	if m.answers() && m.configured() && !p.goal.Destroy {
		p.compare(m)
	}
	m.phase = p.phaseOf(m, w.Record.Is != world.Unknown)
	return m
}

// compare holds a machine's report against the document that it should have.
func (p *Planner) compare(m *machine) {
	m.manifest = p.manifestOf(m.Machine)
	report := m.agent.Value
	if m.current = maps.Equal(report.Manifest, m.manifest); !m.current {
		m.restarts = len(restartedUnits(diffMaps("", report.Manifest, m.manifest))) > 0
	}
	for _, cert := range report.Certificates {
		m.renew = m.renew || p.goal.Due(cert, p.began)
		m.expired = m.expired || !cert.NotAfter.After(p.began)
	}
}

func restartedUnits(changes []Change) []string {
	var units []string
	for _, change := range changes {
		if unit, ok := nodedoc.UnitOf(change.Path); ok {
			units = append(units, unit)
		}
	}
	return units
}

func (p *Planner) whyOld(w *world.World, m *machine) string {
	pool, exists := p.goal.Spec.Pools[m.Entry.Pool]
	_, hosted := pool.Hosts[m.Name]
	switch claim := p.claims[m.Name]; {
	case !exists:
		return "pool " + m.Entry.Pool + " is gone from the spec"
	case m.Entry.Shape != shape(pool):
		return "the size, image, disk, role or provider of pool " + m.Entry.Pool + " has changed"
	case p.static(pool.Provider) && !hosted:
		return "the host is gone from pool " + m.Entry.Pool
	case hosted && m.hasServer() && m.Server.SSH != claim.SSH && usable(w, m.Name, claim):
		return "its name has gone to the host at " + claim.SSH.String()
	case !slices.Contains(pool.Zones, m.Entry.Zone):
		return "pool " + m.Entry.Pool + " has left zone " + m.Entry.Zone
	case m.Entry.Fate == world.ToReplace:
		return "its replacement was asked for"
	case slices.Contains(p.goal.spare, m.Name) && pool.Max > 0:
		return "its pods fit on other machines"
	case p.goal.Standing != nil && !m.spared && !hosted:
		return "it has stayed unwell after a reboot"
	}
	return ""
}

func (p *Planner) marks(m *machine) world.Marks {
	return render.Marks(p.goal.Spec.Network, p.goal.Spec.Pools[m.Entry.Pool], m.Machine)
}

// byAge puts the machine that was created first, first.
func byAge(a, b *machine) int {
	return cmp.Or(cmp.Compare(a.serial, b.serial), cmp.Compare(a.Name, b.Name))
}

func sorted(machines map[string]*machine) []*machine {
	return slices.SortedFunc(maps.Values(machines), byAge)
}

// first returns nil if no machine matches.
func first(machines []*machine, match func(*machine) bool) *machine {
	if i := slices.IndexFunc(machines, match); i >= 0 {
		return machines[i]
	}
	return nil
}
