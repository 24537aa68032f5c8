package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/world"
)

func (a *app) backupRestoreCommand() *cobra.Command {
	c := change{verb: "apply"}
	cmd := &cobra.Command{
		Use:   "restore ID|latest",
		Short: "Put the cluster's data back as it was at a backup",
		Long: "Put the cluster's data back as it was at a backup, on a live cluster or with no\n" +
			"control-plane machine left. Whatever was written since the backup is lost.",
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.rebuild(cmd.Context(), c, "All that was written since the backup is lost.", func(ctx context.Context, s *session, _ *world.World) error {
				return s.aimAtBackup(ctx, args[0])
			})
		},
	}
	c.register(cmd)
	return cmd
}

// aimAtBackup reads the whole backup first, so that a damaged one changes nothing.
func (s *session) aimAtBackup(ctx context.Context, wanted string) error {
	ctx, cancel := context.WithTimeout(ctx, backupLimit)
	defer cancel()
	store, err := s.backupStore()
	if err != nil {
		return err
	}
	id, err := store.Resolve(ctx, wanted)
	if err != nil {
		return err
	}
	manifest, snapshot, err := store.Open(ctx, id)
	if err != nil {
		return err
	}
	snapshot.Close()
	if s.goal.BackupRecord, err = world.ParseRecord(manifest.Record); err != nil {
		return fmt.Errorf("the record in backup %s: %w", id, err)
	}
	s.goal.Rebuild.Backup, s.goal.Rebuild.Kubernetes = id, manifest.Kubernetes
	return nil
}

func (a *app) recoverCommand() *cobra.Command {
	c := change{verb: "apply"}
	var survivor string
	cmd := &cobra.Command{
		Use:   "recover --from-machine NAME",
		Short: "Rebuild etcd's lost quorum from one surviving machine",
		Long: "Rebuild etcd's lost quorum from one surviving machine. Control-plane machines that\n" +
			"do not answer are deleted and replaced, and the others join again.",
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if survivor == "" {
				return fmt.Errorf("name the survivor with --from-machine; see %s", a.commandLine("machine list"))
			}
			return a.rebuild(cmd.Context(), c, "Writes that "+survivor+" had not received are lost.", func(_ context.Context, s *session, w *world.World) error {
				s.goal.Rebuild.Survivor = survivor
				return checkMachine(w, survivor)
			})
		},
	}
	cmd.Flags().StringVar(&survivor, "from-machine", "", "the control-plane machine whose data to keep")
	c.register(cmd)
	return cmd
}

func (a *app) rebuild(ctx context.Context, c change, warning string, aim func(context.Context, *session, *world.World) error) error {
	return a.withCluster(ctx, func(s *session, w *world.World) error {
		if err := aim(ctx, s, w); err != nil {
			return err
		}
		s.goal.Rebuild.Token = time.Now().UTC().Format("20060102T150405.000Z")
		c.askForName(warning, s.goal.Spec.Name)
		c.success = a.applied(s, w)
		return a.carryOut(ctx, s, w, c)
	})
}
