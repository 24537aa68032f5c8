//go:build linux

package agent

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/wait"
)

const (
	journalLines = 12
	// failureLookback covers what a unit prints between two failures, such as its usage.
	failureLookback = 500
	// failingAfter restarts in a row, a unit counts as failing and not as starting.
	failingAfter = 3
	// steadyAfter is how long a unit that has crashed must run to count as up.
	steadyAfter = 3 * time.Second
)

// systemd talks to PID 1 on its private socket, which needs no D-Bus daemon.
type systemd struct{ *dbus.Conn }

func connectSystemd(ctx context.Context) (*systemd, error) {
	conn, err := dbus.NewSystemdConnectionContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to systemd: %w; Atoll needs a machine that systemd runs", err)
	}
	return &systemd{conn}, nil
}

func service(unit string) string  { return unit + ".service" }
func unitPath(unit string) string { return "/etc/systemd/system/" + service(unit) }
func enabledPath(unit string) string {
	return "/etc/systemd/system/multi-user.target.wants/" + service(unit)
}

type unitStatus dbus.UnitStatus

func (u unitStatus) active() bool { return u.ActiveState == "active" && u.JobId == 0 }

func (u unitStatus) reloadable() bool {
	return u.ActiveState == "active" || u.ActiveState == "reloading"
}

// stopped is false for a unit that systemd is already going to start.
func (u unitStatus) stopped() bool {
	return (u.ActiveState == "inactive" || u.ActiveState == "failed" || u.ActiveState == "") && u.JobId == 0
}

func (s *systemd) status(ctx context.Context, units ...nodedoc.Unit) (map[string]unitStatus, error) {
	names := make([]string, len(units))
	for i, unit := range units {
		names[i] = service(unit.Name)
	}
	list, err := s.ListUnitsByNamesContext(ctx, names)
	if err != nil {
		return nil, fmt.Errorf("ask systemd for its units: %w", err)
	}
	statuses := map[string]unitStatus{}
	for _, status := range list {
		statuses[strings.TrimSuffix(status.Name, service(""))] = unitStatus(status)
	}
	return statuses, nil
}

// age is how long an active unit has been so.
func (s *systemd) age(ctx context.Context, unit string) (time.Duration, error) {
	entered, err := s.GetUnitPropertyContext(ctx, service(unit), "ActiveEnterTimestamp")
	if err != nil {
		return 0, fmt.Errorf("ask systemd about %s: %w", unit, err)
	}
	micros, _ := entered.Value.Value().(uint64)
	return time.Since(time.UnixMicro(int64(micros))), nil
}

// health tells a unit that is up from one that is starting and one that keeps
// crashing, which looks active for a moment after each restart.
func (s *systemd) health(ctx context.Context, unit string, status unitStatus) (up, failing bool, err error) {
	restarts, err := s.GetServicePropertyContext(ctx, service(unit), "NRestarts")
	if err != nil {
		return false, false, fmt.Errorf("ask systemd about %s: %w", unit, err)
	}
	count, _ := restarts.Value.Value().(uint32)
	if up = status.active(); up && count > 0 {
		age, err := s.age(ctx, unit)
		if err != nil {
			return false, false, err
		}
		up = age > steadyAfter
	}
	// A unit that waits for another, or for the API, is not the one to blame.
	waiting := status.SubState == "start-pre" || (status.ActiveState == "inactive" && status.JobId != 0)
	return up, !up && !waiting && (count >= failingAfter || status.ActiveState == "failed"), nil
}

func (s *systemd) awaitActive(ctx context.Context, unit string) error {
	err := wait.For(ctx, "unit "+unit+" to start", 2*time.Minute, func(ctx context.Context) error {
		statuses, err := s.status(ctx, nodedoc.Unit{Name: unit})
		if err != nil {
			return err
		}
		status := statuses[unit]
		up, failing, err := s.health(ctx, unit, status)
		switch {
		case up || err != nil:
			return err
		case failing && status.JobId == 0:
			return wait.Final(fmt.Errorf("unit %s fails", unit))
		}
		return fmt.Errorf("it is %s", status.ActiveState)
	})
	if err != nil {
		return fmt.Errorf("%w; its journal ends:\n%s", err, journal(ctx, unit))
	}
	return nil
}

func journal(ctx context.Context, unit string) string {
	return lastLines(readJournal(ctx, unit, journalLines), journalLines)
}

// upToLastRestart drops a run that is under way, which would push the cause out. It does not
// cut at the failure, since journald may store that before the program's own last words.
func upToLastRestart(text string) string {
	restart := strings.LastIndex(text, ": Scheduled restart job")
	if end := strings.LastIndex(text[:max(restart, 0)], "\n"); end > 0 {
		return text[:end]
	}
	return text
}

func readJournal(ctx context.Context, unit string, lines int) string {
	text, err := output(ctx, "journalctl", "--no-pager", "--quiet", "--output=cat", fmt.Sprint("--lines=", lines), "--unit="+service(unit))
	if err != nil || text == "" {
		return fmt.Sprintf("(nothing could be read: %v)", err)
	}
	return text
}
