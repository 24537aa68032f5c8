package artifact

import (
	"sync"
	"time"
)

// Progress receives news of downloads and builds, and nothing for a cached
// file. It may be nil.
type Progress func(Event)

// Event is the present state of one download or build.
type Event struct {
	// Name stays the same for one download, which may hold several artifacts.
	Name   string
	Status string
	// Done and Total count bytes. Total is zero when it is not known.
	Done, Total int64
	// Finished marks the last event of a name; Status is then "done" or "failed".
	Finished bool
}

const progressInterval = 200 * time.Millisecond

func (p Progress) serialized() Progress {
	if p == nil {
		return nil
	}
	var mu sync.Mutex
	return func(e Event) {
		mu.Lock()
		defer mu.Unlock()
		p(e)
	}
}

// reporter sends the events of one bundle, from one goroutine.
type reporter struct {
	name        string
	progress    Progress
	done, total int64
	counted     time.Time
}

func (r *reporter) status(status string) { r.send(status, false) }

func (r *reporter) transferred(done, total int64) {
	r.done, r.total = done, total
	if time.Since(r.counted) >= progressInterval {
		r.counted = time.Now()
		r.status("downloading")
	}
}

func (r *reporter) finish(err error) {
	if err != nil {
		r.send("failed", true)
		return
	}
	r.send("done", true)
}

func (r *reporter) send(status string, finished bool) {
	if r.progress != nil {
		r.progress(Event{Name: r.name, Status: status, Done: r.done, Total: r.total, Finished: finished})
	}
}
