package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// triage times the unwell machines. A new leader starts afresh, which only ever delays a repair.
type triage struct {
	// since is when each was first seen so, or was rebooted.
	since    map[string]time.Time
	rebooted map[string]bool
	// silence says where machines have failed together.
	silence []string
}

// unwell leaves out a machine that is joining or being changed, whose trouble a new one would have too.
func unwell(w *world.World, name string, entry world.Entry) bool {
	server, exists := w.Server(name)
	switch m := w.Machines[name]; {
	case !exists || !entry.Enrolled():
		return false
	case server.State == world.ServerStopped:
		return true
	case entry.Stage != world.InService || server.State == world.ServerStarting:
		return false
	case spec.Role(entry.Role).IsNode():
		return m.Node.Is == world.Present && !m.Node.Value.Ready
	default:
		return m.Agent.Is == world.Unknown
	}
}

// judge gives the verdicts. own is the machine that judges.
func (t *triage) judge(w *world.World, patience time.Duration, own string, now time.Time) *plan.Standing {
	verdicts, machines := &plan.Standing{}, w.Record.Value.Machines
	since, size, failed := map[string]time.Time{}, map[string]int{}, map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(machines)) {
		entry := machines[name]
		if entry.Stage != world.Joining {
			size[entry.Site]++
		}
		// One that is coming up from its reboot is not well before it is Ready.
		if unwell(w, name, entry) || (t.rebooted[name] && w.Machines[name].Node.Is == world.Unknown && spec.Role(entry.Role).IsNode()) {
			since[name], failed[entry.Site] = cmp.Or(t.since[name], now), append(failed[entry.Site], name)
		} else {
			delete(t.rebooted, name)
		}
	}
	t.since, t.silence = since, nil
	for _, site := range slices.Sorted(maps.Keys(failed)) {
		// A stopped server is no riddle: its cloud says why it is silent.
		silent := slices.DeleteFunc(slices.Clone(failed[site]), func(name string) bool { server, _ := w.Server(name); return server.State == world.ServerStopped })
		if n := len(silent); (n >= 2 && 3*n >= size[site]) || (n > 0 && n == size[site] && machines[own].Site != site) {
			t.silence = append(t.silence, fmt.Sprintf(
				"held: at provider %s, %s of %d fell silent (%s), as in a partition, so none is repaired or removed; mend the network, or run atoll apply to replace them",
				site, spec.Counted(n, "machine"), size[site], strings.Join(silent[:min(n, 5)], ", ")))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(since)) {
		switch {
		case len(t.silence) > 0:
			// After a partition they get the whole time to come back.
			since[name] = now
		case now.Sub(since[name]) < patience:
		case t.rebooted[name]:
			verdicts.Lapsed = append(verdicts.Lapsed, name)
		case verdicts.Restart == nil:
			verdicts.Restart = map[string]string{name: w.Machines[name].Agent.Value.BootID}
		default:
			verdicts.Restart[name] = w.Machines[name].Agent.Value.BootID
		}
	}
	return verdicts
}

func (t *triage) restarted(name string, now time.Time) {
	if t.rebooted == nil {
		t.rebooted = map[string]bool{}
	}
	t.since[name], t.rebooted[name] = now, true
}
