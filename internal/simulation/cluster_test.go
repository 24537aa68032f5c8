package simulation

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

var errNoAPI = errors.New("no API server is ready")

type api struct{ *process }

func (p *process) reachAPI(via []world.Server) (*database, error) {
	for _, target := range via {
		if s, err := p.dial(target, false); err == nil && p.servesAPI(s) {
			return s.data.db, nil
		}
	}
	return nil, errNoAPI
}

func (n node) seen() world.Node {
	n.Silent = time.Since(n.heard) > nodeGrace
	n.Ready = !n.Silent
	return n.Node
}

func (a api) Read(ctx context.Context, via []world.Server, addons []render.Addon) (world.API, map[string]world.Node, error) {
	seen, nodes := world.API{Addons: map[string]world.Seen[bool]{}, DNSProblem: "no pod is ready"}, map[string]world.Node{}
	err := a.read(ctx, "read the API", func() error {
		db, err := a.reachAPI(via)
		if err != nil {
			return err
		}
		for _, addon := range addons {
			if seen.Addons[addon.Name] = world.None[bool](); db.addons[addon.Name] != "" {
				seen.Addons[addon.Name] = world.Have(db.addons[addon.Name] == addon.Manifest)
			}
		}
		for name, n := range db.nodes {
			nodes[name] = n.seen()
			seen.DNSReady = seen.DNSReady || (db.addons["dns"] != "" && nodes[name].Ready && n.Marks.PodCIDR != "")
		}
		return nil
	})
	return seen, nodes, err
}

func (a api) change(ctx context.Context, call string, via []world.Server, effect func(*database) error) error {
	// Like the real client, it sits out an API server that is restarting.
	return wait.For(ctx, "the API", time.Minute, func(ctx context.Context) error {
		err := a.write(ctx, call, false, func() error {
			db, err := a.reachAPI(via)
			if err != nil {
				return err
			}
			return effect(db)
		})
		if err == nil || errors.Is(err, errNoAPI) {
			return err
		}
		return wait.Final(err)
	})
}

func (a api) changeNode(ctx context.Context, call string, via []world.Server, name string, edit func(*node)) (seen world.Node, err error) {
	err = a.change(ctx, call+" "+name, via, func(db *database) error {
		n, exists := db.nodes[name]
		if !exists {
			return errors.New("there is no such Node")
		}
		edit(&n)
		db.nodes[name], seen = n, n.seen()
		return nil
	})
	return seen, err
}

func (a api) Mark(ctx context.Context, via []world.Server, name string, marks world.Marks) (world.Node, error) {
	return a.changeNode(ctx, "mark", via, name, func(n *node) {
		if !a.born() {
			a.violate("%s takes pods before the birth is on record", name)
		}
		n.Marks = marks
	})
}

func (a api) Uncordon(ctx context.Context, via []world.Server, name string) (world.Node, error) {
	return a.changeNode(ctx, "uncordon", via, name, func(n *node) { n.Cordon = world.Uncordoned })
}

func (a api) Drain(ctx context.Context, via []world.Server, name string, timeout time.Duration, force bool, _ func(string)) (world.Node, error) {
	blocked := false
	if _, err := a.changeNode(ctx, "cordon", via, name, func(n *node) { n.Cordon, blocked = world.Cordoned, a.budgetBlocks }); err != nil {
		return world.Node{}, err
	}
	if blocked {
		if err := pause(ctx, timeout); err != nil || !force {
			return world.Node{}, errors.Join(err, errors.New("a disruption budget blocks the drain"))
		}
	}
	return a.changeNode(ctx, "evict from", via, name, func(n *node) { n.Cordon = world.Drained })
}

func (a api) DeleteNode(ctx context.Context, via []world.Server, name string) error {
	return a.change(ctx, "delete the Node "+name, via, func(db *database) error {
		if slices.ContainsFunc(a.own(), func(s *server) bool {
			return s.name() == name && s.doc != nil && (!s.SSH.IsValid() || !a.asked["forget "+name])
		}) {
			a.violate("the Node of %s was deleted while its server exists", name)
		}
		if !db.nodes[name].Own && name == foreignNode {
			a.violate("another's Node was deleted")
		}
		delete(db.nodes, name)
		return nil
	})
}

