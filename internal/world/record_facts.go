package world

import "encoding/json"

// Unsaved reports whether the record has edits that must be stored before the next step.
func (w *World) Unsaved() bool { return w.unsaved }

func (w *World) editRecord() *Record {
	w.unsaved = true
	return w.Record.Value
}

// RecordSeen is a read of the record.
type RecordSeen struct{ Record Seen[*Record] }

func (f RecordSeen) fold(w *World) {
	// Once the record is known, this writer's copy leads and the stored ones follow.
	if w.reading != 0 && w.Record.Is == Present {
		return
	}
	w.Record = f.Record
	if f.Record.Value != nil {
		for name := range f.Record.Value.Machines {
			w.change(name)
		}
	}
	w.changeAll()
}

// RecordSaved says that the record's edits are stored.
type RecordSaved struct{ Record *Record }

func (f RecordSaved) fold(w *World) {
	w.Record.Value = f.Record
	w.unsaved = false
}

// SpecRecorded makes a spec the applied one, in a new record if there is none.
type SpecRecorded struct {
	Spec   json.RawMessage
	Source string
}

func (f SpecRecorded) fold(w *World) {
	if w.Record.Is != Present {
		w.Record = Have(&Record{
			Format:    RecordFormat,
			ClusterID: w.Identity.Value.ClusterID,
			KeyEpoch:  w.Identity.Value.KeyEpoch,
			Machines:  map[string]Entry{},
			Serials:   map[string]int{},
		})
	}
	r := w.editRecord()
	r.Spec, r.Source = f.Spec, f.Source
	r.Generation++
	w.changeAll()
}

// ImagesRecorded replaces the list of loaded images.
type ImagesRecorded struct{ Images []Image }

func (f ImagesRecorded) fold(w *World) {
	w.editRecord().Images = f.Images
	w.changeAll()
}

// Enlisted gives a machine its entry, and with it its slot.
type Enlisted struct {
	Name  string
	Entry Entry
}

func (f Enlisted) fold(w *World) {
	r := w.editRecord()
	r.Machines[f.Name] = f.Entry
	_, serial := SplitName(f.Name)
	r.Serials[f.Entry.Pool] = max(r.Serials[f.Entry.Pool], serial)
	w.change(f.Name)
}

// Enrolled puts a machine on the roster, or corrects it there.
type Enrolled struct {
	Name      string
	Enrolment Enrolment
}

func (f Enrolled) fold(w *World) {
	w.editEntry(f.Name, func(e *Entry) { e.Enrolment = f.Enrolment })
	w.Record.Value.MeshRevision++
}

// EtcdFounded fixes the members that a new etcd starts with.
type EtcdFounded struct{ Peers []EtcdPeer }

func (f EtcdFounded) fold(w *World) {
	for _, peer := range f.Peers {
		w.editEntry(peer.Name, func(e *Entry) { e.EtcdPeers, e.Voter = f.Peers, true })
	}
}

// EtcdJoinedBy fixes the members that a learner finds when it starts.
type EtcdJoinedBy struct {
	Name  string
	Peers []EtcdPeer
}

func (f EtcdJoinedBy) fold(w *World) {
	w.editEntry(f.Name, func(e *Entry) { e.EtcdPeers, e.EtcdJoined = f.Peers, true })
}

// VoterSet gives a machine its vote, or takes it away.
type VoterSet struct {
	Name  string
	Voter bool
}

func (f VoterSet) fold(w *World) { w.editEntry(f.Name, func(e *Entry) { e.Voter = f.Voter }) }

// Staged moves a machine to a stage.
type Staged struct {
	Name  string
	Stage Stage
}

func (f Staged) fold(w *World) {
	w.editEntry(f.Name, func(e *Entry) {
		switch {
		case f.Stage == InService:
			e.Withdrawal = ""
		case f.Stage == Leaving && e.Stage == Joining:
			// One that has never served must not start to on its way out.
			e.Withdrawal = Withdrawn
		}
		e.Stage = f.Stage
	})
}

// Withdrew moves a machine's withdrawal from the balancers on.
type Withdrew struct {
	Name string
	To   Withdrawal
}

func (f Withdrew) fold(w *World) { w.editEntry(f.Name, func(e *Entry) { e.Withdrawal = f.To }) }

// FrontsNoted says whether a machine may run a balancer.
type FrontsNoted struct {
	Name   string
	Fronts bool
}

func (f FrontsNoted) fold(w *World) {
	if entry, _ := w.Entry(f.Name); entry.Fronts != f.Fronts {
		w.editEntry(f.Name, func(e *Entry) { e.Fronts = f.Fronts })
	}
}

// EndpointMoved makes an endpoint the one that kubeconfigs get.
type EndpointMoved struct{ Endpoint Endpoint }

func (f EndpointMoved) fold(w *World) {
	w.editRecord().Endpoint = f.Endpoint
	w.changeAll()
}

// Condemned gives a machine its fate.
type Condemned struct {
	Name string
	Fate Fate
}

func (f Condemned) fold(w *World) { w.editEntry(f.Name, func(e *Entry) { e.Fate = f.Fate }) }

// RebootAsked asks for the end of one boot of a machine.
type RebootAsked struct{ Name, BootID string }

func (f RebootAsked) fold(w *World) { w.editEntry(f.Name, func(e *Entry) { e.RebootFrom = f.BootID }) }

// Delisted takes a machine's entry away, which frees its slot.
type Delisted struct{ Name string }

func (f Delisted) fold(w *World) {
	r := w.editRecord()
	if r.Machines[f.Name].Enrolled() {
		r.MeshRevision++
	}
	delete(r.Machines, f.Name)
	// A static host may come back under the same name.
	m := w.change(f.Name)
	*m = Machine{Servers: m.Servers, Node: m.Node}
}

// PoolRenamed moves every machine of one pool to another.
type PoolRenamed struct{ From, To string }

func (f PoolRenamed) fold(w *World) {
	for name, entry := range w.editRecord().Machines {
		if entry.Pool == f.From {
			w.editEntry(name, func(e *Entry) { e.Pool = f.To })
		}
	}
	w.changeAll()
}

// BackedUp notes the backup before an upgrade.
type BackedUp struct{ For string }

func (f BackedUp) fold(w *World) { w.editRecord().BackedUpFor = f.For }

// RecordReplaced makes a record the cluster's, whatever is known of the stored one.
type RecordReplaced struct{ Record *Record }

func (f RecordReplaced) fold(w *World) {
	RecordSeen{Record: Have(f.Record.Clone())}.fold(w)
	w.unsaved = true
}

// EtcdSeeded ends a rebuild: one machine is etcd's only member, and the others must join it.
type EtcdSeeded struct{ Seed EtcdPeer }

func (f EtcdSeeded) fold(w *World) {
	r := w.editRecord()
	r.Rebuild.Unfinished = false
	for name, entry := range r.Machines {
		if entry.Voter {
			VoterSet{Name: name}.fold(w)
		}
	}
	EtcdFounded{Peers: []EtcdPeer{f.Seed}}.fold(w)
	w.changeAll()
}

func (w *World) editEntry(name string, edit func(*Entry)) {
	r := w.editRecord()
	entry := r.Machines[name]
	edit(&entry)
	r.Machines[name] = entry
	w.change(name)
}
