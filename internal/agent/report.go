//go:build linux

package agent

import (
	"context"
	"crypto/x509"
	"encoding/pem"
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
	s, err := a.loadState()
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
	statuses, err := manager.status(ctx, s.Units...)
	if err != nil {
		return err
	}
	for _, unit := range s.Units {
		up, failing, err := manager.health(ctx, unit.Name, statuses[unit.Name])
		switch {
		case err != nil:
			return err
		case failing:
			report.Down = append(report.Down, world.DownUnit{Name: unit.Name, Journal: journal(ctx, unit.Name)})
		case !up || (unit.Health != "" && mesh.CheckHealth(ctx, unit.Health) != nil):
			report.Down = append(report.Down, world.DownUnit{Name: unit.Name})
		case unit.Name == nodedoc.KubeletUnit:
			if report.KubeletAge, err = manager.age(ctx, unit.Name); err != nil {
				return err
			}
		}
	}
	if report.Busy = report.Busy || (!exists(a.path(settledMark)) && !statuses[nodedoc.AgentUnit].stopped()); report.Busy {
		return nil
	}

	p := &pass{Agent: a, state: s, systemd: manager, thorough: true}
	for _, find := range p.stages() {
		repairs, err := find(ctx)
		if err != nil {
			report.Drift = append(report.Drift, err.Error())
		}
		for _, r := range repairs {
			report.Drift = append(report.Drift, r.problem)
		}
	}
	return nil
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
