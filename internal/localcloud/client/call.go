package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/process"
	"github.com/atoll-project/atoll/internal/localcloud/state"
	"github.com/atoll-project/atoll/internal/wait"
)

// ServeCommand, followed by the cloud's directory, runs the server.
const ServeCommand = "serve"

const (
	callLimit = 5 * time.Minute
	exitLimit = time.Minute
	// maxLosses keeps a server that crashes on a request from being started for ever.
	maxLosses = 10
)

// request is idempotent, so it may be sent again when its answer is lost.
type request struct {
	method, path string
	body         []byte
	// foundsCloud is set if the request needs a server even in an empty cloud.
	foundsCloud bool
	// ifEmpty is the answer of an empty cloud otherwise.
	ifEmpty error
}

var errNoServer = errors.New("it is not listening")

func post[Result, Body any](ctx context.Context, c *Client, req request, body Body) (result Result, err error) {
	req.method = http.MethodPost
	if req.body, err = json.Marshal(body); err != nil {
		return result, err
	}
	return call[Result](ctx, c, req)
}

func call[Result any](ctx context.Context, c *Client, req request) (result Result, err error) {
	if c.inside != nil {
		answer, err := c.sendInside(ctx, req)
		if err != nil {
			return result, err
		}
		return result, json.Unmarshal(answer, &result)
	}
	var server process.ID
	losses := 0
	err = wait.For(ctx, "the local cloud's server", callLimit, func(ctx context.Context) error {
		stored, err := c.dir.Load()
		if err != nil {
			return wait.Final(err)
		}
		if stored.Empty() && !req.foundsCloud {
			return finalOrNil(req.ifEmpty)
		}
		answer, err := c.send(ctx, req, &server)
		if errors.Is(err, errNoServer) {
			if err := c.startServer(ctx, &server); err != nil {
				return wait.Final(fmt.Errorf("start the local cloud's server: %w", err))
			}
			answer, err = c.send(ctx, req, &server)
		}
		_, refused := errors.AsType[*api.Error](err)
		switch {
		case err == nil:
			return finalOrNil(json.Unmarshal(answer, &result))
		case errors.Is(err, errNoServer), api.Is(err, api.Closing):
			return err
		case refused && !api.Is(err, api.Unauthorized):
			return wait.Final(err)
		}
		// The server died, or another with a new token has taken its place.
		if losses++; losses == maxLosses {
			return wait.Final(fmt.Errorf("the local cloud's server keeps failing: %w; see %s", err, c.dir.Log()))
		}
		return err
	})
	if exitErr := c.awaitExit(ctx, server); err == nil {
		err = exitErr
	}
	return result, err
}

func finalOrNil(err error) error {
	if err == nil {
		return nil
	}
	return wait.Final(err)
}

// send makes one attempt, and notes in server which process it reached.
func (c *Client) send(ctx context.Context, req request, server *process.ID) ([]byte, error) {
	conn, err := c.dial(ctx)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, errNoServer
	} else if err != nil {
		return nil, err
	}
	defer conn.Close()
	// A server writes this before it listens.
	endpoint, err := state.Read[state.Endpoint](c.dir.EndpointFile())
	if err != nil {
		return nil, err
	}
	*server = endpoint.Process
	return exchange(ctx, conn, endpoint, req)
}

func (c *Client) sendInside(ctx context.Context, req request) ([]byte, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(c.inside.Gateway, api.InsidePort).String())
	if err != nil {
		return nil, fmt.Errorf("%w; any atoll command on the host starts the local cloud's server again", err)
	}
	defer conn.Close()
	return exchange(ctx, conn, state.Endpoint{Token: c.inside.Token}, req)
}

func exchange(ctx context.Context, conn net.Conn, endpoint state.Endpoint, req request) ([]byte, error) {
	message, err := http.NewRequestWithContext(ctx, req.method, "http://local"+req.path, bytes.NewReader(req.body))
	if err != nil {
		return nil, err
	}
	message.Header.Set("Authorization", "Bearer "+endpoint.Token)
	transport := http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	response, err := transport.RoundTrip(message)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode == http.StatusOK {
		return body, err
	}
	refusal := new(api.Error)
	if json.Unmarshal(body, refusal) != nil || refusal.Message == "" {
		return nil, api.Errorf(api.Internal, "the local cloud's server answered %s to %s; if an older Atoll started it, end process %d, which stops no machine", response.Status, req.path, endpoint.Process.PID)
	}
	return nil, refusal
}

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	dir, err := os.Open(string(c.dir))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return new(net.Dialer).DialContext(ctx, "unix", state.SocketPath(dir))
}

// startServer returns when a new server listens, or has found that another holds the lock.
func (c *Client) startServer(ctx context.Context, server *process.ID) error {
	select {
	case c.starting <- struct{}{}:
		defer func() { <-c.starting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if conn, err := c.dial(ctx); err == nil {
		return conn.Close()
	}
	cmd := c.program.Command(ServeCommand, string(c.dir))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	defer child.Close()
	go cmd.Wait() //nolint:errcheck // it reports through Release and its log
	*server = child.ID
	return child.Release(ctx)
}

// awaitExit waits for the server of a cloud that has become empty.
func (c *Client) awaitExit(ctx context.Context, server process.ID) error {
	empty := func() bool {
		stored, err := c.dir.Load()
		return err == nil && stored.Empty()
	}
	err := wait.For(ctx, "the empty local cloud's server to exit", exitLimit, func(context.Context) error {
		if server.Alive() && empty() {
			return fmt.Errorf("process %d is still there", server.PID)
		}
		return nil
	})
	if err != nil || server.Alive() {
		return err
	}
	return server.Wait(ctx, "the local cloud's server", exitLimit)
}
