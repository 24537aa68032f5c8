package nodedoc

import (
	"encoding/json"
	"time"
)

// NotePrefix starts the lines of the agent's error stream that are progress, not part of an error.
const NotePrefix = "> "

// Enrolment is what a new machine answers to "atoll-agent enrol".
type Enrolment struct {
	// HostKey is the machine's own SSH key, to be signed, in authorized_keys form.
	HostKey string    `json:"hostKey"`
	Clock   time.Time `json:"clock"`
}

// LockSilence is how long "atoll-agent lock" keeps the lock for a writer that
// has stopped sending requests.
const LockSilence = 30 * time.Second

// LockRequest is one line to "atoll-agent lock". The first names the holder;
// later ones store the record or, when empty, show that the holder is alive.
type LockRequest struct {
	Holder string          `json:"holder,omitempty"`
	Record json.RawMessage `json:"record,omitempty"`
	// Halt stops the machine's controller until another operator takes the lock.
	Halt bool `json:"halt,omitempty"`
}

// ControllerHolder begins the name under which a controller holds the lock. It makes way for any other writer.
const ControllerHolder = "the controller on "

// LockReply answers each LockRequest.
type LockReply struct {
	// HeldBy names the other writer when the lock was refused.
	HeldBy string `json:"heldBy,omitempty"`
	// Revision is that of the machine's copy of the record.
	Revision int64 `json:"revision"`
}

// EtcdReset is the request of "atoll-agent reset-etcd", which sets a stopped member's data aside.
type EtcdReset struct {
	// Token names the data that is set aside. A repeat with the same token leaves that alone.
	Token string `json:"token"`
	// Name and PeerURL, if set, found a new etcd of this one member: from the
	// snapshot in Blob, or with none from the data that was set aside.
	Name    string `json:"name,omitempty"`
	PeerURL string `json:"peerURL,omitempty"`
	Blob    string `json:"blob,omitempty"`
}
