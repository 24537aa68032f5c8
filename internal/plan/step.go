package plan

import (
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/world"
)

// Step is one piece of work, as data. Only the engine does its I/O.
type Step interface {
	Header() Header
	// Predict returns the facts that running the step would give.
	Predict(*world.World) []world.Fact
}

// Action is what a step does to its object.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Disruption is the most that a step does to what runs on a machine.
type Disruption string

// The disruptions, from least to most.
const (
	None    Disruption = "none"
	Restart Disruption = "restart"
	Drain   Disruption = "drain"
	Replace Disruption = "replace"
)

// Kind is the sort of object that a step or hold is about.
type Kind string

// The kinds.
const (
	KindIdentity Kind = "identity"
	KindRecord   Kind = "record"
	KindProvider Kind = "provider"
	KindNetwork  Kind = "network"
	// KindMachine is the server in its cloud.
	KindMachine Kind = "machine"
	// KindAgent is Atoll's access to a machine.
	KindAgent Kind = "agent"
	// KindSoftware is what the node document puts on a machine.
	KindSoftware Kind = "software"
	// KindNode is the Node object in Kubernetes.
	KindNode     Kind = "node"
	KindMesh     Kind = "mesh"
	KindEtcd     Kind = "etcd"
	KindAPI      Kind = "api"
	KindAddon    Kind = "addon"
	KindBackup   Kind = "backup"
	KindPool     Kind = "pool"
	KindAddress  Kind = "address"
	KindBalancer Kind = "balancer"
	// KindTraffic is one machine's part in the balancers.
	KindTraffic Kind = "traffic"
	KindDNS     Kind = "dns"
	// KindEndpoint is where kubeconfigs point.
	KindEndpoint Kind = "endpoint"
)

// Header is what all steps have in common. Its JSON is that of "plan -o json".
type Header struct {
	Action      Action     `json:"action"`
	Kind        Kind       `json:"kind"`
	Name        string     `json:"name"`
	Reason      string     `json:"reason"`
	Destructive bool       `json:"destructive"`
	Disruption  Disruption `json:"disruption"`
	Changes     []Change   `json:"changes"`

	// Variant tells apart steps with the same action on the same object.
	Variant string `json:"-"`
	// Remedy is added to the step's error, if it fails.
	Remedy string `json:"-"`
	// Prelude is the title of a destructive step that this one commits to. Either must have been approved.
	Prelude string `json:"-"`
	// Bookkeeping marks a note about a machine that a plan leaves out if it shows a step that led to it.
	Bookkeeping bool `json:"-"`
	// Interim marks a step that keeps something working until a later step deletes it. Timing decides
	// whether it is needed, so a plan shows only the deletion.
	Interim bool `json:"-"`
	// Locks are held while the step runs; there is at least one.
	Locks []world.Subject `json:"-"`
	// Intent is folded in, and the record stored, before the step runs.
	Intent []world.Fact `json:"-"`
	// Recheck is read afresh just before the step starts, which it does only if the planner still asks for it.
	Recheck []world.Subject `json:"-"`
	// Limit is the step's deadline.
	Limit time.Duration `json:"-"`
}

// Change is one setting that a step alters. An empty side means "not set".
type Change struct {
	Path string `json:"path"`
	From string `json:"from"`
	To   string `json:"to"`
}

// Machine names the machine that the step is about, if it is about one.
func (h Header) Machine() string {
	if slices.Contains(h.Locks, world.Subject{Kind: world.OfMachine, Name: h.Name}) {
		return h.Name
	}
	return ""
}

// Title names the step for people.
func (h Header) Title() string { return string(h.Action) + " " + string(h.Kind) + " " + h.Name }

// Key identifies the step within a run.
func (h Header) Key() string { return h.Title() + " " + h.Variant }

// header lets a step type embed its Header and still have the method of that name.
type header struct{ head Header }

func (h header) Header() Header { return h.head }

// describe fills in what most steps share.
func describe(h Header) header {
	if h.Disruption == "" {
		h.Disruption = None
	}
	if h.Changes == nil {
		h.Changes = []Change{}
	}
	if h.Limit == 0 {
		h.Limit = 2 * time.Minute
	}
	return header{h}
}

func lock(kind world.SubjectKind, name string) []world.Subject {
	return []world.Subject{{Kind: kind, Name: name}}
}

// Note is a step that is all intent: it only edits the record.
type Note struct{ header }

// Predict implements Step.
func (Note) Predict(*world.World) []world.Fact { return nil }

// Hold is work that cannot be done yet, or a part of the cluster that is not well.
type Hold struct {
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
	Reason string `json:"reason"`

	// Refusal marks a spec, identity or credential that Atoll will not act on at all.
	Refusal bool `json:"-"`
	// Patience is how long apply waits for the hold to clear; zero means that it needs a person.
	Patience time.Duration `json:"-"`
	// Watch is what to read again while waiting.
	Watch []world.Subject `json:"-"`
	// Expect is what will be true if the wait ends well, so that a plan can see past it.
	Expect []world.Fact `json:"-"`
	// Routine marks a wait that only follows from a predicted step; a plan leaves it out.
	Routine bool `json:"-"`
	// Backlog marks work that only waits for other holds, and so is news only if a run ends on it.
	Backlog bool `json:"-"`
}

func (h Hold) String() string { return string(h.Kind) + " " + h.Name + ": " + h.Reason }
