package controller

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	defragmentEvery = time.Minute
	choreLimit      = time.Hour
	// backupRetry is the longest wait after a backup that has failed.
	backupRetry = time.Minute
)

// doChores takes backups, also while the controller is paused, and defragments etcd. Neither needs the lock.
func (l *leader) doChores(ctx context.Context) {
	var backedUp, tried time.Time
	for defragmented := time.Now(); after(ctx, time.Second); {
		v := l.shared.view()
		if v.session == nil {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, choreLimit)
		if every := v.spec.Backups.Schedule(); every > 0 && time.Since(backedUp) >= every && time.Since(tried) >= min(every, backupRetry) {
			var err error
			tried = time.Now()
			backedUp, err = l.backUp(limited, v, every)
			l.note("backup", messages(err)...)
			l.metrics.lastBackup.Set(float64(max(backedUp.Unix(), 0)))
		}
		if time.Since(defragmented) >= defragmentEvery && v.calm && !v.record.Paused && !operatorHasLock() {
			machine, err := v.session.Defragment(limited, v.via)
			if l.note("etcd", messages(err)...); machine != "" && err == nil {
				l.Log.Info("etcd is defragmented", "machine", machine)
				l.events.Event(statusObject(), corev1.EventTypeNormal, "Defragmented", "etcd on "+machine+" is defragmented")
			}
			defragmented = time.Now()
		}
		cancel()
	}
}

// backUp returns the time of the last backup, which may be another leader's or an operator's.
func (l *leader) backUp(ctx context.Context, v view, every time.Duration) (time.Time, error) {
	// A target that cannot be listed must not keep the others from their backup.
	last, _ := v.session.LastBackup(ctx)
	if time.Since(last) < every {
		return last, nil
	}
	began := time.Now()
	id, err := v.session.Backup(ctx, v.via, l.record.Load(), v.kubernetes)
	if err != nil {
		return last, fmt.Errorf("the scheduled backup: %w", err)
	}
	l.Log.Info("a backup is stored", "backup", id)
	return began, nil
}
