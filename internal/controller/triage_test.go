package controller

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/atoll-project/atoll/internal/world"
)

const patience = 5 * time.Minute

// fleet has workers named by site and number, as in a1.
func fleet(unready ...string) *world.World {
	w := world.New()
	w.Record = world.Have(&world.Record{Machines: map[string]world.Entry{}})
	for _, name := range []string{"a1", "a2", "a3", "a4", "a5", "a6", "a7", "b1"} {
		w.Record.Value.Machines[name] = world.Entry{Role: "worker", Site: name[:1], Stage: world.InService, Enrolment: world.Enrolment{ServerID: name}}
		w.Machines[name] = &world.Machine{Servers: []world.Server{{ID: name, State: world.ServerRunning}}, Node: world.Have(world.Node{Ready: !slices.Contains(unready, name)})}
	}
	return w
}

func wantVerdict(t *testing.T, tr *triage, w *world.World, minute time.Duration, want string) {
	t.Helper()
	v := tr.judge(w, patience, "a1", time.Unix(0, 0).Add(minute*time.Minute))
	if got := fmt.Sprint("reboot ", slices.Sorted(maps.Keys(v.Restart)), " replace ", v.Lapsed); got != want {
		t.Errorf("at minute %d: %s, want %s", minute, got, want)
	}
}

const leaveAll = "reboot [] replace []"

func TestAMachineIsRebootedAndThenReplaced(t *testing.T) {
	tr, w := &triage{}, fleet("a2")
	wantVerdict(t, tr, w, 0, leaveAll)
	wantVerdict(t, tr, w, 4, leaveAll)
	wantVerdict(t, tr, w, 5, "reboot [a2] replace []")
	tr.restarted("a2", time.Unix(0, 0).Add(patience))
	wantVerdict(t, tr, w, 9, leaveAll)
	wantVerdict(t, tr, w, 10, "reboot [] replace [a2]")
	wantVerdict(t, tr, fleet(), 11, leaveAll)
	wantVerdict(t, tr, w, 12, leaveAll)
	wantVerdict(t, tr, w, 17, "reboot [a2] replace []")
}

func TestMachinesThatFailTogetherAreHeld(t *testing.T) {
	for _, unready := range [][]string{{"a2", "a3", "a4"}, {"b1"}} {
		tr := &triage{}
		wantVerdict(t, tr, fleet(unready...), 0, leaveAll)
		if wantVerdict(t, tr, fleet(unready...), 60, leaveAll); len(tr.silence) != 1 {
			t.Errorf("of %v it says %q", unready, tr.silence)
		}
		// The last to come back gets the whole time.
		wantVerdict(t, tr, fleet("a2"), 61, leaveAll)
	}
}
