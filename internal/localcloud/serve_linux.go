package localcloud

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"github.com/atoll-project/atoll/internal/localcloud/cgroup"
	"github.com/atoll-project/atoll/internal/localcloud/cloud"
	"github.com/atoll-project/atoll/internal/localcloud/process"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

const (
	// idleLimit is how long a server of an empty cloud waits for the client that started it.
	idleLimit   = 2 * time.Second
	drainLimit  = 5 * time.Second
	headerLimit = 30 * time.Second
)

// serve is the API server. It lives until the cloud holds nothing, and may be
// killed at any moment.
func serve(ctx context.Context, self process.Program, dir state.Dir) error {
	parent, err := process.AwaitRelease("atoll-cloud", 0)
	if err != nil {
		return err
	}
	err = runServer(ctx, self, dir, func() { parent.Answer(nil) })
	parent.Answer(err)
	return err
}

// runServer returns nil at once if the cloud has a server already.
func runServer(ctx context.Context, self process.Program, dir state.Dir, ready func()) error {
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return err
	}
	lock, err := os.Open(string(dir))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil
	} else if err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	if err := lock.Chmod(0o700); err != nil {
		return err
	}
	log, err := openLog(dir)
	if err != nil {
		return err
	}
	if err := cgroup.LeaveSession(); err != nil {
		log.Warn("the server stays in its caller's cgroup", "error", err)
	}
	endpoint := state.Endpoint{Token: rand.Text()}
	if endpoint.Process, err = process.Identify(os.Getpid()); err != nil {
		return err
	}
	if err := state.Write(dir.EndpointFile(), endpoint); err != nil {
		return err
	}
	// Listening first makes other clients queue, rather than start servers of their own.
	if err := os.RemoveAll(state.SocketPath(lock)); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", state.SocketPath(lock))
	if err != nil {
		return fmt.Errorf("listen in %s: %w", dir, err)
	}
	defer listener.Close()
	machinery, err := cloud.Open(ctx, dir, self, log)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: newHandler(machinery, endpoint.Token), ReadHeaderTimeout: headerLimit}
	inside, err := machinery.ListenInside(ctx)
	if err != nil {
		return fmt.Errorf("listen for the machines: %w", err)
	}
	failed := make(chan error, 2)
	for _, l := range []net.Listener{listener, inside} {
		go func() { failed <- server.Serve(l) }()
	}
	ready()

	idle := time.AfterFunc(idleLimit, machinery.RetireIfEmpty)
	defer idle.Stop()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-machinery.Retired():
	}
	draining, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	return errors.Join(server.Shutdown(draining), tidy(dir))
}

func openLog(dir state.Dir) (*slog.Logger, error) {
	file, err := os.OpenFile(dir.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	return slog.New(slog.NewTextHandler(file, nil)), debug.SetCrashOutput(file, debug.CrashOptions{})
}

// tidy leaves the directory itself, which is the lock.
func tidy(dir state.Dir) (err error) {
	for _, path := range []string{dir.Images(), dir.Machines(), dir.Balancers(), dir.Log(), dir.EndpointFile()} {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
