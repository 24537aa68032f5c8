package cli

import (
	"cmp"
	"io"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/world"
)

type machineStatus struct {
	Name        string     `json:"name"`
	Pool        string     `json:"pool"`
	Role        string     `json:"role"`
	Provider    string     `json:"provider"`
	ID          string     `json:"id"`
	State       plan.Phase `json:"state"`
	Address     netip.Addr `json:"address"`
	MeshAddress netip.Addr `json:"meshAddress"`
	Version     string     `json:"version"`
}

func (a *app) machineCommand() *cobra.Command {
	return group("machine", "List machines, and reach, replace or reboot one",
		a.machineListCommand(), a.machineSSHCommand(), a.machineLogsCommand(),
		a.machineReplaceCommand(), a.machineRebootCommand(), a.machineForgetCommand())
}

func (a *app) machineListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the cluster's machines",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withCluster(cmd.Context(), func(s *session, w *world.World) error {
				machines := machinesOf(s.goal, w, plan.Assess(s.goal, w, time.Now()))
				return report(a, machines, func() { printMachines(a.out, machines) })
			})
		},
	}
}

func machinesOf(goal *plan.Goal, w *world.World, health plan.Health) []machineStatus {
	machines := []machineStatus{}
	for _, name := range w.Names() {
		server, _ := w.Server(name)
		entry, listed := w.Entry(name)
		if !listed {
			entry = world.EntryFromTags(server)
		}
		machines = append(machines, machineStatus{
			Name: name, Pool: entry.Pool, Role: entry.Role, Provider: entry.Site, ID: server.ID, State: health.Phases[name],
			Address: server.Reach(), MeshAddress: goal.Spec.Network.MeshAddress(entry.Slot), Version: w.Machines[name].Node.Value.Version,
		})
	}
	return machines
}

func printMachines(out io.Writer, machines []machineStatus) {
	rows := [][]string{{"NAME", "POOL", "ROLE", "PROVIDER", "STATE", "ADDRESS", "MESH", "VERSION"}}
	for _, m := range machines {
		address := "-"
		if m.Address.IsValid() {
			address = m.Address.String()
		}
		rows = append(rows, []string{m.Name, m.Pool, m.Role, m.Provider, string(m.State), address, m.MeshAddress.String(), cmp.Or(m.Version, "-")})
	}
	printTable(out, rows)
}
