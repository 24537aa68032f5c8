//go:build linux

package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/relay"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	trafficPath = nodedoc.StateDir + "/traffic.json"
	// serveLimit is how long HAProxy and the relay get to take a configuration.
	serveLimit = 15 * time.Second
)

// takeTraffic checks a machine's new part in the balancers before it touches the
// old one, and goes back to that if the new one does not come to serve.
func (a *Agent) takeTraffic(ctx context.Context) error {
	var traffic nodedoc.Traffic
	if err := json.NewDecoder(a.in).Decode(&traffic); err != nil {
		return fmt.Errorf("read the machine's part in the balancers: %w; run apply again", err)
	}
	if err := fillInLinks(&traffic); err != nil {
		return err
	}
	return a.inTurn(ctx, trafficPath, func(ctx context.Context, old *state) error {
		next, err := succeed(old, traffic.Document)
		if err != nil {
			return err
		}
		next.path, next.Model, next.Digest = trafficPath, traffic.Model, traffic.Digest
		if err := a.check(ctx, next); err != nil {
			return err
		}
		if err = a.serve(ctx, next); err == nil {
			return nil
		}
		old = cmp.Or(old, &state{Document: nodedoc.Document{Format: next.Format, ClusterID: next.ClusterID, Machine: next.Machine}})
		back, backErr := succeed(next, old.Document)
		if backErr == nil {
			back.path, back.Model, back.Digest = trafficPath, old.Model, old.Digest
			backErr = a.serve(ctx, back)
		}
		if backErr != nil {
			return fmt.Errorf("%w\nnor does the configuration before it serve: %w", err, backErr)
		}
		return fmt.Errorf("%w\nthe configuration before it is still in force", err)
	})
}

// check has each program judge a copy of its file.
func (a *Agent) check(ctx context.Context, s *state) error {
	if err := (&pass{Agent: a, state: s, thorough: true, attended: true}).installMissing(ctx); err != nil {
		return err
	}
	candidate := a.path(runDir, "candidate")
	defer os.Remove(candidate)
	for _, file := range s.Files {
		if len(file.Check) == 0 || readText(a.path(file.Path)) == file.Text {
			continue
		}
		if err := mark(candidate, file.Text); err != nil {
			return err
		}
		if _, err := output(ctx, append(slices.Clone(file.Check), candidate)...); err != nil {
			return fmt.Errorf("the new %s is refused, so nothing was changed: %w", file.Path, err)
		}
	}
	return nil
}

func (a *Agent) serve(ctx context.Context, s *state) error {
	if err := errors.Join(a.saveState(s), a.narrowRules(ctx, s)); err != nil {
		return err
	}
	if err := a.converge(ctx, s, false, true); err != nil {
		return err
	}
	var unit string
	err := wait.For(ctx, "the new configuration to serve", serveLimit, func(ctx context.Context) (err error) {
		_, unit, err = a.backendsUp(ctx, s)
		return err
	})
	if err != nil {
		return fmt.Errorf("%w; its journal ends:\n%s", err, journal(ctx, unit))
	}
	return nil
}

// narrowRules drops the firewall's rules that a state no longer has, ahead of the
// listeners that they lead to. New rules come only after their listeners.
func (a *Agent) narrowRules(ctx context.Context, s *state) error {
	i := slices.IndexFunc(s.Files, func(f nodedoc.File) bool { return f.Path == nodedoc.TrafficRules })
	before := strings.SplitAfter(readText(a.path(nodedoc.TrafficRules)), "\n")
	both := slices.DeleteFunc(slices.Clone(before), func(line string) bool { return i >= 0 && !strings.Contains(s.Files[i].Text, line) })
	if len(both) == len(before) {
		return nil
	}
	candidate := a.path(runDir, "candidate")
	defer os.Remove(candidate)
	if err := mark(candidate, strings.Join(both, "")); err != nil {
		return err
	}
	// This fails if the file has been tampered with, which the pass then repairs.
	_, _ = output(ctx, "/usr/sbin/nft", "--file", candidate)
	return nil
}

