package world

// Subject is something that steps lock and reads describe.
type Subject struct {
	Kind SubjectKind
	Name string
}

// SubjectKind is the sort of thing that a Subject names.
type SubjectKind string

// The kinds of subject. The identity, the record, the mesh, the API and etcd have no names.
const (
	OfIdentity SubjectKind = "identity"
	OfRecord   SubjectKind = "record"
	OfSite     SubjectKind = "site"
	OfMachine  SubjectKind = "machine"
	OfMesh     SubjectKind = "mesh"
	OfAPI      SubjectKind = "api"
	OfAddon    SubjectKind = "addon"
	OfEtcd     SubjectKind = "etcd"
	OfAddress  SubjectKind = "address"
	OfBalancer SubjectKind = "balancer"
	// OfTraffic is a machine's part in the balancers.
	OfTraffic SubjectKind = "traffic"
	OfZone    SubjectKind = "zone"
	OfName    SubjectKind = "name"
	// OfTTL is the wait for resolvers to forget a name's former addresses.
	OfTTL      SubjectKind = "ttl"
	OfEndpoint SubjectKind = "endpoint"
)

// Tick orders reads and writes.
type Tick int

// activity tracks running steps, so that a read that raced with one is dropped.
type activity struct {
	clock   Tick
	busy    map[Subject]bool
	written map[Subject]Tick
	// reading is the start of the read being folded, or 0 for a step's outcome.
	reading Tick
}

// Now marks the start of a read.
func (w *World) Now() Tick {
	w.clock++
	return w.clock
}

// FoldRead applies a read that started at a tick, apart from what a step has
// written since or is writing now.
func (w *World) FoldRead(started Tick, facts ...Fact) {
	w.reading = started
	w.Fold(facts...)
	w.reading = 0
}

func (w *World) fresh(kind SubjectKind, name string) bool {
	subject := Subject{kind, name}
	return w.reading == 0 || (!w.busy[subject] && w.written[subject] < w.reading)
}

// Busy reports whether a running step has locked the subject.
func (w *World) Busy(subject Subject) bool { return w.busy[subject] }

// Idle reports whether no step is running.
func (w *World) Idle() bool { return len(w.busy) == 0 }

// StepStarted locks a step's subjects.
type StepStarted struct{ Locks []Subject }

func (f StepStarted) fold(w *World) {
	for _, subject := range f.Locks {
		w.busy[subject] = true
		if subject.Kind == OfMachine {
			w.change(subject.Name)
		}
	}
}

// StepEnded frees a step's subjects, and keeps its error if it failed.
type StepEnded struct {
	Key   string
	Locks []Subject
	Err   error
}

func (f StepEnded) fold(w *World) {
	for _, subject := range f.Locks {
		delete(w.busy, subject)
		w.written[subject] = w.Now()
		if subject.Kind == OfMachine {
			w.change(subject.Name)
		}
	}
	if f.Err != nil {
		w.Failed[f.Key] = f.Err
	}
}
