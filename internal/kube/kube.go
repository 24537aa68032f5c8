// Package kube talks to a cluster's Kubernetes API, through a tunnel to a control-plane machine.
package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	fieldManager = "atoll"
	writeLimit   = time.Minute
	readyLimit   = 5 * time.Second
)

// Tunnel connects to a port on a machine's loopback.
type Tunnel func(ctx context.Context, server world.Server, port int) (net.Conn, error)

// API reaches whichever API server is ready. It is safe for concurrent use.
type API struct {
	tunnel      Tunnel
	credentials func() (*tls.Config, error)

	mu      sync.Mutex
	clients map[string]*client
	// lastReady is tried first, so that a dead machine costs its timeout once.
	lastReady string
}

type client struct {
	typed     *kubernetes.Clientset
	dynamic   *dynamic.DynamicClient
	transport *http.Transport
}

// New returns an API that asks for its credentials when it first needs them.
func New(tunnel Tunnel, credentials func() (*tls.Config, error)) *API {
	return &API{tunnel: tunnel, credentials: credentials, clients: map[string]*client{}}
}

func (a *API) client(server world.Server) (*client, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c := a.clients[server.ID]; c != nil {
		return c, nil
	}
	credentials, err := a.credentials()
	if err != nil {
		return nil, err
	}
	c := &client{transport: &http.Transport{
		TLSClientConfig:   credentials,
		ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return a.tunnel(ctx, server, nodedoc.APIPort)
		},
	}}
	config := &rest.Config{
		Host: fmt.Sprint("https://127.0.0.1:", nodedoc.APIPort), Transport: c.transport,
		UserAgent: fieldManager, QPS: -1, WarningHandler: rest.NoWarnings{},
	}
	if c.typed, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	if c.dynamic, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	a.clients[server.ID] = c
	return c, nil
}

// ready returns a client for the first of the machines whose API server is ready.
func (a *API) ready(ctx context.Context, via []world.Server) (*client, world.Server, error) {
	a.mu.Lock()
	order := make([]world.Server, 0, len(via))
	for _, server := range via {
		if order = append(order, server); server.ID == a.lastReady {
			order[0], order[len(order)-1] = server, order[0]
		}
	}
	a.mu.Unlock()
	if len(order) == 0 {
		return nil, world.Server{}, errors.New("no control-plane machine is up to be asked")
	}
	var failures []error
	for _, server := range order {
		c, err := a.client(server)
		if err == nil {
			err = c.checkReady(ctx)
		}
		if err == nil {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.lastReady = server.ID
			return c, server, nil
		}
		failures = append(failures, fmt.Errorf("the API server on %s is not ready: %w", server.Tags.Machine, err))
	}
	return nil, world.Server{}, errors.Join(failures...)
}

// Client is for the work that has no step.
func (a *API) Client(ctx context.Context, via []world.Server) (kubernetes.Interface, error) {
	c, _, err := a.ready(ctx, via)
	if err != nil {
		return nil, err
	}
	return c.typed, nil
}

// write repeats a request that is safe to repeat, through conflicts and API servers that restart.
func (a *API) write(ctx context.Context, via []world.Server, what string, request func(context.Context, *client) error) error {
	return wait.For(ctx, "the API to "+what, writeLimit, func(ctx context.Context) error {
		c, _, err := a.ready(ctx, via)
		if err == nil {
			err = request(ctx, c)
		}
		if apierrors.IsInvalid(err) || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
			return wait.Final(fmt.Errorf("%s: %w", what, err))
		}
		return err
	})
}

func (c *client) checkReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyLimit)
	defer cancel()
	body, err := c.typed.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).DoRaw(ctx)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// The connection may lead to a machine that has since restarted or has a new certificate.
		c.transport.CloseIdleConnections()
		return failed.Err
	}
	if checks := failingChecks(string(body)); err != nil && checks != "" {
		return errors.New("it is waiting for " + checks)
	}
	return err
}

// failingChecks picks the names out of lines such as "[-]etcd failed: reason withheld".
func failingChecks(readyz string) string {
	var names []string
	for line := range strings.SplitSeq(readyz, "\n") {
		if rest, failed := strings.CutPrefix(line, "[-]"); failed {
			name, _, _ := strings.Cut(rest, " ")
			names = append(names, strings.TrimPrefix(name, "poststarthook/"))
		}
	}
	return strings.Join(names, ", ")
}
