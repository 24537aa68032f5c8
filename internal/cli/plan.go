package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/world"
)

// scope says how far a plan reaches.
type scope struct {
	only         choice
	new, destroy bool
	forget       []string
}

func (s *scope) register(cmd *cobra.Command) {
	s.only.allowed = []string{"infrastructure"}
	s.only.register(cmd, cmd.Flags(), "only", "", "stop at the cloud's resources, and set up no machine")
	cmd.Flags().BoolVar(&s.new, "new", false, "make a new cluster although another of this name exists")
}

func (a *app) withScope(ctx context.Context, scope scope, run func(*session, *world.World) error) error {
	return a.withSession(ctx, func(s *session) error {
		s.goal.InfrastructureOnly, s.goal.New, s.goal.Destroy = scope.only.value != "", scope.new, scope.destroy
		s.goal.Abandon = scope.forget
		w, err := s.observe(ctx)
		if err != nil {
			return err
		}
		return run(s, w)
	})
}

func (a *app) planCommand() *cobra.Command {
	var scope scope
	var useExitCode bool
	cmd := &cobra.Command{
		Use:     "plan",
		Short:   "Show what apply would do, and change nothing",
		Example: "  atoll plan\n  atoll plan --exit-code -o json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withScope(cmd.Context(), scope, func(s *session, w *world.World) error {
				p, err := plan.Predict(s.goal, w, time.Now())
				if err != nil {
					return err
				}
				if err := report(a, p, func() { printPlan(a.out, p) }); err != nil {
					return err
				}
				if p.Refused() || p.Empty() || !useExitCode {
					return refusal(p.Held)
				}
				return exitCode(2)
			})
		},
	}
	scope.register(cmd)
	cmd.Flags().BoolVar(&useExitCode, "exit-code", false, "exit with 2 if there is any step or hold")
	return cmd
}
