package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func (a *app) imageCommand() *cobra.Command {
	c := change{yes: true}
	load := &cobra.Command{
		Use:   "load FILE.tar",
		Short: "Put an OCI or Docker image archive on every node, present and future",
		Long: "Put an OCI or Docker image archive on every node, present and future.\n" +
			"Pods must not use imagePullPolicy: Always, which is the default for the tag latest.",
		Example: "  docker save -o app.tar app:1.0 && atoll image load app.tar",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withSession(cmd.Context(), func(s *session) error { return a.loadImage(cmd.Context(), s, args[0], c) })
		},
	}
	return group("image", "Put container images on the nodes, with no registry", load)
}

// observeApplied reads the cluster for a command that must leave edits of the spec to apply.
func (a *app) observeApplied(ctx context.Context, s *session) (*world.World, error) {
	w, err := s.observe(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.checkBinding(w); err != nil {
		return nil, err
	}
	switch w.Record.Is {
	case world.Absent:
		return nil, fmt.Errorf("cluster %s does not exist yet; run %s first", s.goal.Spec.Name, a.commandLine("apply"))
	case world.Unknown:
		return nil, fmt.Errorf("the record of cluster %s cannot be read; see %s: %s", s.goal.Spec.Name, a.commandLine("status"), w.Record.Why())
	}
	applied := &spec.Cluster{}
	if err := json.Unmarshal(w.Record.Value.Spec, applied); err != nil {
		return nil, fmt.Errorf("the spec in the record cannot be read: %w; use the Atoll that last applied (%s)", err, w.Record.Value.Atoll)
	}
	s.goal.Spec, s.goal.InfrastructureOnly = applied, !w.Identity.Value.Born
	return w, nil
}

func (a *app) loadImage(ctx context.Context, s *session, path string, c change) error {
	w, err := a.observeApplied(ctx, s)
	if err != nil {
		return err
	}
	image, err := s.store.AddImage(ctx, path)
	if err != nil {
		return err
	}
	for _, name := range w.Names() {
		if arch := w.Machines[name].Agent.Value.Host.Arch; arch != "" && len(image.Architectures) > 0 && !slices.Contains(image.Architectures, arch) {
			return fmt.Errorf("%s is for %s, and machine %s is %s; build it for that too", path, strings.Join(image.Architectures, ", "), name, arch)
		}
	}
	s.goal.Load = []world.Image{{SHA256: image.SHA256, References: image.References}}
	p, err := plan.Predict(s.goal, w, time.Now())
	if err != nil {
		return err
	}
	for _, step := range p.Steps {
		if step.Action != plan.Update || step.Disruption != plan.None || step.Kind == plan.KindMachine {
			return fmt.Errorf("the cluster has other work to do first (%s: %s); run %s", step.Title(), step.Reason, a.commandLine("apply"))
		}
	}
	c.verb = "image load " + path
	c.success = func() string { return "Every node has " + strings.Join(image.References, ", ") + "." }
	return a.carryOut(ctx, s, w, p, c)
}
