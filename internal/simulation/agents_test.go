package simulation

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const badFlag = "no-such-flag"

type agents struct{ *process }

func (p *process) dial(target world.Server, enrolling bool) (*server, error) {
	if !p.fullApply {
		p.violate("%s was contacted before any full apply", target.Tags.Machine)
	}
	switch s := p.find(target.ID); {
	case s == nil || !s.alive():
		return nil, errors.New("ssh: no route to host")
	case s.foreign:
		p.violate("another's server %s was contacted", s.ID)
		return nil, errors.New("ssh: wrong host key")
	case !s.hasAgent && !enrolling:
		return nil, errors.New("ssh: wrong host key")
	default:
		return s, nil
	}
}

func (p *process) onMachine(ctx context.Context, call string, target world.Server, effect func(*server) error) error {
	return p.write(ctx, call+" "+target.Tags.Machine, false, func() error {
		s, err := p.dial(target, call == "enrol")
		if err != nil {
			return err
		}
		return effect(s)
	})
}

func (r *reality) report(s *server) world.Report {
	report := world.Report{Host: world.Host{Arch: "amd64"}, MeshKey: s.meshKey(), BootID: s.bootID(), RosterRevision: s.roster.Revision, RecordRevision: s.recordRevision()}
	if s.doc == nil {
		return report
	}
	report.Manifest = s.doc.manifest
	if report.Traffic = r.trafficReport(s); s.isNode() {
		report.Kubernetes, report.Certificates = s.doc.version.String(), []world.Certificate{{Path: "cert", NotAfter: s.doc.expires}}
	}
	for _, unit := range []string{"atoll-mesh", "etcd", "kube-apiserver", "kubelet"} {
		switch {
		case !s.has(unit):
		case unit == "kube-apiserver" && s.doc.badFlag && s.runs(unit):
			report.Down = append(report.Down, world.DownUnit{Name: unit, Journal: "unknown flag"})
		case !s.runs(unit) || (unit == "kube-apiserver" && !r.servesAPI(s)) || (unit == "etcd" && s.data == nil):
			report.Down = append(report.Down, world.DownUnit{Name: unit})
		case unit == "kubelet":
			report.KubeletAge = time.Since(s.doc.up[unit]) + 1
		}
	}
	return report
}

func (a agents) UserData(world.ServerTags) ([]byte, error) { return nil, nil }

func (a agents) Report(ctx context.Context, target world.Server) world.Seen[world.Report] {
	var report world.Report
	if err := a.read(ctx, "report "+target.ID, func() error {
		s, err := a.dial(target, false)
		if err == nil {
			report = a.report(s)
		}
		return err
	}); err != nil {
		return world.Failed[world.Report](err)
	}
	return world.Have(report)
}

func (a agents) Enrol(ctx context.Context, target world.Server, _ bool, _ func(string)) (report world.Report, err error) {
	err = a.onMachine(ctx, "enrol", target, func(s *server) error {
		s.hasAgent, report = true, a.report(s)
		return nil
	})
	return report, err
}

func (a agents) Configure(ctx context.Context, d engine.Delivery, _ func(string)) (report world.Report, err error) {
	manifest := d.Node.Document.Manifest()
	err = a.onMachine(ctx, "configure", d.Server, func(s *server) error {
		next := &document{manifest: manifest, up: map[string]time.Time{}, expires: time.Now().Add(a.spec.Kubernetes.CertificateLifetime.Duration)}
		if err := next.version.UnmarshalText([]byte(d.Node.Document.Kubernetes)); err != nil && s.isNode() {
			return err
		}
		if s.doc != nil && !d.Renew {
			next.expires = s.doc.expires
		}
		for _, unit := range d.Node.Document.Units {
			next.start(s, unit, d.Renew)
		}
		for _, supply := range d.Node.Supplies {
			if _, isKey := supply.(render.Key); isKey && !s.controlPlane() {
				a.violate("worker %s was sent the %s", s.name(), supply)
			}
		}
		a.checkDocument(s, next)
		s.doc = next
		report = a.report(s)
		return nil
	})
	return report, err
}

// start restarts a unit if it has changed, and reads what matters from its text.
func (d *document) start(s *server, unit nodedoc.Unit, renew bool) {
	item := nodedoc.UnitItem(unit.Name)
	if s.has(unit.Name) && s.doc.manifest[item] == d.manifest[item] && (!renew || unit.Name == "atoll-mesh") {
		d.up[unit.Name] = s.doc.up[unit.Name]
	} else {
		d.up[unit.Name] = time.Now().Add(time.Duration(len(unit.Name)) * 100 * time.Millisecond)
		s.registers = s.registers || unit.Name == "kubelet"
	}
	switch unit.Name {
	case "kube-apiserver":
		d.badFlag = strings.Contains(unit.Text, badFlag)
	case "etcd":
		_, peers, _ := strings.Cut(unit.Text, "--initial-cluster=")
		peers, _, _ = strings.Cut(peers, " ")
		d.peers, d.joins = strings.Split(peers, ","), strings.Contains(unit.Text, "--initial-cluster-state=existing")
	}
}

