package plan

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func wantMoves(t *testing.T, got []string, want string) {
	t.Helper()
	if diff := cmp.Diff(want, strings.Join(got, ", ")); diff != "" {
		t.Error(diff)
	}
}

func TestThePlannerRemembersNothingThatNextWouldNotDerive(t *testing.T) {
	w := worldOf(goalOf(t, 3, 5, nil))
	goal := goalOf(t, 1, 7, func(c *spec.Cluster, web *spec.Pool) {
		c.Kubernetes.Version, web.Zones, web.Rollout.Surge = spec.KnownVersions()[2], []string{"b", "c"}, 2
	})
	describe := func(steps []Step, holds []Hold) (lines []string) {
		for _, step := range steps {
			lines = append(lines, fmt.Sprint(step.Header().Key(), step.Header().Changes))
		}
		return append(lines, fmt.Sprint(holds))
	}
	rounds := 0
	converge(goal, w, func(steps []Step, holds []Hold) {
		rounds++
		if diff := cmp.Diff(describe(Next(goal, w, now())), describe(steps, holds)); diff != "" {
			t.Fatalf("round %d: %s", rounds, diff)
		}
	})
	if p := predict(t, goal, w); rounds < 50 || !p.Empty() {
		t.Errorf("after %d rounds the plan is %+v", rounds, p)
	}
}

func TestARolloutTriesOneMachineAndThenUsesItsSurge(t *testing.T) {
	goal := goalOf(t, 1, 3, func(_ *spec.Cluster, web *spec.Pool) { web.Image, web.Rollout.Surge = "debian-13", 2 })
	wantMoves(t, moves(predict(t, goal, worldOf(goalOf(t, 1, 3, nil))), KindMachine),
		"+machine c-web-4, +machine c-web-5, -machine c-web-1, +machine c-web-6, -machine c-web-2, -machine c-web-3")
}

func TestACanaryThatFailsLeavesTheOldMachinesAndARevertCleansUp(t *testing.T) {
	before := goalOf(t, 1, 2, nil)
	goal := goalOf(t, 1, 2, func(_ *spec.Cluster, web *spec.Pool) {
		web.Size, web.Rollout.Surge, web.Rollout.Unavailable = "large", 2, 1
	})
	w := worldOf(before)
	var ran Plan
	converge(goal, w, func(steps []Step, holds []Hold) {
		for _, step := range steps {
			ran.Steps = append(ran.Steps, step.Header())
		}
		for i := range holds {
			holds[i].Expect = nil
		}
	})
	wantMoves(t, moves(ran, KindMachine, KindNode), "+machine c-web-3")
	wantMoves(t, moves(predict(t, before, w), KindMachine), "-machine c-web-3")
}

func TestTheControlPlaneChangesOneMemberAtATime(t *testing.T) {
	wantMoves(t, moves(predict(t, goalOf(t, 3, 0, nil), worldOf(goalOf(t, 1, 0, nil))), KindMachine, KindEtcd),
		"+machine c-control-2, +etcd c-control-2, ~etcd c-control-2, +machine c-control-3, +etcd c-control-3, ~etcd c-control-3")
}

func TestAJumpOfTwoMinorsPlansBothHops(t *testing.T) {
	goal := goalOf(t, 1, 1, func(c *spec.Cluster, _ *spec.Pool) { c.Kubernetes.Version = spec.KnownVersions()[2] })
	const hop = "+backup c, ~software c-control-1, ~node c-web-1, ~software c-web-1, ~node c-web-1"
	p := predict(t, goal, worldOf(goalOf(t, 1, 1, nil)))
	wantMoves(t, moves(p, KindBackup, KindSoftware, KindNode), hop+", "+hop)
	if diff := cmp.Diff(spec.KnownVersions()[1:], p.Versions); diff != "" {
		t.Error(diff)
	}
}

func TestNothingIsRemovedWhileSomethingIsUnknown(t *testing.T) {
	failed := errors.New("timeout")
	for name, fact := range map[string]world.Fact{
		"the cloud":  world.SiteUnread{Site: "here", Err: failed},
		"the record": world.RecordSeen{Record: world.Failed[*world.Record](failed)},
		"etcd":       world.EtcdSeen{Etcd: world.Failed[world.Etcd](failed)},
		"the API":    world.APISeen{API: world.Failed[world.API](failed)},
	} {
		w := worldOf(goalOf(t, 3, 0, nil))
		w.Fold(fact)
		p := predict(t, goalOf(t, 1, 0, nil), w)
		if len(p.Held) == 0 || len(moves(p, KindMachine, KindEtcd, KindNode)) > 0 {
			t.Errorf("with %s unknown, the plan is %+v", name, p)
		}
	}
}

func TestRefusals(t *testing.T) {
	newer := func(c *spec.Cluster, _ *spec.Pool) { c.Kubernetes.Version = spec.KnownVersions()[1] }
	for want, spoil := range map[string]func(*Goal, *world.World){
		"downgrade":              func(g *Goal, _ *world.World) { g.Spec.Kubernetes.Version = spec.KnownVersions()[0] },
		"network.domain cannot":  func(g *Goal, _ *world.World) { g.Spec.Network.Domain = "other" },
		"use that version":       func(_ *Goal, w *world.World) { w.Record.Value.Atoll = "1.10.0" },
		"older than the cluster": func(_ *Goal, w *world.World) { w.Record.Value.KeyEpoch++ },
		"still holds part":       func(_ *Goal, w *world.World) { w.Identity.Value.Projects["gone"] = "project" },
		"this run reaches theirs": func(_ *Goal, w *world.World) {
			w.Fold(world.SiteListed{Site: "here", Project: "theirs"})
		},
	} {
		goal, w := goalOf(t, 1, 1, newer), worldOf(goalOf(t, 1, 1, newer))
		spoil(goal, w)
		if p := predict(t, goal, w); !p.Refused() || len(p.Steps) > 0 || !strings.Contains(p.Held[0].Reason, want) {
			t.Errorf("want a refusal with %q, got %+v", want, p)
		}
	}
}

// BenchmarkPlan shows how the cost of a plan grows with the cluster.
func BenchmarkPlan(b *testing.B) {
	for _, workers := range []int{500, 5000} {
		goal := goalOf(b, 3, workers, nil)
		rolled := goalOf(b, 3, workers, func(_ *spec.Cluster, web *spec.Pool) { web.Size, web.Rollout.Surge = "large", 2 })
		built := worldOf(goal)
		for _, c := range []struct {
			name string
			goal *Goal
			w    *world.World
		}{{"create", goal, emptyWorld()}, {"nothing", goal, built}, {"rollout", rolled, built}} {
			b.Run(fmt.Sprint(c.name, "/", workers), func(b *testing.B) {
				for b.Loop() {
					if p := predict(b, c.goal, c.w); len(p.Held) > 0 {
						b.Fatal(p.Held)
					}
				}
			})
		}
	}
}
