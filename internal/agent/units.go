//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// restartMark exists from the change of a unit's input until the unit's restart.
func (a *Agent) restartMark(unit string) string { return a.path(runDir, "restart", unit) }

func (a *Agent) reloadMark(unit string) string { return a.path(runDir, "reload", unit) }

func (a *Agent) probeMark(unit string) string { return a.path(runDir, "probe", unit) }

func (p *pass) units(ctx context.Context) ([]repair, error) {
	statuses, err := p.systemd.status(ctx, p.state.Units...)
	if err != nil {
		return nil, err
	}
	reload := sync.OnceValue(func() error { return p.systemd.ReloadContext(ctx) })
	var repairs []repair
	for _, unit := range p.state.Units {
		var problem string
		status := statuses[unit.Name]
		gently := len(unit.Reloads) > 0 && status.reloadable()
		switch {
		case exists(p.restartMark(unit.Name)):
			problem, gently = "has new settings", false
		case status.stopped():
			problem = "is stopped"
		case exists(p.reloadMark(unit.Name)):
			problem = "has new settings"
		case len(unit.Probe) > 0 && !p.probeHolds(ctx, unit):
			problem = "has had its work undone"
		default:
			continue
		}
		repairs = append(repairs, repair{"unit " + unit.Name + " " + problem, func(ctx context.Context) error {
			if gently {
				return p.reload(ctx, unit)
			}
			if err := reload(); err != nil {
				return err
			}
			return p.restart(ctx, unit)
		}})
	}
	return repairs, nil
}

func (p *pass) probeHolds(ctx context.Context, unit nodedoc.Unit) bool {
	now, err := output(ctx, unit.Probe...)
	return err == nil && now == readText(p.probeMark(unit.Name))
}

func (p *pass) restart(ctx context.Context, unit nodedoc.Unit) error {
	if p.attended {
		p.logf("starting %s", unit.Name)
	}
	// The agent does not outlive its own restart, and would find the mark again for ever.
	if unit.Name == nodedoc.AgentUnit {
		if err := p.settle(ctx, unit); err != nil {
			return err
		}
	}
	// This clears the count of crashes. It fails for a unit that has never run, which has none.
	_ = p.systemd.ResetFailedUnitContext(ctx, service(unit.Name))
	if _, err := p.systemd.RestartUnitContext(ctx, service(unit.Name), "replace", nil); err != nil {
		return err
	}
	if unit.Blocking {
		if err := p.systemd.awaitActive(ctx, unit.Name); err != nil {
			return err
		}
	}
	return p.settle(ctx, unit)
}

func (p *pass) reload(ctx context.Context, unit nodedoc.Unit) error {
	if _, err := output(ctx, "systemctl", "reload", service(unit.Name)); err != nil {
		return fmt.Errorf("%w\nits journal ends:\n%s", err, journal(ctx, unit.Name))
	}
	return p.settle(ctx, unit)
}

// settle notes that a unit runs with its present files.
func (p *pass) settle(ctx context.Context, unit nodedoc.Unit) error {
	if len(unit.Probe) > 0 {
		result, err := output(ctx, unit.Probe...)
		if err != nil {
			return err
		}
		if err := mark(p.probeMark(unit.Name), result); err != nil {
			return err
		}
	}
	return errors.Join(removeIfThere(p.restartMark(unit.Name)), removeIfThere(p.reloadMark(unit.Name)))
}

func (p *pass) oldUnits(context.Context) ([]repair, error) {
	var repairs []repair
	// In reverse, so that the API server stops before the etcd that it needs to do so cleanly.
	for _, unit := range slices.Backward(p.state.OldUnits) {
		if !exists(p.path(unitPath(unit))) {
			continue
		}
		repairs = append(repairs, repair{"unit " + unit + " is no longer wanted", func(ctx context.Context) error {
			if _, err := output(ctx, "systemctl", "disable", "--now", service(unit)); err != nil {
				return err
			}
			// A unit that had to be killed would stay listed as failed. This fails for any other.
			_ = p.systemd.ResetFailedUnitContext(ctx, service(unit))
			return errors.Join(removeIfThere(p.path(unitPath(unit))), p.systemd.ReloadContext(ctx))
		}})
	}
	return repairs, nil
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
