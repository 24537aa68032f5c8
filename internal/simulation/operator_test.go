package simulation

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// longestRun is more than any command may take, with all its deadlines.
const longestRun = 6 * time.Hour

var errDeclined = errors.New("the command does not apply to this cluster")

// operator runs commands as the CLI does.
type operator struct {
	*reality
	late sync.WaitGroup
	// well is set while nothing has gone wrong since an apply succeeded. A plan made then must come true.
	well bool
	// applied is the spec of the last command.
	applied *spec.Cluster
	tally   *tally
}

// aim sets what a command wants, once the cluster has been read.
type aim func(*plan.Goal, *world.World) error

func (o *operator) run(name string, f faults, goal plan.Goal, aim aim) error {
	ctx, cancel := context.WithTimeout(context.Background(), longestRun)
	defer cancel()
	o.Lock()
	goal.Spec, goal.New, goal.Atoll, goal.Agents, goal.DefaultSource = o.spec, true, "1.0.0", map[string]string{"amd64": "agent"}, spec.Upstream
	goal.Controllers = map[string]string{"amd64": "atoll"}
	o.seed++
	o.fullApply = o.fullApply || (!goal.InfrastructureOnly && !goal.Destroy)
	o.log("== atoll %s %+v", name, f)
	calm := o.well && f == faults{} && !o.budgetBlocks && !o.outOfStock && o.spec.Kubernetes.Flags.APIServer == nil
	p := &process{
		reality: o.reality, faults: f, goal: &goal, kill: cancel, late: &o.late,
		calls: map[string]int{}, done: plan.NewListing(), approved: map[string]bool{}, stages: map[string]world.Stage{},
	}
	o.Unlock()

	predicted, err := p.main(ctx, aim)

	o.Lock()
	defer o.Unlock()
	p.die()
	o.log("== ends: %v", err)
	if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		o.violate("%s did not end", name)
	}
	o.tally.add(p.done.Steps)
	// Which machines an edit removes depends on their Nodes, and no plan can see those inside a backup.
	calm = calm && (goal.Rebuild.Backup == "" || o.applied == o.spec)
	if calm && !goal.InfrastructureOnly && !errors.Is(err, errDeclined) {
		o.tally.compared++
		if goal.Rebuild.Backup != "" {
			// No plan can see the Nodes and add-ons inside a backup.
			unforeseen := func(h plan.Header) bool {
				return h.Kind == plan.KindNode || h.Kind == plan.KindAddon || h.Variant == "register" || h.Bookkeeping
			}
			predicted.Steps, p.done.Steps = slices.DeleteFunc(predicted.Steps, unforeseen), slices.DeleteFunc(p.done.Steps, unforeseen)
		}
		if want, got := titles(predicted.Steps), titles(p.done.Steps); err != nil || !slices.Equal(want, got) {
			o.violate("%s with no fault was to do\n  %s\nand did\n  %s\nwith the error %v", name, strings.Join(want, "\n  "), strings.Join(got, "\n  "), err)
		}
	}
	if !errors.Is(err, errDeclined) && name != "backup" {
		o.applied = o.spec
		o.well = err == nil && f == faults{} && !goal.InfrastructureOnly
		o.wounded = o.wounded && (err != nil || goal.InfrastructureOnly)
		o.rebuilding = o.rebuilding && (err != nil || goal.InfrastructureOnly)
	}
	return err
}

func (p *process) engine() *engine.Engine {
	return &engine.Engine{
		Vault: vault{p}, Machines: agents{p}, Kubernetes: api{p}, Etcd: etcd{p}, Backups: backups{p},
		Providers: map[string]provider.Provider{"a": cloud{p, "a"}, "b": cloud{p, "b"}, rackSite: rack{p}},
		Zones:     map[string]engine.Zone{zoneName: zone{p}},
	}
}

func (p *process) main(ctx context.Context, aim aim) (plan.Plan, error) {
	w, err := p.engine().Observe(ctx, p.goal)
	if err != nil {
		return plan.Plan{}, err
	}
	if aim != nil {
		if err := aim(p.goal, w); err != nil {
			return plan.Plan{}, err
		}
	}
	predicted, err := plan.Predict(p.goal, w, time.Now())
	p.Lock()
	if err != nil {
		p.violate("%v", err)
	}
	for _, step := range predicted.Steps {
		p.approved[step.Title()] = step.Destructive || p.approved[step.Title()]
	}
	for _, name := range w.Names() {
		entry, _ := w.Entry(name)
		p.stages[name] = entry.Stage
		p.condemned[name] = p.asked[name] && (entry.Fate != "" || (p.goal.Request.Machine == name && p.goal.Request.Fate != ""))
	}
	p.rebuilding = p.rebuilding || (p.goal.Rebuild.Token != "" && !predicted.Refused())
	p.Unlock()
	switch {
	case predicted.Refused():
		return predicted, fmt.Errorf("%w: %v", errDeclined, predicted.Held)
	case err != nil || predicted.Empty():
		return predicted, err
	}
	return predicted, p.engine().Apply(ctx, p.goal, w, predicted, p)
}