const foreignNode = "sim-web-99"

func (a api) Apply(ctx context.Context, via []world.Server, addon render.Addon) error {
	return a.change(ctx, "apply "+addon.Name, via, func(db *database) error {
		db.addons[addon.Name] = addon.Manifest
		return nil
	})
}

// etcd, unlike the real one, does what it is told, so that only the planner keeps its quorum.
type etcd struct{ *process }

func (p *process) reachEtcd(via []world.Server) (*database, error) {
	for _, target := range via {
		if s, err := p.dial(target, false); err == nil && s.member() != nil && !s.member().Learner && p.hasQuorum(s.data.db) {
			return s.data.db, nil
		}
	}
	return nil, errors.New("no member answers with a quorum")
}

func (p *process) members(db *database, via []world.Server) world.Etcd {
	members := slices.Clone(db.members)
	for i := range members {
		if !slices.ContainsFunc(via, func(target world.Server) bool {
			s := p.find(target.ID)
			return s != nil && s.member() != nil && s.member().ID == members[i].ID
		}) {
			members[i].Problem = "it does not answer"
		}
	}
	return world.Etcd{Members: members}
}

func (e etcd) Read(ctx context.Context, via []world.Server) (seen world.Etcd, err error) {
	err = e.read(ctx, "read etcd", func() error {
		db, err := e.reachEtcd(via)
		if err == nil {
			seen = e.members(db, via)
		}
		return err
	})
	return seen, err
}

func (e etcd) change(ctx context.Context, call string, via []world.Server, effect func(*database)) (seen world.Etcd, err error) {
	err = e.write(ctx, call, false, func() error {
		db, err := e.reachEtcd(via)
		if err == nil {
			effect(db)
			seen = e.members(db, via)
		}
		return err
	})
	return seen, err
}

func (e etcd) AddLearner(ctx context.Context, via []world.Server, peerURL string) (world.Etcd, error) {
	return e.change(ctx, "add the learner "+peerURL, via, func(db *database) {
		if slices.ContainsFunc(db.members, func(m world.EtcdMember) bool { return m.Learner || m.PeerURL == peerURL }) {
			e.violate("%s is added beside a learner, or twice", peerURL)
		}
		db.members = append(db.members, world.EtcdMember{ID: uint64(e.next()), PeerURL: peerURL, Learner: true})
	})
}

func (e etcd) Promote(ctx context.Context, via []world.Server, id uint64) (world.Etcd, error) {
	return e.change(ctx, "promote "+strconv.FormatUint(id, 10), via, func(db *database) {
		// etcd itself promotes only a learner that is in step.
		for _, s := range e.servers {
			if m := s.member(); m != nil && m.ID == id {
				m.Learner = false
			}
		}
	})
}

func (e etcd) Remove(ctx context.Context, via []world.Server, id uint64) (world.Etcd, error) {
	return e.change(ctx, "remove the member "+strconv.FormatUint(id, 10), via, func(db *database) {
		db.members = slices.DeleteFunc(slices.Clone(db.members), func(m world.EtcdMember) bool { return m.ID == id })
	})
}

type backups struct{ *process }

func (b backups) Create(ctx context.Context, via []world.Server, record *world.Record, kubernetes string) (id string, err error) {
	err = b.write(ctx, "take a backup", false, func() error {
		db, err := b.reachEtcd(via)
		if err == nil {
			id, b.backups = strconv.Itoa(len(b.backups)), append(b.backups, snapshot{db.clone(), record, kubernetes})
		}
		return err
	})
	return id, err
}

func (b backups) Open(_ context.Context, id string) (string, io.ReadCloser, error) {
	return id, io.NopCloser(strings.NewReader("")), nil
}
