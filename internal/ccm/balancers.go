package ccm

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/services"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const jobLimit = 30 * time.Minute

// job is the work on one Service's balancer.
type job struct {
	running bool
	// tries counts those since the balancer was last found right. The next is not before due.
	tries int
	due   time.Time
}

func (t *term) busy() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(t.jobs)), func(j *job) bool { return j.running })
}

// start runs one call at a time for each key. The call returns what to note if it succeeds.
func (t *term) start(ctx context.Context, key string, about *corev1.Service, call func(context.Context) (note func(), err error)) {
	j := cmp.Or(t.jobs[key], &job{})
	if t.jobs[key] = j; j.running || time.Now().Before(j.due) {
		return
	}
	j.running = true
	t.working.Go(func() {
		limited, cancel := context.WithTimeout(ctx, jobLimit)
		defer cancel()
		note, err := call(limited)
		select {
		case t.ended <- func() { t.end(key, about, note, err) }:
		case <-ctx.Done():
		}
	})
}

func (t *term) end(key string, about *corev1.Service, note func(), err error) {
	// A few calls in a row are usual: an address, the balancer, and a former one.
	const usualCalls = 5
	j := t.jobs[key]
	if j.running, j.tries = false, j.tries+1; err != nil || j.tries > usualCalls {
		j.due = time.Now().Add(min(retryAfter<<min(j.tries-1, 10), listEvery))
	}
	if err == nil {
		note()
		t.Log.Info("a balancer has changed", "balancer", key)
		return
	}
	// What it has left is unknown.
	t.forgetBalancers()
	if t.Log.Error("a balancer could not be changed", "balancer", key, "error", err); about != nil {
		t.events.Event(about, corev1.EventTypeWarning, "StepFailed", err.Error())
	}
}

// serve starts the next call for each Service, and for each balancer that has none any more.
func (t *term) serve(ctx context.Context, in services.Input, matches []match, all []*corev1.Service) (outcomes []services.Outcome) {
	results, wanted := services.Compile(in, all), map[string]bool{}
	t.previous = services.Exposures(results)
	for _, r := range results {
		o := services.Outcome{Result: r, Lingers: t.lingers(r.Key)}
		// One whose annotations are wrong keeps what it has, also from before this process.
		if wanted[r.Key] = !r.Leaving; r.Exposure != nil {
			t.expose(ctx, &o, matches)
		}
		outcomes = append(outcomes, o)
	}
	for _, s := range t.sites {
		for _, b := range s.own.Balancers {
			if !wanted[b.Name] {
				t.start(ctx, b.Name, nil, s.remove(b))
			}
		}
		for _, a := range s.own.Addresses {
			key := keyOf(a, results)
			_, needed := t.previous[key].Addresses(key)[a.Name]
			_, compiled := t.previous[key]
			inUse := slices.ContainsFunc(s.own.Balancers, func(b world.Balancer) bool { return slices.Contains(b.Floating, a.IP) })
			if !needed && !inUse && (compiled || !wanted[key]) {
				t.start(ctx, key, nil, s.release(a))
			}
		}
	}
	maps.DeleteFunc(t.jobs, func(key string, _ *job) bool { return !wanted[key] && !t.lingers(key) })
	return outcomes
}

func keyOf(a world.Address, results []services.Result) string {
	if r := pick.First(results, func(r services.Result) bool { return strings.HasPrefix(a.Name, r.Key) }); r != nil {
		return r.Key
	}
	return a.Name
}

func (t *term) lingers(key string) bool {
	found := t.jobs[key] != nil && t.jobs[key].running
	for _, s := range t.sites {
		found = found || slices.ContainsFunc(s.own.Balancers, func(b world.Balancer) bool { return b.Name == key }) ||
			slices.ContainsFunc(s.own.Addresses, func(a world.Address) bool { return strings.HasPrefix(a.Name, key) })
	}
	return found
}

func (s *site) note(id string, with ...world.Balancer) {
	s.own.Balancers = append(pick.Where(s.own.Balancers, func(b world.Balancer) bool { return b.ID != id }), with...)
}

func (s *site) noteAddress(id string, with ...world.Address) {
	s.own.Addresses = append(pick.Where(s.own.Addresses, func(a world.Address) bool { return a.ID != id }), with...)
}