func titles(steps []plan.Header) []string {
	var all []string
	for _, step := range steps {
		all = append(all, step.Title())
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (o *operator) apply(f faults) error { return o.run("apply", f, plan.Goal{}, nil) }

// request picks a machine by its name or, with none, by a number.
func (o *operator) request(verb, name string, n int, f faults) error {
	return o.run(verb, f, plan.Goal{}, func(goal *plan.Goal, w *world.World) error {
		names := w.Names()
		if len(names) == 0 || w.Record.Is != world.Present {
			return errDeclined
		}
		if name == "" {
			name = pick(n, names...)
		}
		agent := w.Machines[name].Agent
		o.Lock()
		defer o.Unlock()
		switch goal.Request.Machine = name; {
		case verb == "replace":
			goal.Request.Fate, o.asked[name] = world.ToReplace, true
		case verb == "reboot" && agent.Is == world.Present:
			goal.Request.RebootFrom = agent.Value.BootID
		case verb == "forget" && agent.Is != world.Present:
			goal.Request.Fate, goal.Abandon, o.asked[name], o.asked["forget "+name] = world.ToForget, []string{name}, true, true
		default:
			return errDeclined
		}
		return nil
	})
}

func (o *operator) backUp() error {
	return o.run("backup", faults{}, plan.Goal{}, func(_ *plan.Goal, w *world.World) error {
		o.Lock()
		defer o.Unlock()
		via := engine.ControlPlanes(w)
		if db := o.live(); db != nil && o.born() && w.Record.Is == world.Present && len(via) > 0 {
			o.backups = append(o.backups, snapshot{db.clone(), w.Record.Value.Clone(), w.Machines[via[0].Tags.Machine].Agent.Value.Kubernetes})
		}
		return errDeclined
	})
}

// rebuild recovers from a survivor or, with none, restores the newest backup.
func (o *operator) rebuild(survivor string, f faults) error {
	return o.run("rebuild "+survivor, f, plan.Goal{}, func(goal *plan.Goal, _ *world.World) error {
		o.Lock()
		defer o.Unlock()
		goal.Rebuild = world.Rebuild{Token: fmt.Sprint("rebuild-", o.next()), Survivor: survivor}
		if newest := len(o.backups) - 1; survivor == "" && newest >= 0 {
			goal.Rebuild.Backup, goal.Rebuild.Kubernetes, goal.BackupRecord = strconv.Itoa(newest), o.backups[newest].kubernetes, o.backups[newest].record
		} else if survivor == "" {
			return errDeclined
		}
		return nil
	})
}

func (o *operator) command(e event) {
	// Whether a command succeeds is for the promises to judge.
	switch e.Command {
	case "apply":
		_ = o.apply(e.Faults)
	case "infrastructure":
		_ = o.run("apply --only", e.Faults, plan.Goal{InfrastructureOnly: true}, nil)
	case "replace", "reboot":
		_ = o.request(e.Command, "", e.N, e.Faults)
	case "backup":
		_ = o.backUp()
	case "restore":
		_ = o.rebuild("", e.Faults)
	}
}

var advice = regexp.MustCompile(`atoll (recover --from-machine|backup restore|machine forget) ([-\w]+)`)

// settle is an operator who applies, and follows the advice in the errors. It
// reports false only if the data is gone, and there is no backup.
func (o *operator) settle() bool {
	var err error
	for try := range 12 {
		if o.Lock(); try%3 == 2 && o.identity != nil {
			o.repairHosts()
		}
		o.Unlock()
		if err = o.apply(faults{}); err == nil {
			// A host that was given up is no longer the cluster's.
			o.Lock()
			defer o.Unlock()
			o.repairHosts()
			return true
		}
		// What is about the control plane as a whole comes last, and matters most.
		hints := advice.FindAllStringSubmatch(err.Error(), -1)
		if len(hints) == 0 {
			continue
		}
		switch hint := hints[len(hints)-1]; {
		case hint[1] == "machine forget":
			_ = o.request("forget", hint[2], 0, faults{})
		case hint[1] != "backup restore":
			_ = o.rebuild(hint[2], faults{})
		case len(o.backups) > 0:
			_ = o.rebuild("", faults{})
		default:
			if slices.ContainsFunc(o.own(), func(s *server) bool { return s.alive() && s.member() != nil && !s.member().Learner && s.record != nil }) {
				o.violate("a restore is advised although a member survives: %v", err)
			}
			return false
		}
	}
	o.violate("the cluster does not converge: %v", err)
	return false
}
