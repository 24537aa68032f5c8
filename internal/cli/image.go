package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/world"
)

func (a *app) imageCommand() *cobra.Command {
	load := &cobra.Command{
		Use:   "load FILE.tar",
		Short: "Put an OCI or Docker image archive on every node, present and future",
		Long: "Put an OCI or Docker image archive on every node, present and future.\n" +
			"Pods must not use imagePullPolicy: Always, which is the default for the tag latest.",
		Example: "  docker save -o app.tar app:1.0 && atoll image load app.tar",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withApplied(cmd.Context(), func(s *session, w *world.World) error { return a.loadImage(cmd.Context(), s, w, args[0]) })
		},
	}
	return group("image", "Put container images on the nodes, with no registry", load)
}

func (a *app) loadImage(ctx context.Context, s *session, w *world.World, path string) error {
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
	return a.carryOut(ctx, s, w, change{verb: "image load " + path, yes: true, success: func() string {
		return "Every node has " + strings.Join(image.References, ", ") + "."
	}})
}
