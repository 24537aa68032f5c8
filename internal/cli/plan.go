package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/plan"
)

// scope holds the flags that plan and apply share.
type scope struct {
	only choice
	new  bool
}

func (s *scope) register(cmd *cobra.Command) {
	s.only.allowed = []string{"infrastructure"}
	s.only.register(cmd, cmd.Flags(), "only", "", "stop at the cloud's resources, and set up no machine")
	cmd.Flags().BoolVar(&s.new, "new", false, "make a new cluster although another of this name exists")
}

func (s *scope) narrow(goal *plan.Goal) {
	goal.InfrastructureOnly, goal.New = s.only.value != "", s.new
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
			return a.withSession(cmd.Context(), func(s *session) error {
				scope.narrow(s.goal)
				w, err := s.observe(cmd.Context())
				if err != nil {
					return err
				}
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
