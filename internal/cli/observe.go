package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// observe reads the cluster, and finds the agents to compare its machines' with.
func (s *session) observe(ctx context.Context) (*world.World, error) {
	for _, arch := range architectures() {
		// An agent that is missing matters only to a machine that needs it, which then says so.
		if agent, err := s.fleet.Agent(arch); err == nil {
			s.goal.Agents[arch] = agent.SHA256
		}
		if s.goal.Spec.Controller.Enabled && !s.goal.Destroy {
			if atoll, err := s.fleet.Atoll(arch); err == nil {
				s.goal.Controllers[arch] = atoll.SHA256
			}
		}
	}
	s.hashSecrets(ctx)
	w, err := s.engine.Observe(ctx, s.goal)
	if err == nil {
		s.spareReadOnly(ctx, w)
	}
	return w, err
}

// observing makes a command of one that needs the cluster read, and has no plan to show a refusal in.
func observing(ctx context.Context, run func(*session, *world.World) error) func(*session) error {
	return func(s *session) error {
		w, err := s.observe(ctx)
		if err == nil {
			err = s.checkBinding(w)
		}
		if err != nil {
			return err
		}
		return run(s, w)
	}
}

func (a *app) withCluster(ctx context.Context, run func(*session, *world.World) error) error {
	return a.withSession(ctx, observing(ctx, run))
}

// checkBinding fails if the world is not that of the spec's own cluster.
func (s *session) checkBinding(w *world.World) error {
	_, holds := plan.Next(s.goal, w, time.Now())
	return refusal(slices.DeleteFunc(holds, func(h plan.Hold) bool { return h.Kind != plan.KindIdentity && h.Kind != plan.KindProvider }))
}

func refusal(holds []plan.Hold) error {
	var errs []error
	for _, hold := range holds {
		if hold.Refusal {
			errs = append(errs, fmt.Errorf("refused: %s", hold))
		}
	}
	return errors.Join(errs...)
}

// withApplied is for a command that must leave edits of the spec to apply: it goes by the spec in the record.
func (a *app) withApplied(ctx context.Context, run func(*session, *world.World) error) error {
	return a.withCluster(ctx, func(s *session, w *world.World) error {
		switch w.Record.Is {
		case world.Absent:
			return fmt.Errorf("cluster %s does not exist yet; run %s first", s.goal.Spec.Name, a.commandLine("apply"))
		case world.Unknown:
			return fmt.Errorf("the record of cluster %s cannot be read; see %s: %s", s.goal.Spec.Name, a.commandLine("status"), w.Record.Why())
		}
		applied := &spec.Cluster{}
		if err := json.Unmarshal(w.Record.Value.Spec, applied); err != nil {
			return fmt.Errorf("the spec in the record cannot be read: %w; use the Atoll that last applied (%s)", err, w.Record.Value.Atoll)
		}
		scoped := func(s *session, w *world.World) error {
			s.goal.InfrastructureOnly = !w.Identity.Value.Born
			return run(s, w)
		}
		if reflect.DeepEqual(applied, s.goal.Spec) {
			return scoped(s, w)
		}
		return a.withSpec(applied, observing(ctx, scoped))
	})
}
