package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/release"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// change is one command that shows a plan, asks and runs it.
type change struct {
	// verb is the command, for the line that says how to go on.
	verb    string
	yes     bool
	timeout time.Duration
	// question is asked unless yes is set, and needs one of the answers.
	question string
	answers  []string
	// success describes the cluster afterwards.
	success func() string
}

// askForName is for a change that loses data, where a habitual "y" must not do.
func (c *change) askForName(warning, name string) {
	c.question, c.answers = fmt.Sprintf("%s Type %s to go on:", warning, name), []string{name}
}

func (c *change) register(cmd *cobra.Command) {
	c.question, c.answers = "Go ahead with this plan? [y/N]", []string{"y", "yes"}
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask")
	cmd.Flags().DurationVar(&c.timeout, "timeout", 0, "stop after this long, as in 20m (every wait also has its own deadline)")
}

// outcome is the JSON result of a change.
type outcome struct {
	// Steps are those that were done.
	plan.Plan
	Seconds float64 `json:"seconds"`
	Error   string  `json:"error,omitempty"`
}

func (a *app) applyCommand() *cobra.Command {
	var scope scope
	c := change{verb: "apply"}
	cmd := &cobra.Command{
		Use:     "apply",
		Short:   "Make the cluster match the spec",
		Long:    "Show the plan, ask, and run it. Apply returns when the cluster is healthy.\nIt is safe to stop at any point: the next apply goes on from there.",
		Example: "  atoll apply\n  atoll apply --yes --timeout 20m",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withScope(cmd.Context(), scope, func(s *session, w *world.World) error {
				c.success = a.applied(s, w)
				return a.carryOut(cmd.Context(), s, w, c)
			})
		},
	}
	scope.register(cmd)
	c.register(cmd)
	return cmd
}

func (a *app) applied(s *session, w *world.World) func() string {
	hadIdentity, wasBorn := w.Identity.Is == world.Present, w.Identity.Value.Born
	before, endpoint := engine.ControlPlanes(w), endpointURL(w)
	return func() string {
		text := fmt.Sprintf("Cluster %s is healthy, with %s.", s.goal.Spec.Name, spec.Counted(len(w.Names()), "machine"))
		if s.goal.InfrastructureOnly {
			text = fmt.Sprintf("The cloud resources of cluster %s are in place.", s.goal.Spec.Name)
		}
		if !hadIdentity || wasBorn != w.Identity.Value.Born {
			text += fmt.Sprintf("\nKeep %s (it is safe to commit), and back up your key %s, which alone opens it.", s.vault.Path(), s.vault.KeyPath())
		}
		// With no balancer a kubeconfig points at one control-plane machine, which may just have gone.
		gone := func(server world.Server) bool { return !slices.Contains(engine.ControlPlanes(w), server) }
		if w.Identity.Value.Born && (!wasBorn || endpoint != endpointURL(w) || (endpoint == "" && (len(before) == 0 || slices.ContainsFunc(before, gone)))) {
			text += "\nTo use the cluster: " + a.commandLine("kubeconfig --merge ~/.kube/config")
		}
		return text
	}
}

func (a *app) destroyCommand() *cobra.Command {
	c, scope := change{verb: "destroy"}, scope{destroy: true}
	cmd := &cobra.Command{
		Use:   "destroy",
		Short: "Remove all that the cluster owns",
		Long:  "Remove all that the cluster owns, also if it is half built or its API is down.\nThe identity is set aside under another name, not erased.",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withScope(cmd.Context(), scope, func(s *session, w *world.World) error {
				name := s.goal.Spec.Name
				c.askForName("This deletes the machines with their disks, and wipes static hosts.", name)
				c.success = func() string { return "Nothing is left of cluster " + name + "." }
				return a.carryOut(cmd.Context(), s, w, c)
			})
		},
	}
	cmd.Flags().StringSliceVar(&scope.forget, "forget", nil, "give up on the static host `NAME` if it cannot be reached, with all that is on it")
	c.register(cmd)
	return cmd
}

func (a *app) carryOut(ctx context.Context, s *session, w *world.World, c change) error {
	p, err := plan.Predict(s.goal, w, time.Now())
	if err != nil {
		return err
	}
	if a.json() {
		printPlan(a.log, p)
	} else {
		printPlan(a.out, p)
	}
	if p.Refused() {
		return refusal(p.Held)
	}
	if len(p.Steps) > 0 && !c.yes {
		if err := a.confirm(ctx, c.question, c.answers...); err != nil {
			return err
		}
	}
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("the --timeout of %s has passed", c.timeout))
		defer cancel()
	}
	started := time.Now()
	result := outcome{Plan: plan.Plan{Steps: []plan.Header{}, Held: []plan.Hold{}, Warnings: p.Warnings}}
	if !p.Empty() {
		result.Steps, err = a.run(ctx, s, w, p)
	}
	result.Seconds = time.Since(started).Round(100 * time.Millisecond).Seconds()
	if err != nil {
		if held, ok := errors.AsType[engine.HeldError](err); ok {
			result.Held = held.Holds
		}
		if ctx.Err() != nil && !errors.Is(err, context.Cause(ctx)) {
			err = context.Cause(ctx)
		}
		result.Error = err.Error()
		err = fmt.Errorf("%w\nWhat was done is kept. To go on, run: %s", err, a.commandLine(c.verb))
	}
	return errors.Join(err, report(a, result, func() {
		switch {
		case err == nil && p.Empty():
			fmt.Fprintln(a.out, c.success())
		case err == nil:
			fmt.Fprintf(a.out, "\nDone in %.1f s. %s\n", result.Seconds, c.success())
		}
	}))
}

// run fetches what the plan needs before anything is created, then runs it.
func (a *app) run(ctx context.Context, s *session, w *world.World, p plan.Plan) ([]plan.Header, error) {
	var artifacts []release.Artifact
	if len(p.Versions) > 0 {
		if _, err := s.fleet.Agent(s.arch()); err != nil {
			return []plan.Header{}, err
		}
		if s.goal.Spec.Controller.Enabled {
			if _, err := s.fleet.Atoll(s.arch()); err != nil {
				return []plan.Header{}, fmt.Errorf("the controller: %w", err)
			}
		}
	}
	for _, version := range p.Versions {
		artifacts = append(artifacts, release.For(version, s.goal.Source(w)).All()...)
	}
	fmt.Fprintln(a.log)
	if err := a.fetch(ctx, s, artifacts, slices.ContainsFunc(p.Steps, func(h plan.Header) bool { return h.Kind == plan.KindMachine && h.Action == plan.Create })); err != nil {
		return []plan.Header{}, err
	}
	board := newBoard(a.log)
	defer board.close()
	progress := newProgress(board)
	err := s.engine.Apply(ctx, s.goal, w, p, progress)
	return progress.finished.Steps, err
}
