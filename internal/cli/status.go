package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/backup"
	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/spec"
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
	trafficStatus
	Certificates *certificateStatus `json:"certificates"`
	Backups      backupStatus       `json:"backups"`
	// Controller is null if it is not enabled.
	Controller *controllerStatus `json:"controller"`
	// Pending counts the steps of the plan.
	Pending int         `json:"pending"`
	Held    []plan.Hold `json:"held"`
}

type controllerStatus struct {
	world.ControllerStatus
	Paused bool `json:"paused"`
}

func (c *controllerStatus) rows() [][]string {
	text := "none has led yet"
	if c.Leader != "" {
		text = "leads on " + c.Leader
	}
	if !c.LastPass.IsZero() {
		text += ", last pass " + ago(c.LastPass) + " ago"
	}
	if c.Commit != "" {
		text += fmt.Sprintf(", at commit %.12s", c.Commit)
	}
	if c.Paused {
		text = "paused; " + text
	}
	rows := [][]string{{"Controller", text}}
	for _, problem := range c.Problems {
		rows = append(rows, []string{"", printable(problem)})
	}
	return rows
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
	// Due is set once apply would renew it.
	Due bool `json:"due"`
}

type backupStatus struct {
	// Last is null if there is none.
	Last *backup.Info `json:"last"`
	// Problem says why a target could not be listed.
	Problem string `json:"problem,omitempty"`
}

func (s *session) backupStatus(ctx context.Context) (st backupStatus) {
	backups, err := s.listBackups(ctx, 5*time.Second)
	if err != nil {
		st.Problem = err.Error()
	}
	if len(backups) > 0 {
		st.Last = &backups[0]
	}
	return st
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the machines, etcd, balancers, names, certificates, the last backup, and what is held and why",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withCluster(cmd.Context(), func(s *session, w *world.World) error {
				p, err := plan.Predict(s.goal, w, time.Now())
				if err != nil {
					return err
				}
				st := statusOf(s.goal, w, p)
				if st.ID != "" {
					st.Backups = s.backupStatus(cmd.Context())
				}
				return report(a, st, func() { a.printStatus(st) })
			})
		},
	}
}

func statusOf(goal *plan.Goal, w *world.World, p plan.Plan) status {
	goal = goal.Effective(w)
	health := plan.Assess(goal, w, time.Now())
	st := status{
		Name: goal.Spec.Name, ID: w.Identity.Value.ClusterID, Healthy: health.Healthy,
		API:      apiStatus{URL: apiURL(w), Ready: w.API.Is == world.Present},
		Machines: machinesOf(goal, w, health), Etcd: etcdStatus{Members: []memberStatus{}},
		Pending: len(p.Steps), Held: p.Held, trafficStatus: trafficOf(goal.Spec, w, health),
	}
	if goal.Spec.Controller.Enabled && w.Record.Value != nil {
		st.Controller = &controllerStatus{*cmp.Or(w.API.Value.Controller, &world.ControllerStatus{Problems: []string{}}), w.Record.Value.Paused}
	}
	for _, m := range w.Etcd.Value.Members {
		st.Etcd.Members = append(st.Etcd.Members, memberStatus{Name: m.Name, Healthy: m.Problem == "", Leader: m.Leader, Learner: m.Learner, Problem: m.Problem})
	}
	for _, name := range w.Names() {
		for _, cert := range w.Machines[name].Agent.Value.Certificates {
			if st.Certificates == nil || cert.NotAfter.Before(st.Certificates.Expires) {
				st.Certificates = &certificateStatus{Expires: cert.NotAfter, Machine: name, Path: cert.Path, Due: goal.Due(cert, time.Now())}
			}
		}
	}
	return st
}

func endpointURL(w *world.World) string {
	if w.Record.Value == nil {
		return ""
	}
	return w.Record.Value.Endpoint.URL()
}

// apiURL leads to the API's balancer, or to a control-plane machine whose API is ready, or else to any that runs.
func apiURL(w *world.World) string {
	if url := endpointURL(w); url != "" {
		return url
	}
	server, ready := w.Server(w.API.Value.Through)
	if !ready {
		running := engine.ControlPlanes(w)
		if len(running) == 0 {
			return ""
		}
		server = running[0]
	}
	return "https://" + netip.AddrPortFrom(server.Reach(), nodedoc.APIPort).String()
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
	rows = append(rows, st.rows()...)
	if c := st.Certificates; c != nil {
		rows = append(rows, []string{"Certificates", a.describeCertificate(c)})
	}
	last := "none"
	if b := st.Backups.Last; b != nil {
		last = b.ID + ", " + ago(b.Taken) + " ago"
	}
	if st.Backups.Problem != "" {
		last += ", as far as is known: " + st.Backups.Problem
	}
	rows = append(rows, []string{"Last backup", last})
	if st.Controller != nil {
		rows = append(rows, st.Controller.rows()...)
	}
	if st.Pending > 0 {
		rows = append(rows, []string{"Pending", spec.Counted(st.Pending, "step") + "; see " + a.commandLine("plan")})
	}
	fmt.Fprintln(a.out)
	printTable(a.out, rows)
	printHolds(a.out, st.Held)
}

func (a *app) describeCertificate(c *certificateStatus) string {
	text := fmt.Sprintf("the first expires at %s, in %s", c.Expires.Format(time.RFC3339), roughly(time.Until(c.Expires)))
	if time.Until(c.Expires) <= 0 {
		text = fmt.Sprintf("the first has expired, %s ago", ago(c.Expires))
	}
	if c.Due {
		return text + "; to renew them, run " + a.commandLine("apply")
	}
	return text
}
