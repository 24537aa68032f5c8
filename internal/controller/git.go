package controller

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/atoll-project/atoll/internal/gitops"
	"github.com/atoll-project/atoll/internal/plan"
)

// pollGit only asks for a survey. What is applied is fetched there, so that it is never older than the record.
func (l *leader) pollGit(ctx context.Context) {
	var known gitops.Commit
	for asked := time.Now(); after(ctx, time.Second); {
		view := l.shared.view()
		if view.session == nil || view.session.Git == nil {
			l.note("repository")
			continue
		} else if time.Since(asked) < view.session.Git.Every.Duration {
			continue
		}
		head, err := view.session.Git.Head(ctx, known)
		l.note("repository", messages(err)...)
		if asked, known = time.Now(), head; err == nil && head.ID != view.commit && !view.record.Paused && time.Since(view.at) > time.Second {
			l.news.askForSurvey()
		}
	}
}

// followGit makes the last commit's spec the goal, with its own session and world, if an operator could apply it.
func (l *leader) followGit(ctx context.Context) {
	repository := l.session.Git
	if repository == nil || l.w.Record.Value.Paused {
		l.note("commit")
		return
	}
	head, err := repository.Head(ctx, l.commit)
	if l.note("repository", messages(err)...); err != nil {
		return
	}
	if l.commit, err = head, head.Fault; err == nil && !reflect.DeepEqual(head.Spec, l.session.Goal.Spec) {
		err = l.propose(ctx, head)
	}
	if err != nil {
		l.note("commit", fmt.Sprintf("commit %.12s is not applied: %v", head.ID, err))
	} else {
		l.note("commit")
		l.shared.applied(head.ID)
	}
	l.share(false)
}

func (l *leader) propose(ctx context.Context, head gitops.Commit) error {
	if !head.Spec.Controller.Enabled {
		return errors.New("the controller cannot remove itself; run atoll pause, and apply it as an operator")
	}
	current := l.w.Record.Value
	session, err := l.Open(head.Spec, current)
	if err != nil {
		return err
	}
	if err = session.Missing(); err != nil {
		session.Close()
		return fmt.Errorf("%w, after atoll pause", err)
	}
	w, err := observeWith(ctx, session, current)
	if err == nil && w.Record.Value.Revision != current.Revision {
		err = errors.New("an operator has applied meanwhile")
	}
	if err == nil {
		vetted := session.Goal
		vetted.FromGit = true
		var p plan.Plan
		p, err = plan.Predict(&vetted, w, time.Now())
		for _, hold := range p.Held {
			if hold.Refusal {
				err = errors.Join(err, errors.New(hold.String()))
			}
		}
	}
	if err != nil {
		session.Close()
		return err
	}
	l.Log.Info("applying a commit", "commit", head.ID)
	l.wire(session, "")
	l.w = w
	return nil
}