func (s *site) remove(b world.Balancer) func(context.Context) (func(), error) {
	return func(ctx context.Context) (func(), error) {
		return func() { s.note(b.ID) }, s.cloud.DeleteBalancer(ctx, s.owner, b.ID)
	}
}

// release deletes none, since each is borrowed or to be kept.
func (s *site) release(a world.Address) func(context.Context) (func(), error) {
	return func(ctx context.Context) (func(), error) {
		return func() { s.noteAddress(a.ID) }, s.cloud.ReleaseAddress(ctx, s.owner, a.ID)
	}
}

func (t *term) expose(ctx context.Context, o *services.Outcome, matches []match) {
	e, s := o.Exposure, t.sites[o.Exposure.Provider]
	own, adopted := pick.Where(s.own.Balancers, func(b world.Balancer) bool { return b.Name == o.Key }), e.Custom.Adopted
	have := pick.First(own, func(b world.Balancer) bool { return b.ID == adopted })
	if adopted != "" && have == nil {
		// Until then it keeps any that it has.
		o.AwaitAdoption()
		return
	}
	want := world.Balancer{BalancerSettings: world.BalancerSettings{Name: o.Key, Private: e.Private, Title: e.Custom.Title, Inside: e.Custom.Inside}}
	for name, wish := range e.Addresses(o.Key) {
		a := pick.First(s.own.Addresses, func(a world.Address) bool { return a.Name == name })
		if a == nil {
			request := provider.AddressRequest{SubnetID: s.subnetID, Address: world.Address{Owner: s.owner, Name: name, IP: wish.IP, Borrowed: wish.IP.IsValid(), Keep: wish.Keep}}
			t.start(ctx, o.Key, o.Service, func(ctx context.Context) (func(), error) {
				put, err := s.cloud.PutAddress(ctx, request)
				return func() { s.noteAddress(put.ID, put) }, err
			})
			return
		}
		if want.Floating = append(want.Floating, a.IP); s.settings.Traits().Translates {
			want.Sole = a.IP
		}
	}
	slices.SortFunc(want.Floating, netip.Addr.Compare)
	have = cmp.Or(have, pick.First(own, func(b world.Balancer) bool { return b.Private == want.Private && b.Sole == want.Sole }), &world.Balancer{Packets: s.own.Catalog.PacketBalancer})
	want.Packets, want.Listeners = have.Packets, s.listeners(*e, matches)
	want.Listeners = plan.Fitted(want, s.settings.Traits())
	if have.ID == "" || !have.Ready() || have.Outdated != "" || len(plan.BalancerChanges(*have, want)) > 0 {
		request := provider.BalancerRequest{ID: have.ID, Owner: s.owner, SubnetID: s.subnetID, Replace: have.Broken, BalancerSettings: want.BalancerSettings}
		t.start(ctx, o.Key, o.Service, func(ctx context.Context) (func(), error) {
			put, err := s.cloud.PutBalancer(ctx, request)
			// The cloud is at work on its last change, and does not say when that ends.
			put.Busy = false
			return func() { s.note(put.ID, put) }, err
		})
		return
	}
	o.Addresses = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(have.Floating, have.Own())), netip.Addr.Compare))
	settled := true
	for _, other := range t.sites {
		for _, former := range pick.Where(other.own.Balancers, func(b world.Balancer) bool { return b.Name == o.Key && b.ID != have.ID }) {
			t.start(ctx, o.Key, o.Service, other.remove(former))
			settled = false
		}
	}
	if j := t.jobs[o.Key]; settled && j != nil && !j.running && time.Now().After(j.due) {
		delete(t.jobs, o.Key)
	}
}

func (s *site) listeners(e spec.Exposure, matches []match) (listeners []world.Listener) {
	for _, name := range slices.Sorted(maps.Keys(e.Listeners)) {
		l := plan.ListenerOf(&spec.Cluster{}, name, e.Listeners[name])
		for _, m := range matches {
			if m.server != nil && m.server.SubnetID == s.subnetID && !slices.Contains(e.Listeners[name].Except, m.node.Name) && m.node.DeletionTimestamp == nil {
				l.Backends = append(l.Backends, world.Backend{Name: m.node.Name, Address: m.server.PrivateAddress})
			}
		}
		listeners = append(listeners, l)
	}
	return listeners
}
