package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/world"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.pausingCommand("pause", true, "Stop the controller from changing anything; its backups go on", "The controller is paused. To let it go on, run atoll resume.")
}

func (a *app) resumeCommand() *cobra.Command {
	return a.pausingCommand("resume", false, "Let a paused controller go on", "The controller is at work.")
}

func (a *app) pausingCommand(verb string, paused bool, short, success string) *cobra.Command {
	return &cobra.Command{
		Use: verb, Short: short, Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withApplied(cmd.Context(), func(s *session, w *world.World) error {
				if !s.goal.Spec.Controller.Enabled || !w.Identity.Value.Born {
					return fmt.Errorf("cluster %s has no controller; enable it in the spec, and run %s", s.goal.Spec.Name, a.commandLine("apply"))
				}
				s.goal.Pause = &paused
				return a.carryOut(cmd.Context(), s, w, change{verb: verb, yes: true, success: func() string { return success }})
			})
		},
	}
}
