//go:build linux

// Package balancer runs one balancer of the local cloud: a relay in a process of
// its own, inside the router. Like a machine, it does not need the cloud's server.
package balancer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/network"
	"github.com/atoll-project/atoll/internal/localcloud/process"
	"github.com/atoll-project/atoll/internal/localcloud/state"
	"github.com/atoll-project/atoll/internal/relay"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

// Command, followed by a Dir, must lead to Run.
const Command = "balance"

const changeLimit = 30 * time.Second

// Dir is a balancer's directory. Its methods that change it must not run concurrently.
type Dir string

// running is written before the process is released.
type running struct {
	Process process.ID `json:"process"`
	Source  netip.Addr `json:"source"`
}

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

func (d Dir) options() relay.Options {
	return relay.Options{Config: d.path("relay.json"), Status: d.path("status.json")}
}

// running is the zero value, which is never alive, if the file is missing.
func (d Dir) running() running {
	r, _ := state.Read[running](d.path("process.json"))
	return r
}

// Configure makes a relay's configuration of a balancer.
func Configure(b api.Balancer, site network.Site) []world.Front {
	front := world.Front{Balancer: b.ID, Addresses: append([]netip.Addr{b.Address}, b.Floating...), Listeners: slices.Clone(b.Listeners)}
	if b.Private && b.Link.Address.IsValid() {
		front.Addresses = []netip.Addr{b.Link.Address.Addr()}
		return []world.Front{front}
	}
	for i, l := range front.Listeners {
		if !b.Private {
			break
		}
		// The balancer's own address stands in for nobody, if no allowed range is in the site.
		allow := []netip.Prefix{netip.PrefixFrom(b.Address, 32)}
		for _, allowed := range l.Allow {
			if allowed.Overlaps(site.Subnet) && allowed.Bits() >= site.Subnet.Bits() {
				allow = append(allow, allowed)
			} else if allowed.Overlaps(site.Subnet) {
				allow = append(allow, site.Subnet)
			}
		}
		if len(l.Allow) == 0 {
			allow = append(allow, site.Subnet)
		}
		front.Listeners[i].Allow = allow
	}
	return []world.Front{front}
}

// Check says why the balancer does not serve a configuration, if it does not.
func (d Dir) Check(fronts []world.Front) error {
	if !d.running().Process.Alive() {
		return errors.New("it is stopped")
	}
	wanted, _ := json.Marshal(fronts) // Plain data always marshals.
	if have, _ := os.ReadFile(d.options().Config); string(have) != string(wanted) {
		return relay.ErrBehind
	}
	_, err := relay.ReadStatus(d.options())
	return err
}

// Up lists, by the names of its listeners, the backends that have passed their last check.
func (d Dir) Up(b api.Balancer) map[string][]string {
	status, _ := relay.ReadStatus(d.options()) // With none, no backend is up.
	up := map[string][]string{}
	for _, l := range b.Listeners {
		up[l.Name] = status.Up[world.Front{Balancer: b.ID}.ID(l)]
	}
	return up
}

// Serve starts the balancer or has it reload, and returns once it serves the configuration.
// Backends see its connections come from source.
func (d Dir) Serve(ctx context.Context, self process.Program, router *network.Router, source netip.Addr, fronts []world.Front) error {
	if d.running().Source != source {
		if err := d.Remove(ctx); err != nil {
			return err
		}
	}
	config, _ := json.Marshal(fronts) // Plain data always marshals.
	if err := errors.Join(os.MkdirAll(string(d), 0o700), renameio.WriteFile(d.options().Config, config, 0o600, renameio.WithTempDir(string(d)))); err != nil {
		return err
	}
	if id := d.running().Process; id.Alive() {
		if err := id.Signal(syscall.SIGHUP); err != nil {
			return err
		}
		return wait.For(ctx, "the balancer to reload", changeLimit, func(context.Context) error {
			err := d.Check(fronts)
			if err == nil || errors.Is(err, relay.ErrBehind) {
				return err
			}
			return wait.Final(err)
		})
	}
	cmd := self.Command(Command, string(d))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var child *process.Child
	if err := router.Do(func() (err error) { child, err = process.Start(cmd); return err }); err != nil {
		return fmt.Errorf("start the balancer: %w", err)
	}
	defer child.Close()
	go cmd.Wait() //nolint:errcheck // it reports through Release and its status
	if err := state.Write(d.path("process.json"), running{child.ID, source}); err != nil {
		return err
	}
	return child.Release(ctx)
}

// Remove ends the balancer and deletes its directory.
func (d Dir) Remove(ctx context.Context) error {
	id := d.running().Process
	if err := errors.Join(id.Signal(syscall.SIGKILL), id.Wait(ctx, "the balancer", changeLimit)); err != nil {
		return err
	}
	return os.RemoveAll(string(d))
}

// OpenRouter returns the router's namespace if the balancer holds it, or else nil.
func (d Dir) OpenRouter() *os.File { return d.running().Process.Open("ns/net") }

// Run is the balancer's process.
func Run(ctx context.Context, dir Dir) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	parent, err := process.AwaitRelease("atoll-balancer", 0)
	if err != nil {
		return err
	}
	options := dir.options()
	options.Source, options.Ready = dir.running().Source, func() { parent.Answer(nil) }
	err = relay.Run(ctx, options)
	parent.Answer(err)
	return err
}