// backendsUp fails, and names the unit, unless all that serve run with the state's configuration.
func (a *Agent) backendsUp(ctx context.Context, s *state) (up map[string][]string, unit string, err error) {
	up = map[string][]string{}
	for _, file := range s.Files {
		var more map[string][]string
		switch file.Path {
		case nodedoc.HAProxyConfig:
			unit = nodedoc.HAProxyUnit
			more, err = a.askHAProxy(ctx, field(file.Text, "\tdescription "))
		case nodedoc.RelayConfig:
			var status relay.Status
			status, err = relay.ReadStatus(a.relayOptions())
			unit, more = nodedoc.RelayUnit, status.Up
		}
		if err != nil {
			return nil, unit, fmt.Errorf("%s does not serve: %w", unit, err)
		}
		for id, names := range more {
			up[id] = names
		}
	}
	return up, "", nil
}

func (a *Agent) relayOptions() relay.Options {
	return relay.Options{Config: a.path(nodedoc.RelayConfig), Status: a.path(nodedoc.RelayStatus)}
}

func (a *Agent) relay(ctx context.Context) error {
	options := a.relayOptions()
	options.Ready = func() { _, _ = daemon.SdNotify(false, daemon.SdNotifyReady) } // Unheard, it makes the start time out.
	return relay.Run(ctx, options)
}

// reportTraffic leaves drift out while the agent is busy, since that may be its own work.
func (a *Agent) reportTraffic(ctx context.Context, busy bool) (report world.TrafficReport, err error) {
	s, err := a.loadState(trafficPath)
	if s == nil || err != nil || s.Digest == "" {
		return report, err
	}
	if report.Digest = s.Digest; json.Unmarshal(s.Model, &report.Traffic) != nil {
		return world.TrafficReport{}, nil
	}
	links, err := networks()
	if err != nil {
		return report, err
	}
	for _, f := range report.Floating {
		if slices.ContainsFunc(links, func(n network) bool { return n.prefix.Addr() == report.Arriving(f.IP) }) {
			report.Held = append(report.Held, f.IP)
		}
	}
	manager, err := connectSystemd(ctx)
	if err != nil {
		return report, err
	}
	defer manager.Close()
	var problems []string
	if report.Up, _, err = a.backendsUp(ctx, s); err != nil {
		problems = append(problems, err.Error())
	}
	down, _, err := manager.down(ctx, s.Units)
	for _, unit := range down {
		problems = append(problems, strings.TrimSpace("unit "+unit.Name+" is down\n"+unit.Journal))
	}
	if len(problems) == 0 && !busy {
		problems = (&pass{Agent: a, state: s, systemd: manager}).drift(ctx)
	}
	report.Problem = strings.Join(problems, "; ")
	return report, err
}

// network is one address of an interface.
type network struct {
	link   string
	prefix netip.Prefix
}

func networks() (all []network, err error) {
	links, err := net.Interfaces()
	for _, link := range links {
		// A pod's interface may go between the two calls.
		addresses, _ := link.Addrs()
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && link.Flags&net.FlagLoopback == 0 {
				all = append(all, network{link.Name, prefix})
			}
		}
	}
	return all, err
}

// fillInLinks gives an address that is in no interface's network to the first address's, which is the machine's own.
func fillInLinks(traffic *nodedoc.Traffic) error {
	all, err := networks()
	usual := ""
	for _, address := range traffic.Links {
		link := usual
		if i := slices.IndexFunc(all, func(n network) bool { return n.prefix.Contains(address) }); i >= 0 {
			link = all[i].link
		}
		if usual = cmp.Or(usual, link); link == "" {
			return errors.Join(err, fmt.Errorf("no interface has the machine's address %s, so it cannot share a floating one; give the host's own address in the spec", address))
		}
		for i := range traffic.Files {
			traffic.Files[i].Text = strings.ReplaceAll(traffic.Files[i].Text, nodedoc.LinkOf(address), link)
		}
	}
	return err
}
