//go:build linux

package agent

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/agent/mesh"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/world"
)

// reportPatience is how long a report waits for a pass to end before it says "busy".
const reportPatience = 3 * time.Second

func (a *Agent) report(ctx context.Context) error {
	report := world.Report{Format: world.ReportFormat, Host: a.host(), RecordRevision: a.recordRevision()}
	report.BootID = strings.TrimSpace(readText(a.path("/proc/sys/kernel/random/boot_id")))
	store := a.meshStore()
	if key, err := store.Key(); err == nil {
		report.MeshKey = key.PublicKey().String()
	}
	report.RosterRevision = store.Roster().Revision

	done, err := a.takeTurn(ctx, reportPatience)
	if report.Busy = err != nil; !report.Busy {
		defer done()
	}
	from, _, _ := strings.Cut(os.Getenv("SSH_CONNECTION"), " ")
	report.Caller, _ = netip.ParseAddr(from)
	s, err := a.loadState(statePath)
	if err == nil {
		report.Traffic, err = a.reportTraffic(ctx, report.Busy || !exists(a.path(settledMark)))
	}
	if err != nil {
		return err
	}
	if s != nil {
		if err := a.inspect(ctx, s, &report); err != nil {
			return err
		}
	}
	return a.reply(report)
}

func (a *Agent) inspect(ctx context.Context, s *state, report *world.Report) error {
	report.Kubernetes, report.Manifest, report.Certificates = s.Kubernetes, s.Manifest(), certificates(s)
	for item, sum := range blobsOf(&s.Document) {
		if !a.hasBlob(sum) {
			report.Lost = append(report.Lost, item)
		}
	}
	slices.Sort(report.Lost)

	manager, err := connectSystemd(ctx)
	if err != nil {
		return err
	}
	defer manager.Close()
	var statuses map[string]unitStatus
	if report.Down, statuses, err = manager.down(ctx, s.Units); err != nil {
		return err
	}
	if statuses[nodedoc.KubeletUnit].active() && !slices.ContainsFunc(report.Down, func(u world.DownUnit) bool { return u.Name == nodedoc.KubeletUnit }) {
		if report.KubeletAge, err = manager.age(ctx, nodedoc.KubeletUnit); err != nil {
			return err
		}
	}
	if report.Busy = report.Busy || (!exists(a.path(settledMark)) && !statuses[nodedoc.AgentUnit].stopped()); !report.Busy {
		report.Drift = (&pass{Agent: a, state: s, systemd: manager, thorough: true}).drift(ctx)
	}
	return nil
}

// down lists the units that are not active, or do not answer their health check.
func (s *systemd) down(ctx context.Context, units []nodedoc.Unit) (down []world.DownUnit, statuses map[string]unitStatus, err error) {
	if statuses, err = s.status(ctx, units...); err != nil {
		return nil, nil, err
	}
	for _, unit := range units {
		switch up, failing, err := s.health(ctx, unit.Name, statuses[unit.Name]); {
		case err != nil:
			return nil, nil, err
		case failing:
			down = append(down, world.DownUnit{Name: unit.Name, Journal: lastLines(upToLastRestart(readJournal(ctx, unit.Name, failureLookback)), journalLines)})
		case !up || (unit.Health != "" && mesh.CheckHealth(ctx, unit.Health) != nil):
			down = append(down, world.DownUnit{Name: unit.Name})
		}
	}
	return down, statuses, nil
}

func certificates(s *state) []world.Certificate {
	var found []world.Certificate
	for _, file := range s.Files {
		block, _ := pem.Decode(file.Secret)
		if block == nil || block.Type != "CERTIFICATE" {
			continue
		}
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && !cert.IsCA {
			found = append(found, world.Certificate{Path: file.Path, NotAfter: cert.NotAfter})
		}
	}
	return found
}
