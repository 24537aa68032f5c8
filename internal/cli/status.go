package cli

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/world"
)

type status struct {
	Name string `json:"name"`
	// ID is empty if the cluster does not exist.
	ID       string          `json:"id"`
	Healthy  bool            `json:"healthy"`
	API      apiStatus       `json:"api"`
	Machines []machineStatus `json:"machines"`
	Etcd     etcdStatus      `json:"etcd"`
	// Addresses is keyed by the names of floating addresses, of which a spec has none so far.
	Addresses    struct{}           `json:"addresses"`
	Certificates *certificateStatus `json:"certificates"`
	// Pending counts the steps of the plan.
	Pending int         `json:"pending"`
	Held    []plan.Hold `json:"held"`
}

type apiStatus struct {
	URL   string `json:"url"`
	Ready bool   `json:"ready"`
}

type etcdStatus struct {
	Members []memberStatus `json:"members"`
}

type memberStatus struct {
	Name    string `json:"name"`
	Healthy bool   `json:"healthy"`
	Leader  bool   `json:"leader"`
	Learner bool   `json:"learner"`
	Problem string `json:"problem,omitempty"`
}

// certificateStatus is the certificate that expires first.
type certificateStatus struct {
	Expires time.Time `json:"expires"`
	Machine string    `json:"machine"`
	Path    string    `json:"path"`
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the machines, etcd, certificates, and what is held and why",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withSession(cmd.Context(), func(s *session) error {
				w, p, err := s.predict(cmd.Context())
				if err != nil {
					return err
				}
				if err := s.checkBinding(w); err != nil {
					return err
				}
				st := statusOf(s.goal, w, p)
				return report(a, st, func() { a.printStatus(st) })
			})
		},
	}
}

func statusOf(goal *plan.Goal, w *world.World, p plan.Plan) status {
	health := plan.Assess(goal, w)
	st := status{
		Name: goal.Spec.Name, ID: w.Identity.Value.ClusterID, Healthy: health.Healthy,
		API:      apiStatus{URL: apiURL(w), Ready: w.API.Is == world.Present},
		Machines: machinesOf(goal, w, health), Etcd: etcdStatus{Members: []memberStatus{}},
		Pending: len(p.Steps), Held: p.Held,
	}
	for _, m := range w.Etcd.Value.Members {
		st.Etcd.Members = append(st.Etcd.Members, memberStatus{Name: m.Name, Healthy: m.Problem == "", Leader: m.Leader, Learner: m.Learner, Problem: m.Problem})
	}
	for _, name := range w.Names() {
		for _, cert := range w.Machines[name].Agent.Value.Certificates {
			if st.Certificates == nil || cert.NotAfter.Before(st.Certificates.Expires) {
				st.Certificates = &certificateStatus{Expires: cert.NotAfter, Machine: name, Path: cert.Path}
			}
		}
	}
	return st
}

// apiURL leads to a control-plane machine whose API is ready, or else to any that runs.
func apiURL(w *world.World) string {
	server, ready := w.Server(w.API.Value.Through)
	if !ready {
		running := engine.ControlPlanes(w)
		if len(running) == 0 {
			return ""
		}
		server = running[0]
	}
	return "https://" + netip.AddrPortFrom(server.Address, nodedoc.APIPort).String()
}

func (a *app) printStatus(st status) {
	if st.ID == "" {
		fmt.Fprintf(a.out, "Cluster %s does not exist. To create it, run: %s\n", st.Name, a.commandLine("apply"))
		return
	}
	colours := paletteFor(a.out)
	verdict := colours.red("not healthy")
	if st.Healthy {
		verdict = colours.green("healthy")
	}
	fmt.Fprintf(a.out, "Cluster %s is %s.\n\n", st.Name, verdict)
	printMachines(a.out, st.Machines)
	rows := [][]string{{"API", "not ready"}}
	if st.API.Ready {
		rows[0][1] = st.API.URL
	}
	for _, m := range st.Etcd.Members {
		state := "healthy"
		switch {
		case !m.Healthy:
			state = m.Problem
		case m.Leader:
			state += ", leader"
		case m.Learner:
			state += ", learner"
		}
		rows = append(rows, []string{"etcd", m.Name + ": " + state})
	}
	if c := st.Certificates; c != nil {
		rows = append(rows, []string{"Certificates", fmt.Sprintf("the first expires on %s, in %s", c.Expires.Format(time.DateOnly), plural(int(time.Until(c.Expires).Hours()/24), "day"))})
	}
	if st.Pending > 0 {
		rows = append(rows, []string{"Pending", plural(st.Pending, "step") + "; see " + a.commandLine("plan")})
	}
	fmt.Fprintln(a.out)
	printTable(a.out, rows)
	printHolds(a.out, st.Held)
}
