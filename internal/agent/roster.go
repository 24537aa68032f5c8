//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"syscall"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/atoll-project/atoll/internal/agent/mesh"
	"github.com/atoll-project/atoll/internal/nodedoc"
)

func (a *Agent) meshStore() mesh.Store { return mesh.Store{Dir: a.path(nodedoc.StateDir)} }

func (a *Agent) takeRoster(ctx context.Context) error {
	var roster nodedoc.Roster
	if err := json.NewDecoder(a.in).Decode(&roster); err != nil {
		return fmt.Errorf("read the roster: %w; run apply again", err)
	}
	if err := a.meshStore().Offer(roster); err != nil {
		return err
	}
	manager, err := connectSystemd(ctx)
	if err != nil {
		return err
	}
	defer manager.Close()
	// The signal only hurries the mesh, which may not be running yet.
	_ = manager.KillUnitWithTarget(ctx, service(nodedoc.MeshUnit), dbus.Main, int32(syscall.SIGUSR1))
	return nil
}
