package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/record"

	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/gitops"
	"github.com/atoll-project/atoll/internal/kube"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/services"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// leader is one term. Its fields belong to one goroutine, which is also that of the engine's runs, but for those marked.
type leader struct {
	*Controller
	// These are safe for concurrent use.
	news     news
	events   record.EventRecorder
	nodes    kube.Watched[*corev1.Node]
	services kube.Watched[*corev1.Service]
	pending  kube.Watched[*corev1.Pod]
	outcomes chan []services.Outcome
	shared   board

	session *Session
	// wired says what the session was made from.
	wired string
	// w is nil until a survey, and after anything that may have made it wrong.
	w     *world.World
	goal  *plan.Goal
	aimed time.Time
	pace  pace
	// abort ends the pass that is under way.
	abort context.CancelCauseFunc

	results []services.Result
	triage  triage
	scaler  scaler
	commit  gitops.Commit
	// cleared is the last generation of the spec that nothing was left to do for.
	cleared int64
	// serviceNames holds the DNS names that Services have had in this term.
	serviceNames map[string]bool
	stepped      bool
}

func (c *Controller) lead(ctx context.Context) error {
	c.Log.Info("leading")
	var background sync.WaitGroup
	ctx, end := context.WithCancel(ctx)
	l := &leader{Controller: c, news: news{wake: make(chan struct{}, 1)}, events: kube.Events(ctx, c.Client, nodedoc.ControllerUnit), outcomes: make(chan []services.Outcome, 1), serviceNames: map[string]bool{}}
	c.leader.Store(l)
	c.metrics.leader.Set(1)
	defer func() {
		end()
		background.Wait()
		l.wire(nil, "")
		c.leader.Store(nil)
		c.metrics.leader.Set(0)
	}()
	if err := l.watch(ctx); err != nil {
		return err
	}
	for _, work := range []func(context.Context){l.report, l.pollGit, l.doChores, l.listPods} {
		background.Go(func() { work(ctx) })
	}
	for ticks := time.Tick(tick); c.fit(); {
		if err := l.turn(ctx); err != nil {
			return err
		}
		select {
		case <-ticks:
		case <-l.news.wake:
		case <-ctx.Done():
			return nil
		}
	}
	return errors.New("this machine is leaving, or the cluster is being rebuilt or destroyed")
}

func (l *leader) watch(ctx context.Context) (err error) {
	l.nodes, err = kube.Watch(ctx, l.Client, "nodes", &corev1.Node{}, fields.Everything(), func(before, after *corev1.Node) {
		if kube.NodeChanged(before, after) {
			l.news.tell(world.Subject{Kind: world.OfAPI})
		}
		if name := cmp.Or(before, after).Name; kube.Readiness(before) != kube.Readiness(after) {
			l.machineChanged(name, kube.Readiness(before) == corev1.ConditionTrue)
		}
	})
	if err == nil {
		l.services, err = kube.Watch(ctx, l.Client, "services", &corev1.Service{}, fields.Everything(), func(before, after *corev1.Service) {
			if before != nil && after != nil && services.NewlyAdopted(before, after) {
				l.news.askForSurvey()
			}
			if slices.ContainsFunc([]*corev1.Service{before, after}, func(s *corev1.Service) bool {
				return s != nil && (s.Spec.Type == corev1.ServiceTypeLoadBalancer || len(s.Finalizers) > 0)
			}) {
				l.news.tell()
			}
		})
	}
	if err == nil {
		l.pending, err = kube.Watch(ctx, l.Client, "pods", &corev1.Pod{}, fields.OneTermEqualSelector("spec.nodeName", ""), func(_, _ *corev1.Pod) {})
	}
	return err
}

// machineChanged may be called from any goroutine. Only a failure is worth a cloud's requests.
func (l *leader) machineChanged(name string, failed bool) {
	if entry, own := l.record.Load().Machines[name]; own && failed {
		l.news.tell(world.Subject{Kind: world.OfMachine, Name: name}, world.Subject{Kind: world.OfSite, Name: entry.Site}, world.Subject{Kind: world.OfEtcd})
	} else if own {
		l.news.tell(world.Subject{Kind: world.OfMachine, Name: name}, world.Subject{Kind: world.OfEtcd})
	}
}

