package world

// Presence says how much is known of something. The zero value is Unknown, so
// that what nobody has read can never pass for absent.
type Presence int

const (
	// Unknown has not been read, or the read failed.
	Unknown Presence = iota
	// Absent is known for certain not to exist.
	Absent
	// Pending is on its way after a step, and cannot be read yet.
	Pending
	// Present has been read.
	Present
)

// PendingID stands, in a prediction, for an ID or key that does not exist yet.
const PendingID = "(known after apply)"

// Seen is a value with what is known of it.
type Seen[T any] struct {
	Is    Presence
	Value T
	// Err says why it is Unknown.
	Err error
}

// Have is a value that is present.
func Have[T any](value T) Seen[T] { return Seen[T]{Is: Present, Value: value} }

// None is a certain absence.
func None[T any]() Seen[T] { return Seen[T]{Is: Absent} }

// Failed is a read that gave no answer.
func Failed[T any](err error) Seen[T] { return Seen[T]{Err: err} }

// Why describes the failure of a read.
func (s Seen[T]) Why() string {
	if s.Err == nil {
		return "it has not been read"
	}
	return s.Err.Error()
}
