//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

const (
	hostKeyPath  = "/etc/ssh/atoll_host_key"
	hostCertPath = hostKeyPath + "-cert.pub"
	// With a HostKey line sshd no longer loads its default keys, the throwaway one among them.
	hostKeyConfig = "HostKey " + hostKeyPath + "\nHostCertificate " + hostCertPath + "\n"
)

// enrol makes the keys that never leave the machine, unless it has them.
func (a *Agent) enrol(ctx context.Context) error {
	if err := errors.Join(a.preflight(), a.meshStore().EnsureKey()); err != nil {
		return err
	}
	key := a.path(hostKeyPath)
	if !exists(key) {
		// Made aside, so that a crash leaves no half-written key.
		fresh := key + ".new"
		if err := errors.Join(removeIfThere(fresh), removeIfThere(fresh+".pub")); err != nil {
			return err
		}
		if _, err := output(ctx, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", fresh); err != nil {
			return err
		}
		if err := errors.Join(writeFile(key, []byte(readText(fresh)), 0o600), os.Remove(fresh), os.Remove(fresh+".pub")); err != nil {
			return err
		}
	}
	public, err := output(ctx, "ssh-keygen", "-y", "-f", key)
	if err != nil {
		return err
	}
	return a.reply(nodedoc.Enrolment{HostKey: public, Clock: time.Now()})
}

func (a *Agent) enrolHost() error {
	if err := errors.Join(a.preflight(), a.meshStore().EnsureKey()); err != nil {
		return err
	}
	return a.reply(nodedoc.Enrolment{Clock: time.Now()})
}

// trust makes sshd present the machine's own key, with the certificate on standard input.
func (a *Agent) trust(ctx context.Context) error {
	cert, err := io.ReadAll(a.in)
	if err != nil || len(cert) == 0 || cert[len(cert)-1] != '\n' {
		return errors.Join(errors.New("the host certificate did not arrive whole; run apply again"), err)
	}
	if err := writeFile(a.path(hostCertPath), cert, 0o644); err != nil {
		return err
	}
	if err := writeFile(a.path("/etc/ssh/sshd_config.d/00-atoll-host.conf"), []byte(hostKeyConfig), 0o644); err != nil {
		return err
	}
	if _, err := output(ctx, "systemctl", "try-reload-or-restart", service("ssh")); err != nil {
		return fmt.Errorf("%w\nthe journal of sshd ends:\n%s", err, journal(ctx, "ssh"))
	}
	return nil
}