// turn does what is due. It fails only to end the term.
func (l *leader) turn(ctx context.Context) error {
	copied := l.record.Load()
	if l.w != nil && copied.Revision > l.w.Record.Value.Revision {
		l.w, l.pace = nil, pace{}
	}
	if l.metrics.paused.Set(oneIf(copied.Paused)); operatorWaits() || operatorHasLock() {
		return nil
	}
	surveying := l.news.wantsSurvey() || l.pace.due()
	if !surveying && (l.w == nil || l.w.Record.Value.Paused || (!l.aim() && !l.news.any())) {
		return nil
	}
	pass, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	go func() {
		for after(pass, tick) {
			if operatorWaits() || !l.fit() {
				abort(errors.New("an operator has taken over"))
			}
		}
	}()
	var err error
	if l.abort, l.stepped = abort, false; surveying {
		err = l.survey(pass)
	}
	if err == nil && !l.w.Record.Value.Paused {
		err = l.session.Engine.Keep(pass, l.w, l)
	}
	if cause := context.Cause(pass); cause != nil {
		l.Log.Info("the pass was cut short", "reason", cause)
		if l.w, l.pace = nil, (pace{}); errors.Is(cause, errHandOver) {
			return cause
		}
		return nil
	}
	l.passed(err, surveying)
	return nil
}

func (l *leader) passed(err error, surveyed bool) {
	var problems []string
	if err != nil {
		problems = strings.Split(err.Error(), "\n")
	}
	l.pace.passed(surveyed, err != nil, l.stepped)
	if l.w != nil {
		// A step that has failed is not tried again before the next survey.
		for _, key := range slices.Sorted(maps.Keys(l.w.Failed)) {
			if text := l.w.Failed[key].Error(); !strings.Contains(strings.Join(problems, "\n"), text) {
				problems = append(problems, strings.TrimSpace(key)+": "+text)
			}
		}
		if len(problems) == 0 && !l.w.Record.Value.Paused {
			l.cleared = l.w.Record.Value.Generation
		}
		l.share(len(problems) == 0)
		// Short-lived certificates fall due between two surveys.
		if due := firstExpiry(l.w).Add(time.Second - l.session.Goal.Spec.Kubernetes.CertificateLifetime.Duration/3); due.After(time.Now()) && due.Before(l.pace.next) {
			l.pace.next = due
		}
		// Edits that could not be stored may be lost or not.
		if l.w.Unsaved() || errors.Is(err, engine.ErrMoved) {
			l.w, l.pace.next = nil, time.Now().Add(firstRetry)
		}
	}
	l.metrics.passes.WithLabelValues(resultOf(err)).Inc()
	l.metrics.lastPass.SetToCurrentTime()
	l.shared.passed()
	l.note("pass", problems...)
}

// survey reads everything afresh. It goes by the spec in the record, or by a commit that has passed against that very record.
func (l *leader) survey(ctx context.Context) (err error) {
	l.w, l.goal = nil, nil
	l.news.clear()
	spent, record := l.Requests(), l.record.Load()
	defer func() { l.pace.cost = l.Requests() - spent }()
	var w *world.World
	for range 3 {
		if w, err = l.observe(ctx, record); err != nil {
			return err
		}
		same := string(w.Record.Value.Spec) == string(record.Spec)
		if record = w.Record.Value; same {
			l.w = w
			l.followGit(ctx)
			l.scaler.restart(plan.OverlayOf(l.w.Record.Value))
			return nil
		}
	}
	return errors.New("the spec keeps changing while it is being read")
}

func specOf(record *world.Record) (*spec.Cluster, error) {
	applied := &spec.Cluster{}
	if err := json.Unmarshal(record.Spec, applied); err != nil {
		return nil, fmt.Errorf("the spec in the record cannot be read: %w; run atoll apply with Atoll %s", err, record.Atoll)
	}
	return applied, nil
}

func (l *leader) observe(ctx context.Context, record *world.Record) (*world.World, error) {
	// The day is there for the session's own certificates.
	if wired := fmt.Sprint(string(record.Spec), record.Agents, record.Controllers, modified(nodedoc.SecretDir), time.Now().YearDay()); wired != l.wired {
		applied, err := specOf(record)
		if err != nil {
			return nil, err
		}
		session, err := l.Open(applied, record)
		if err != nil {
			return nil, err
		}
		l.wire(session, wired)
	}
	return observeWith(ctx, l.session, record)
}

func observeWith(ctx context.Context, s *Session, record *world.Record) (*world.World, error) {
	s.Bind(record)
	w, err := s.Engine.Observe(ctx, &s.Goal)
	if err == nil && w.Record.Is != world.Present {
		return nil, errors.New("the record cannot be read: " + w.Record.Why())
	}
	return w, err
}

func (l *leader) wire(session *Session, wired string) {
	if l.session != nil {
		l.session.Close()
	}
	l.session, l.wired = session, wired
}
