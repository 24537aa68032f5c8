package controller

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/kube"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/services"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// mostProblems keeps the status small.
const mostProblems = 50

// view is what the leader's other goroutines know of the cluster. It is never changed.
type view struct {
	at      time.Time
	session *Session
	spec    *spec.Cluster
	record  *world.Record
	via     []world.Server
	// kubernetes is the newest version that may have written to etcd, and commit the last one that was looked at.
	kubernetes, commit string
	// calm is set if the last pass found nothing left to do.
	calm bool
}

// board is shared among the leader's goroutines.
type board struct {
	seen     atomic.Pointer[view]
	workload atomic.Pointer[workload]

	mu     sync.Mutex
	status world.ControllerStatus
	// problems is by the part of the work that has them.
	problems map[string][]string
}

func (b *board) view() view { return *cmp.Or(b.seen.Load(), &view{}) }

func (l *leader) share(calm bool) {
	via := engine.ControlPlanes(l.w)
	l.shared.seen.Store(&view{time.Now(), l.session, l.session.Goal.Spec, l.w.Record.Value.Clone(), via, engine.NewestVersion(l.w, via), l.commit.ID, calm})
	l.metrics.certificates.Set(float64(max(firstExpiry(l.w).Unix(), 0)))
}

func firstExpiry(w *world.World) (first time.Time) {
	for _, m := range w.Machines {
		for _, cert := range m.Agent.Value.Certificates {
			if first.IsZero() || cert.NotAfter.Before(first) {
				first = cert.NotAfter
			}
		}
	}
	return first
}

func (b *board) passed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.LastPass = time.Now().UTC().Truncate(time.Second)
}

func (b *board) applied(commit string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.Commit = commit
}

func messages(err error) []string {
	if err == nil {
		return nil
	}
	return []string{err.Error()}
}

// note replaces the problems of one part of the work, and tells of those that are new.
func (l *leader) note(part string, problems ...string) {
	b := &l.shared
	b.mu.Lock()
	defer b.mu.Unlock()
	problems = problems[:min(len(problems), mostProblems)]
	known := slices.Concat(slices.Collect(maps.Values(b.problems))...)
	for _, problem := range problems {
		if !slices.Contains(known, problem) {
			l.Log.Warn("problem", "part", part, "problem", problem)
			l.events.Event(statusObject(), corev1.EventTypeWarning, "Problem", problem)
		}
	}
	if b.problems == nil {
		b.problems = map[string][]string{}
	}
	b.problems[part] = problems
}

func (b *board) snapshot(leader string) world.ControllerStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := b.status
	status.Leader, status.Problems = leader, []string{}
	for _, part := range slices.Sorted(maps.Keys(b.problems)) {
		for _, problem := range b.problems[part] {
			if !slices.Contains(status.Problems, problem) {
				status.Problems = append(status.Problems, problem)
			}
		}
	}
	return status
}

func statusObject() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: nodedoc.ControllerUnit}
}

// subjectOf returns the object that shows the Events of a step.
func (l *leader) subjectOf(name string) runtime.Object {
	for _, r := range l.results {
		if strings.HasPrefix(name, r.Key) || (r.Exposure != nil && slices.Contains(r.Exposure.Names, name)) {
			return r.Service
		}
	}
	if l.w.Machines[name] != nil {
		// kubectl finds a Node's Events under its name for a UID.
		return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(name)}
	}
	return statusObject()
}

// report writes to the API all that the leader has to say, so that no pass waits for it.
func (l *leader) report(ctx context.Context) {
	reporter := services.Reporter{Client: l.Client, Events: l.events}
	var written world.ControllerStatus
	if former, _ := kube.ReadStatus(ctx, l.Client); former != nil && l.shared.snapshot("").Commit == "" {
		l.shared.applied(former.Commit)
	}
	var outcomes []services.Outcome
	for ticks := time.Tick(time.Second); ; {
		select {
		case outcomes = <-l.outcomes:
		case <-ticks:
		case <-ctx.Done():
			return
		}
		if outcomes != nil {
			err := reporter.Report(ctx, outcomes)
			if l.note("services", messages(err)...); err == nil {
				outcomes = nil
			}
		}
		if status := l.shared.snapshot(l.Machine); !reflect.DeepEqual(status, written) && kube.WriteStatus(ctx, l.Client, status) == nil {
			written = status
		}
	}
}
