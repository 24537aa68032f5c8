// Package cloudscale simulates the API of cloudscale.ch from its documented behaviour. It shares no type with the provider.
package cloudscale

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/sim"
)

// Options configures a simulator.
type Options struct {
	Ground sim.Ground
	// Each of Tokens has a project of its own. The other tokens are for the first.
	Tokens, SpareTokens, ReadOnlyTokens []string
}

type project struct {
	servers   []*server
	groups    []*group
	networks  []*network
	subnets   []*subnet
	routers   []*router
	floating  []*floatingIP
	balancers []*balancer
	pools     []*pool
	members   []*member
	listeners []*listener
	monitors  []*monitor
}

type grant struct {
	*project
	readOnly bool
}

// cloud serves one request at a time.
type cloud struct {
	mu        sync.Mutex
	ground    sim.Ground
	gate      *sim.Gate
	mux       *http.ServeMux
	grants    map[string]grant
	addresses *sim.Addresses
	// legs holds the addresses that balancers have in private networks, which the ground needs to be distinct.
	legs map[string]bool
}

// New returns the API behind its gate.
func New(options Options) *sim.Gate {
	c := &cloud{ground: options.Ground, mux: http.NewServeMux(), grants: map[string]grant{}, addresses: sim.NewAddresses(18), legs: map[string]bool{}}
	for _, token := range options.Tokens {
		c.grants[token] = grant{project: &project{}}
	}
	for _, token := range options.SpareTokens {
		c.grants[token] = c.grants[options.Tokens[0]]
	}
	for _, token := range options.ReadOnlyTokens {
		c.grants[token] = grant{c.grants[options.Tokens[0]].project, true}
	}
	c.handle("/", func(*call) error { return errNotFound() })
	for _, add := range []func(){c.catalogRoutes, c.networkRoutes, c.routerRoutes, c.serverRoutes, c.floatingRoutes, c.balancerRoutes, c.poolRoutes, c.listenerRoutes, c.monitorRoutes} {
		add()
	}
	c.gate = &sim.Gate{API: c.mux}
	return c.gate
}

// call is one request by one project.
type call struct {
	*cloud
	*project
	// ctx outlives the client, since a cloud finishes what it has accepted.
	ctx     context.Context
	request *http.Request
	body    []byte
	status  int
	answer  []byte
}

// refusal is an error of the API.
type refusal struct {
	status int
	// field is set for an error about one field, which has another form.
	field, text string
}

func (r refusal) Error() string { return r.text }

func errNotFound() error { return refusal{http.StatusNotFound, "", "Not found."} }

func bad(format string, args ...any) error {
	return refusal{http.StatusBadRequest, "", fmt.Sprintf(format, args...)}
}

func badField(field, text string) error { return refusal{http.StatusBadRequest, field, text} }

func required(field string, given bool) error {
	if given {
		return nil
	}
	return badField(field, "This field is required.")
}

func oneOf(field, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return cmp.Or(required(field, value != ""), badField(field, fmt.Sprintf("%q is not a valid choice.", value)))
}

func (c *cloud) handle(pattern string, do func(*call) error) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		now := &call{cloud: c, ctx: context.WithoutCancel(r.Context()), request: r, status: http.StatusNoContent}
		if err := now.serve(w, do); err != nil {
			problem, known := errors.AsType[refusal](err)
			if !known {
				problem = refusal{http.StatusInternalServerError, "", err.Error()}
			}
			if problem.field != "" {
				_ = reply(now, problem.status, map[string][]string{problem.field: {problem.text}})
			} else {
				_ = reply(now, problem.status, map[string]string{"detail": problem.text})
			}
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(now.status)
		_, _ = w.Write(now.answer) // It fails only if the client has gone.
	})
}

func (c *call) serve(w http.ResponseWriter, do func(*call) error) (err error) {
	token, isBearer := strings.CutPrefix(c.request.Header.Get("Authorization"), "Bearer ")
	granted, known := c.grants[token]
	switch {
	case !isBearer || !known:
		return refusal{http.StatusUnauthorized, "", "Invalid token."}
	case granted.readOnly && c.request.Method != http.MethodGet:
		return refusal{http.StatusForbidden, "", "You do not have permission to perform this action."}
	}
	if c.body, err = io.ReadAll(http.MaxBytesReader(w, c.request.Body, 1<<20)); err != nil {
		return bad("The request cannot be read: %v", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.project = granted.project
	return do(c)
}

func reply[T any](c *call, status int, body T) (err error) {
	c.status = status
	c.answer, err = json.Marshal(body)
	return err
}

// read refuses a field that the request does not have, so that a client's mistake shows.
func read[T any](c *call) (body T, err error) {
	decoder := json.NewDecoder(bytes.NewReader(c.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, bad("JSON parse error - %v", err)
	}
	return body, nil
}

// fields returns the request's keys with their values as they were sent.
func (c *call) fields() (all map[string]json.RawMessage) {
	_ = json.Unmarshal(c.body, &all) // read reports it.
	return all
}

// busyUntil is when a change that begins now ends.
func (c *call) busyUntil() time.Time {
	return time.Now().Add(time.Duration(c.gate.Faults().ChangingMS) * time.Millisecond)
}
