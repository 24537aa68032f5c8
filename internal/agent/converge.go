//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

const (
	// passEvery is how soon drift is noticed. The checks that start programs run every thoroughEvery passes.
	passEvery     = 5 * time.Second
	thoroughEvery = 12
	passLimit     = 30 * time.Minute
	// settledMark exists once a pass has ended since boot.
	settledMark = runDir + "/settled"
)

// repair is one way in which the machine differs from its document.
type repair struct {
	problem string
	fix     func(context.Context) error
}

// pass is one comparison of the machine with its document.
type pass struct {
	*Agent
	state    *state
	systemd  *systemd
	thorough bool
	// attended is set when an operator is waiting for the outcome.
	attended bool
}

// stage finds repairs without changing anything, so report and converge share it.
type stage func(context.Context) ([]repair, error)

func (p *pass) stages() []stage {
	return []stage{p.packages, p.modules, p.sysctls, p.oldUnits, p.files, p.units, p.images}
}

// drift says how the machine differs from the pass's document.
func (p *pass) drift(ctx context.Context) (problems []string) {
	for _, find := range p.stages() {
		repairs, err := find(ctx)
		if err != nil {
			problems = append(problems, err.Error())
		}
		for _, r := range repairs {
			problems = append(problems, r.problem)
		}
	}
	return problems
}

// converge stops at the first stage that fails, since later ones build on it.
func (p *pass) converge(ctx context.Context) error {
	for _, find := range p.stages() {
		repairs, err := find(ctx)
		if err != nil {
			return err
		}
		for _, r := range repairs {
			if !p.attended {
				p.logf("repairing: %s", r.problem)
			}
			if err := r.fix(ctx); err != nil {
				return fmt.Errorf("%s: %w", r.problem, err)
			}
		}
	}
	if len(p.state.OldFiles)+len(p.state.OldUnits) > 0 {
		p.state.OldFiles, p.state.OldUnits = nil, nil
		return p.saveState(p.state)
	}
	return nil
}

func (a *Agent) converge(ctx context.Context, s *state, thorough, attended bool) error {
	manager, err := connectSystemd(ctx)
	if err != nil {
		return err
	}
	defer manager.Close()
	p := &pass{Agent: a, state: s, systemd: manager, thorough: thorough, attended: attended}
	err = p.converge(ctx)
	if s.path == statePath && !exists(a.path(settledMark)) {
		err = errors.Join(err, mark(a.path(settledMark), ""))
	}
	return err
}

// takeTurn keeps passes of different processes apart.
func (a *Agent) takeTurn(ctx context.Context, limit time.Duration) (done func(), err error) {
	if err := os.MkdirAll(a.path(runDir), 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	turn := flock.New(a.path(runDir, "pass.lock"))
	if _, err := turn.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("wait for the agent to end its pass: %w; see journalctl -u %s", err, nodedoc.AgentUnit)
	}
	return func() { turn.Close() }, nil
}

// run repairs drift until it is stopped.
func (a *Agent) run(ctx context.Context) error {
	ticker := time.NewTicker(passEvery)
	defer ticker.Stop()
	for n := 0; ; n++ {
		// The first pass is quick, because a boot is waiting for it.
		thorough := n%thoroughEvery == 1
		err := errors.Join(a.unattendedPass(ctx, statePath, thorough), a.unattendedPass(ctx, trafficPath, thorough), a.endHungHAProxy(ctx))
		if err != nil && ctx.Err() == nil {
			a.logf("%v", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// inTurn runs a function alone, with the state stored at path, which may be nil.
func (a *Agent) inTurn(ctx context.Context, path string, run func(context.Context, *state) error) error {
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	done, err := a.takeTurn(ctx, passLimit)
	if err != nil {
		return err
	}
	defer done()
	s, err := a.loadState(path)
	if err != nil {
		return err
	}
	return run(ctx, s)
}

func (a *Agent) unattendedPass(ctx context.Context, path string, thorough bool) error {
	return a.inTurn(ctx, path, func(ctx context.Context, s *state) error {
		if s == nil {
			return nil
		}
		return a.converge(ctx, s, thorough, false)
	})
}

// apply takes a new document. It is stored before any of it is done, so that a later pass can finish it.
func (a *Agent) apply(ctx context.Context) error {
	var doc nodedoc.Document
	if err := json.NewDecoder(a.in).Decode(&doc); err != nil {
		return fmt.Errorf("read the node document: %w; run apply again", err)
	}
	return a.inTurn(ctx, statePath, func(ctx context.Context, old *state) error { return a.replace(ctx, old, doc) })
}

func (a *Agent) replace(ctx context.Context, old *state, doc nodedoc.Document) error {
	next, err := succeed(old, doc)
	if err != nil {
		return err
	}
	if !exists(a.path(statePath)) && !exists(a.path(nodedoc.MeshPath)) {
		if err := errors.Join(a.awaitCloudInit(ctx), portsFree(ctx, doc.Ports)); err != nil {
			return err
		}
	}
	if err := a.saveState(next); err != nil {
		return err
	}
	if err := a.converge(ctx, next, true, true); err != nil {
		return err
	}
	return a.collectGarbage(&next.Document)
}

func portsFree(ctx context.Context, ports []int) error {
	for _, port := range ports {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint(":", port))
		if err != nil {
			return fmt.Errorf("port %d is in use, and Kubernetes needs it; stop the program that ss -ltnp shows there", port)
		}
		listener.Close()
	}
	return nil
}

func (a *Agent) collectGarbage(doc *nodedoc.Document) error {
	used := map[string]bool{}
	for _, sum := range blobsOf(doc) {
		used[sum] = true
	}
	return errors.Join(prune(a.path(nodedoc.BlobDir), used), prune(a.path(importedDir), used))
}
