package plan

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func now() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

func goalOf(t testing.TB, controlPlanes, workers int, edit func(c *spec.Cluster, web *spec.Pool)) *Goal {
	t.Helper()
	c, err := spec.Parse("spec", fmt.Appendf(nil, `{apiVersion: atoll/v1, kind: Cluster, name: c, kubernetes: {version: 1.32.3},
  network: {pods: 10.128.0.0/10}, providers: {here: {local: {}}},
  pools: {control: {provider: here, role: control-plane, count: %d, zones: [a, b, c]}, web: {provider: here, count: 1}}}`, controlPlanes))
	if err != nil {
		t.Fatal(err)
	}
	web := c.Pools["web"]
	if web.Count = workers; edit != nil {
		edit(c, &web)
	}
	c.Pools["web"] = web
	return &Goal{Spec: c, Atoll: "1.0.0", DefaultSource: spec.Upstream}
}

func emptyWorld() *world.World {
	w := world.New()
	w.Fold(world.IdentitySeen{Identity: world.None[world.Identity]()}, world.RecordSeen{Record: world.None[*world.Record]()},
		world.SiteListed{Site: "here", Project: "project"})
	return w
}

// converge folds predictions into a world until nothing is left, and gives each round to a function.
func converge(goal *Goal, w *world.World, each func([]Step, []Hold)) {
	for planner := NewPlanner(goal); ; {
		steps, holds := planner.Next(w, now())
		if each != nil {
			each(steps, holds)
		}
		for _, step := range steps {
			w.Fold(step.Header().Intent...)
			w.Fold(step.Predict(w)...)
		}
		if len(steps) == 0 && !new(Plan).waitOut(w, holds) {
			return
		}
	}
}

func worldOf(goal *Goal) *world.World {
	w := emptyWorld()
	converge(goal, w, nil)
	return w
}

func predict(t testing.TB, goal *Goal, w *world.World) Plan {
	t.Helper()
	p, err := Predict(goal, w, now())
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// moves lists the steps of some kinds in order, as in "+machine c-web-1".
func moves(p Plan, kinds ...Kind) []string {
	var list []string
	for _, step := range p.Steps {
		if slices.Contains(kinds, step.Kind) {
			list = append(list, map[Action]string{Create: "+", Update: "~", Delete: "-"}[step.Action]+string(step.Kind)+" "+step.Name)
		}
	}
	return list
}
