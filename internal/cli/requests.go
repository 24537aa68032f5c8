package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/world"
)

func (a *app) machineReplaceCommand() *cobra.Command {
	return a.requestCommand("replace", "Replace a machine: add a new one, then drain and delete this one",
		func(string, *world.Machine) (plan.Request, error) { return plan.Request{Fate: world.ToReplace}, nil })
}

func (a *app) machineRebootCommand() *cobra.Command {
	return a.requestCommand("reboot", "Drain a machine, reboot it, and put it back in service",
		func(name string, m *world.Machine) (plan.Request, error) {
			if m.Agent.Is != world.Present {
				return plan.Request{}, fmt.Errorf("machine %s does not answer, so it cannot be told to reboot; see %s", name, a.commandLine("status"))
			}
			return plan.Request{RebootFrom: m.Agent.Value.BootID}, nil
		})
}

func (a *app) machineForgetCommand() *cobra.Command {
	return a.requestCommand("forget", "Give up on a machine that cannot be reached: delete it with no drain, and replace it",
		func(name string, m *world.Machine) (plan.Request, error) {
			if m.Agent.Is == world.Present {
				return plan.Request{}, fmt.Errorf("machine %s answers, so it can be drained; run %s", name, a.commandLine("machine replace "+name))
			}
			return plan.Request{Fate: world.ToForget}, nil
		})
}

// requestCommand puts a wish for one machine on record, and runs the applied spec until it is met.
func (a *app) requestCommand(verb, short string, wish func(name string, m *world.Machine) (plan.Request, error)) *cobra.Command {
	c := change{verb: "apply"}
	cmd := &cobra.Command{
		Use:   verb + " NAME",
		Short: short,
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := args[0]
			return a.withApplied(cmd.Context(), func(s *session, w *world.World) (err error) {
				if err := checkMachine(w, name); err != nil {
					return err
				}
				if s.goal.Request, err = wish(name, w.Machines[name]); err != nil {
					return err
				}
				if s.goal.Request.Fate == world.ToForget {
					s.goal.Abandon = []string{name}
				}
				s.goal.Request.Machine, c.success = name, a.applied(s, w)
				return a.carryOut(cmd.Context(), s, w, c)
			})
		},
	}
	c.register(cmd)
	return cmd
}
