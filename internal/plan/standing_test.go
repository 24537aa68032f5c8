package plan

import (
	"strings"
	"testing"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func TestAnOperatorKeepsWhatTheControllerHasAdded(t *testing.T) {
	scaled := func(_ *spec.Cluster, web *spec.Pool) { web.Max = 5 }
	w, controller := worldOf(goalOf(t, 1, 1, scaled)), goalOf(t, 1, 1, scaled)
	controller.Standing, controller.Overlay = &Standing{}, &spec.Overlay{Counts: map[string]int{"web": 3}, Services: map[string]spec.Exposure{
		"svc_web": {Class: spec.Class{Provider: "here"}, Listeners: map[string]spec.Listener{"svc_web_tcp80": {Port: 80, Protocol: spec.TCP, To: spec.Backends{Port: 30080}}}},
	}}
	wantMoves(t, moves(predict(t, controller, w), KindMachine), "+machine c-web-2, +machine c-web-3")
	converge(controller, w, nil)
	if p := predict(t, goalOf(t, 1, 1, scaled), w); len(p.Steps)+len(p.Held) > 0 || len(w.Sites["here"].Balancers) != 1 {
		t.Errorf("with the balancers %+v, an operator's plan is %+v", w.Sites["here"].Balancers, p)
	}
	controller.Overlay = &spec.Overlay{Counts: map[string]int{"web": 2}, Spare: []string{"c-web-1"}}
	wantMoves(t, moves(predict(t, controller, w), KindMachine, KindBalancer), "-balancer svc_web, -machine c-web-1")
}

func TestBesideGitAnotherSpecNeedsAPause(t *testing.T) {
	following := func(c *spec.Cluster, _ *spec.Pool) {
		c.Controller.Git = &spec.Git{URL: "https://git.example/infra", Every: c.Controller.RepairAfter}
	}
	w := worldOf(goalOf(t, 1, 1, following))
	if p := predict(t, goalOf(t, 1, 2, following), w); !p.Refused() || len(p.Steps) > 0 || !strings.Contains(p.Held[0].Reason, "atoll pause") {
		t.Errorf("the plan is %+v", p)
	}
	w.Fold(world.PauseSet{Paused: true})
	wantMoves(t, moves(predict(t, goalOf(t, 1, 2, following), w), KindMachine), "+machine c-web-2")
}