func (a agents) Reboot(ctx context.Context, target world.Server, bootID string, _ func(string)) (report world.Report, err error) {
	if err := a.onMachine(ctx, "reboot", target, func(s *server) error {
		if s.bootID() == bootID {
			s.boot()
		}
		return nil
	}); err != nil {
		return report, err
	}
	err = wait.For(ctx, "the reboot", time.Minute, func(ctx context.Context) error {
		seen := a.Report(ctx, target)
		report = seen.Value
		return seen.Err
	})
	return report, err
}

func (a agents) RestartKubelet(ctx context.Context, target world.Server) (report world.Report, err error) {
	err = a.onMachine(ctx, "restart the kubelet of", target, func(s *server) error {
		s.doc.up["kubelet"], s.registers = time.Now().Add(time.Second), true
		report = a.report(s)
		return nil
	})
	return report, err
}

func (a agents) SendRoster(ctx context.Context, target world.Server, roster nodedoc.Roster) error {
	return a.onMachine(ctx, "send the roster to", target, func(s *server) error {
		for i, peer := range roster.Peers {
			if slices.ContainsFunc(roster.Peers[:i], func(other nodedoc.Peer) bool { return other.MeshAddress == peer.MeshAddress }) {
				a.violate("two machines have the mesh address %s", peer.MeshAddress)
			}
		}
		if roster.Revision > s.roster.Revision {
			s.roster = roster
		}
		return nil
	})
}

func (c contents) clone() contents {
	return contents{c.writes, maps.Clone(c.nodes), maps.Clone(c.addons)}
}

func (a agents) ResetEtcd(ctx context.Context, target world.Server, reset nodedoc.EtcdReset, _ io.Reader) error {
	return a.onMachine(ctx, "reset etcd on", target, func(s *server) error {
		if s.has("etcd") {
			return errors.New("etcd is still set up")
		}
		if s.asides[reset.Token] == nil {
			s.asides[reset.Token] = s.data
		}
		if s.data = nil; reset.Name == "" {
			return nil
		}
		if db := a.live(); db != nil {
			a.violate("etcd is founded again on %s while the old one still serves", s.name())
		}
		db := &database{members: []world.EtcdMember{{ID: uint64(a.next()), Name: reset.Name, PeerURL: reset.PeerURL}}}
		if i, err := strconv.Atoi(reset.Blob); err == nil {
			db.contents = a.backups[i].clone()
			a.acknowledged = db.writes
		} else if old := s.asides[reset.Token]; old != nil {
			db.contents = old.db.clone()
		} else {
			return errors.New("there is no data to recover")
		}
		s.data, a.databases = &membership{db, db.members[0].ID}, append(a.databases, db)
		return nil
	})
}

func (a agents) Record(ctx context.Context, target world.Server) (seen world.Seen[*world.Record], err error) {
	err = a.read(ctx, "read the record on "+target.ID, func() error {
		s, err := a.dial(target, false)
		if seen = world.None[*world.Record](); err == nil && s.record != nil {
			seen = world.Have(s.record.Clone())
		}
		return err
	})
	if err != nil {
		return world.Seen[*world.Record]{}, err
	}
	return seen, nil
}

type vote struct {
	owner  *process
	server *server
	lost   bool
}

func (a agents) Lock(ctx context.Context, target world.Server, _ string) (engine.Vote, int64, error) {
	v := &vote{owner: a.process}
	var revision int64
	if err := a.read(ctx, "lock "+target.ID, func() (err error) {
		if v.server, err = a.dial(target, false); err != nil {
			return err
		}
		if v.server.vote != nil {
			return engine.LockedError{Holder: "another"}
		}
		v.server.vote, revision = v, v.server.recordRevision()
		return nil
	}); err != nil {
		v.Release()
		return nil, 0, err
	}
	return v, revision, nil
}

func (v *vote) Held() bool {
	v.owner.Lock()
	defer v.owner.Unlock()
	return !v.lost
}

func (v *vote) Release() {
	v.owner.Lock()
	defer v.owner.Unlock()
	if v.server != nil && v.server.vote == v {
		v.server.loseVote()
	}
}

func (v *vote) Store(ctx context.Context, record *world.Record) error {
	err := v.owner.write(ctx, "store the record on "+v.server.name(), false, func() error {
		if v.lost {
			return errors.New("the lock is lost")
		}
		v.server.record = record.Clone()
		return nil
	})
	if err != nil {
		v.Release()
	}
	return err
}
