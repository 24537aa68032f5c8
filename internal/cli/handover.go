package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/atoll-project/atoll/internal/login"
	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/secret"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// The names of the controller's secrets that no spec refers to.
const localSecret = "local cloud"

func openStackSecret(site string) string  { return "openstack " + site }
func hostKeySecret(address string) string { return "host key " + address }

// handover is one secret that the controller needs.
type handover struct {
	read func(context.Context) (string, error)
	// constant is set for one that exists only later, and then never changes.
	constant bool
}

// hand notes a secret. The controller itself passes on what it was given.
func (s *session) hand(name string, read func() (string, error)) {
	if s.inside != nil {
		read = func() (string, error) { return secret.Handed(name) }
	}
	s.handovers[name] = handover{read: func(context.Context) (string, error) { return read() }}
}

func (s *session) secret(ref spec.Secret) (string, error) {
	if s.inside != nil {
		return secret.Handed(ref.Name())
	}
	return secret.Beside(s.file)(ref)
}

// newLogin also hands over what known_hosts has for the addresses that have no pinned key.
func (s *session) newLogin(l *login.Login, unpinned ...string) *login.Login {
	l.SpecPath, l.Secrets, l.Ask = s.file, s.secret, s.ask
	if s.inside != nil {
		l.Pinned = func(address string) (string, error) { return secret.Handed(hostKeySecret(address)) }
	}
	for _, address := range unpinned {
		s.hand(hostKeySecret(address), func() (string, error) { return l.KnownKey(address) })
	}
	return l
}

func (s *session) readHandover(ctx context.Context, name string) (string, error) {
	if h, known := s.handovers[name]; known {
		return h.read(ctx)
	}
	return "", fmt.Errorf("the spec no longer has %q; run the command again", name)
}

// hashSecrets tells the planner which of the controller's secrets have changed.
func (s *session) hashSecrets(ctx context.Context) {
	if s.goal.Secrets = map[string]string{}; !s.goal.Spec.Controller.Enabled {
		return
	}
	for name, h := range s.handovers {
		if h.constant {
			s.goal.Secrets[name] = name
		} else if value, err := h.read(ctx); err == nil {
			s.goal.Secrets[name] = fmt.Sprintf("%x", sha256.Sum256([]byte(value)))
		} else {
			s.goal.Secrets[name] = ""
		}
	}
}

// spareReadOnly keeps a token that can only read, as a reviewer has it, from showing as the controller's next one.
func (s *session) spareReadOnly(ctx context.Context, w *world.World) {
	for site, settings := range s.goal.Spec.Providers {
		checker, can := s.engine.Providers[site].(provider.WriteChecker)
		if !can || settings.Cloudscale == nil || w.Record.Value == nil {
			continue
		}
		name := settings.Cloudscale.Token.Name()
		if mark, known := w.Record.Value.Secrets[name]; known && mark.Digest != nodedoc.Digest(w.Identity.Value.ClusterID, s.goal.Secrets[name]) && checker.CheckWrite(ctx) != nil {
			s.goal.Secrets[name] = ""
		}
	}
}

func (s *session) missingSecrets(ctx context.Context) (err error) {
	for _, name := range slices.Sorted(maps.Keys(s.handovers)) {
		_, missing := s.handovers[name].read(ctx)
		err = errors.Join(err, missing)
	}
	return err
}
