package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/services"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// aimEvery is how often the goal follows the clock and the world, beside following the watches.
const aimEvery = time.Second

// aim reports whether the goal has changed.
func (l *leader) aim() bool {
	if l.goal != nil && time.Since(l.aimed) < aimEvery {
		return false
	}
	l.aimed = time.Now()
	goal, nodes := l.session.Goal, l.nodes.All()
	l.results = services.Compile(ServiceInput(goal.Spec, l.w, nodes), l.services.All())
	for i, r := range l.results {
		if r.Exposure == nil {
			continue
		}
		for _, name := range r.Exposure.Names {
			l.serviceNames[name] = true
		}
		if site, id := l.w.Sites[r.Exposure.Provider], r.Exposure.Custom.Adopted; id != "" && site != nil && !slices.ContainsFunc(site.Balancers, func(b world.Balancer) bool { return b.ID == id }) {
			l.results[i].AwaitAdoption()
		}
	}
	goal.Standing = l.triage.judge(l.w, goal.Spec.Controller.RepairAfter.Duration, l.Machine, time.Now())
	goal.Standing.Struck = l.pulse.struck()
	l.note("silence", l.triage.silence...)
	l.metrics.unwell.Set(float64(len(l.triage.since)))
	l.scale(goal.Spec, nodes)
	goal.Overlay = &spec.Overlay{Counts: maps.Clone(l.scaler.counts), Spare: slices.Clone(l.scaler.spare), Services: services.Exposures(l.results)}
	if l.goal != nil && reflect.DeepEqual(l.goal.Overlay, goal.Overlay) && reflect.DeepEqual(l.goal.Standing, goal.Standing) {
		return false
	}
	l.goal = &goal
	// Whoever looks next must find that there is work.
	l.news.tell()
	return true
}

// ServiceInput gathers what a cluster's Services depend on.
func ServiceInput(cluster *spec.Cluster, w *world.World, nodes []*corev1.Node) services.Input {
	in := services.Input{Cluster: cluster, Sites: map[string]services.Site{}, Nodes: nodes, Previous: plan.OverlayOf(w.Record.Value).Services}
	for name, site := range w.Sites {
		offer := services.Site{SubnetID: site.Network.Value.SubnetID, Catalog: *cmp.Or(site.Catalog, &world.Catalog{})}
		for _, a := range site.Addresses {
			if !spec.IsServices(a.Name) {
				offer.Held = append(offer.Held, a.IP)
			}
		}
		in.Sites[name] = offer
	}
	return in
}

// Wake implements engine.Keeper, as do the other exported methods.
func (l *leader) Wake() <-chan struct{} { return l.news.wake }

func (l *leader) Steer() (*plan.Goal, []world.Subject) {
	told, stale := l.news.take()
	if told {
		l.aimed = time.Time{}
	}
	if l.aim(); l.news.wantsSurvey() && l.w.Idle() {
		l.abort(errors.New("there is a new commit, or a balancer has been adopted"))
	}
	// A machine may have gone since it was told of.
	return l.goal, pick.Where(stale, func(s world.Subject) bool {
		return (s.Kind != world.OfMachine || l.w.Machines[s.Name] != nil) && (s.Kind != world.OfSite || l.w.Sites[s.Name] != nil)
	})
}

func (l *leader) Admit(h plan.Header) error {
	record, cluster := l.w.Record.Value, l.goal.Effective(l.w).Spec
	removes, ofMachine := h.Destructive || h.Prelude != "", l.w.Machines[h.Name] != nil
	switch git := cluster.Controller.Git; {
	case removes && ofMachine && len(l.triage.silence) > 0:
		return errors.New("it waits until the machines that have fallen silent together are back")
	case removes && h.Kind == plan.KindDNS && slices.Contains(cluster.NamesIn(cluster.ZoneOf(h.Name)), h.Name):
		return errors.New("a name keeps its last address until another serves")
	case removes && (git == nil || git.Destructive == "hold") && record.Generation > max(record.Approved, l.cleared) && !l.ownDoing(h.Name):
		return fmt.Errorf("a commit has led to it (%s), and it waits for an operator to run atoll apply; or set controller.git.destructive to allow", h.Reason)
	case h.Name == l.Machine && (removes || (h.Kind == plan.KindMachine && h.Disruption == plan.Restart)) && l.hasSuccessor():
		l.abort(errHandOver)
		return errHandOver
	}
	return nil
}

// ownDoing reports whether a thing goes for a reason that no commit has given.
func (l *leader) ownDoing(name string) bool {
	if l.w.Machines[name] == nil {
		return spec.IsServices(name) || l.serviceNames[name]
	}
	server, exists := l.w.Server(name)
	return !exists || server.State == world.ServerFailed || slices.Contains(l.goal.Standing.Lapsed, name) || slices.Contains(l.goal.Overlay.Spare, name)
}

func (l *leader) hasSuccessor() bool {
	for name, entry := range l.w.Record.Value.Machines {
		if name != l.Machine && entry.Voter && entry.Stage != world.Leaving && l.w.Machines[name].Node.Value.Ready {
			return true
		}
	}
	return false
}

func (l *leader) Round(holds []plan.Hold, _ func(string) plan.Phase) {
	l.metrics.holds.Set(float64(len(holds)))
	var waits []string
	for _, hold := range holds {
		if hold.Patience == 0 && !hold.Backlog {
			waits = append(waits, "held: "+hold.String())
		}
	}
	l.note("holds", waits...)
}

func (l *leader) Planned(p *plan.Planner) {
	var keys []string
	for _, r := range l.results {
		keys = append(keys, r.Key)
	}
	exposed, outcomes := p.Exposed(l.w, keys), make([]services.Outcome, len(l.results))
	for i, r := range l.results {
		outcomes[i] = services.Outcome{Result: r, Addresses: exposed[r.Key].Addresses, Lingers: exposed[r.Key].Lingers}
	}
	select {
	case <-l.outcomes:
	default:
	}
	l.outcomes <- outcomes
}

func (l *leader) StepStarted(h plan.Header) {
	l.stepped = true
	l.Log.Info("step started", "step", h.Title(), "reason", h.Reason)
	if _, asked := l.goal.Standing.Restart[h.Name]; asked && h.Kind == plan.KindMachine && h.Action == plan.Update {
		l.triage.restarted(h.Name, time.Now())
	}
}

func (l *leader) StepProgress(h plan.Header, note string) {
	l.Log.Debug("step goes on", "step", h.Title(), "note", note)
}

func (l *leader) StepEnded(h plan.Header, err error) {
	l.metrics.steps.WithLabelValues(string(h.Kind), string(h.Action), resultOf(err)).Inc()
	switch {
	case errors.Is(err, context.Canceled):
	case err != nil:
		l.Log.Error("step failed", "step", h.Title(), "error", err)
		l.events.Eventf(l.subjectOf(h.Name), corev1.EventTypeWarning, "StepFailed", "%s: %v", h.Title(), err)
		if entry, listed := l.w.Entry(h.Name); listed && h.Kind == plan.KindMachine && h.Action == plan.Create {
			l.scaler.exhaust(entry.Pool, time.Now())
		}
	default:
		if l.Log.Info("step done", "step", h.Title()); h.Kind != plan.KindRecord {
			l.events.Eventf(l.subjectOf(h.Name), corev1.EventTypeNormal, "StepDone", "%s: %s", h.Title(), h.Reason)
		}
	}
}
