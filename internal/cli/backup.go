package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/backup"
	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// backupStore needs the identity to have been read.
func (s *session) backupStore() (*backup.Store, error) {
	id, err := s.vault.Current()
	if err != nil {
		return nil, err
	}
	key, err := age.ParseX25519Identity(id.Keys.Backup)
	if err != nil {
		return nil, fmt.Errorf("identity %s: its backup key is damaged; restore the file from version control", s.vault.Path())
	}
	settings := s.goal.Spec.Backups
	store := &backup.Store{ClusterName: id.Name, ClusterID: id.ClusterID, Key: key, Keep: settings.Keep.Duration, Targets: map[string]backup.Target{}}
	for name, target := range settings.Targets {
		if target.S3 != nil {
			store.Targets[name] = backup.NewS3(*target.S3, s.secret)
		} else if s.inside == nil {
			store.Targets[name] = backup.Directory(spec.PathFrom(s.file, target.Directory.Path))
		}
	}
	if len(store.Targets) == 0 {
		store.Targets["home"] = backup.Directory(filepath.Join(s.home, "backups"))
	}
	return store, nil
}

func (s *session) createBackup(ctx context.Context, via []world.Server, record *world.Record, kubernetes string) (backup.Info, error) {
	store, err := s.backupStore()
	if err != nil {
		return backup.Info{}, err
	}
	manifest := backup.Manifest{Taken: time.Now(), Kubernetes: kubernetes}
	if manifest.Record, err = json.Marshal(record); err != nil {
		return backup.Info{}, err
	}
	return store.Create(ctx, manifest, func(out io.Writer) error { return s.etcd.Snapshot(ctx, via, out) })
}

// engineBackups is the engine's view of the backups.
type engineBackups struct{ *session }

func (b engineBackups) Create(ctx context.Context, via []world.Server, record *world.Record, kubernetes string) (string, error) {
	info, err := b.createBackup(ctx, via, record, kubernetes)
	return info.ID, err
}

func (b engineBackups) Open(ctx context.Context, id string) (string, io.ReadCloser, error) {
	store, err := b.backupStore()
	if err != nil {
		return "", nil, err
	}
	manifest, snapshot, err := store.Open(ctx, id)
	return manifest.SHA256, snapshot, err
}

func (a *app) backupCommand() *cobra.Command {
	return group("backup", "Take, list and restore backups of etcd", a.backupCreateCommand(), a.backupListCommand(), a.backupRestoreCommand())
}

func (a *app) backupCreateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "create",
		Short: "Store an encrypted snapshot of etcd in every target, and verify it there",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), backupLimit)
			defer cancel()
			return a.withCluster(ctx, func(s *session, w *world.World) error {
				via := engine.ControlPlanes(w)
				if !w.Identity.Value.Born || w.Record.Value == nil || len(via) == 0 {
					return fmt.Errorf("cluster %s has no control plane that answers; see %s", s.goal.Spec.Name, a.commandLine("status"))
				}
				info, err := s.createBackup(ctx, via, w.Record.Value, engine.NewestVersion(w, via))
				if len(info.Targets) == 0 {
					return err
				}
				return errors.Join(err, report(a, info, func() {
					fmt.Fprintf(a.out, "Backup %s (%s) is stored and verified in: %s.\n", info.ID, byteSize(info.Size), strings.Join(info.Targets, ", "))
				}))
			})
		},
	}
}

const backupLimit = time.Hour

func byteSize(size int64) string { return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20)) }

func (s *session) listBackups(ctx context.Context, limit time.Duration) ([]backup.Info, error) {
	store, err := s.backupStore()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return store.List(ctx)
}

func (a *app) backupListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the backups, newest first",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withSession(cmd.Context(), func(s *session) error {
				if _, err := s.vault.Identity(cmd.Context()); err != nil {
					return err
				}
				backups, err := s.listBackups(cmd.Context(), 2*time.Minute)
				if backups == nil {
					return err
				}
				return errors.Join(err, report(a, backups, func() {
					rows := [][]string{{"ID", "AGE", "SIZE", "TARGETS"}}
					for _, b := range backups {
						rows = append(rows, []string{b.ID, ago(b.Taken), byteSize(b.Size), strings.Join(b.Targets, ", ")})
					}
					printTable(a.out, rows)
				}))
			})
		},
	}
}

func ago(t time.Time) string { return roughly(time.Since(t)) }

// roughly keeps the two largest units of a duration.
func roughly(d time.Duration) string {
	unit := time.Second
	switch {
	case d > 24*time.Hour:
		unit = time.Hour
	case d > time.Hour:
		unit = time.Minute
	}
	return spec.Duration{Duration: max(d.Truncate(unit), time.Second)}.String()
}
