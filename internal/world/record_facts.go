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
		w.editEntry(peer.Name, func(e *Entry) { e.EtcdPeers = f.Peers })
	}
}

func (w *World) editEntry(name string, edit func(*Entry)) {
	r := w.editRecord()
	entry := r.Machines[name]
	edit(&entry)
	r.Machines[name] = entry
	w.change(name)
}
