// Package openstack is a thin face of OpenStack, for what a real one with no hypervisor cannot show:
// machines that boot, the ovn provider, and faults. It shares no type with the provider.
package openstack

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/atoll-project/atoll/internal/sim"
)

// Options configures a simulator.
type Options struct {
	Ground   sim.Ground
	Password string
	// Drivers lists Octavia's providers, the default first. With none there is no Octavia.
	Drivers []string
}

// The services' paths.
const (
	nova    = "/compute/v2.1"
	neutron = "/network/v2.0"
	glance  = "/image/v2"
	octavia = "/load-balancer/v2.0/lbaas"
)

// cloud has one project, and serves one request at a time.
type cloud struct {
	Options
	gate *sim.Gate
	mux  *http.ServeMux

	mu sync.Mutex
	// tokens counts the uses of each.
	tokens         map[string]int
	addresses      *sim.Addresses
	balancerWrites int

	servers      []*server
	serverGroups []*serverGroup
	networks     []*network
	subnets      []*subnet
	routers      []*router
	groups       []*securityGroup
	rules        []*rule
	ports        []*port
	floating     []*floatingIP
	balancers    []*balancer
	listeners    []*listener
	pools        []*pool
	members      []*member
	monitors     []*monitor
}

// New returns the API behind its gate.
func New(options Options) *sim.Gate {
	c := &cloud{Options: options, mux: http.NewServeMux(), tokens: map[string]int{}, addresses: sim.NewAddresses(19)}
	c.handle("/", func(*call) error { return refuse(http.StatusNotFound, "The resource could not be found.") })
	for _, add := range []func(){c.identityRoutes, c.catalogRoutes, c.serverRoutes, c.networkRoutes, c.securityRoutes, c.portRoutes, c.balancerRoutes, c.poolRoutes} {
		add()
	}
	c.gate = &sim.Gate{API: c.mux}
	return c.gate
}

// call is one request.
type call struct {
	*cloud
	// ctx outlives the client, since a cloud finishes what it has accepted.
	ctx     context.Context
	request *http.Request
	header  http.Header
	body    []byte
	status  int
	answer  []byte
}

// refusal is an error of the API.
type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (r refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

// refuseIf is for cmp.Or, which takes the first of several.
func refuseIf(wrong bool, status int, text string) error {
	if wrong {
		return refusal{status, text}
	}
	return nil
}

func (c *cloud) handle(pattern string, do func(*call) error) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		now := &call{cloud: c, ctx: context.WithoutCancel(r.Context()), request: r, header: w.Header(), status: http.StatusNoContent}
		if err := now.serve(w, do); err != nil {
			now.fail(err)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(now.status)
		_, _ = w.Write(now.answer) // It fails only if the client has gone.
	})
}

func (c *call) serve(w http.ResponseWriter, do func(*call) error) (err error) {
	if c.body, err = io.ReadAll(http.MaxBytesReader(w, c.request.Body, 1<<20)); err != nil {
		return refuse(http.StatusRequestEntityTooLarge, "%v", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkToken(); err != nil {
		return err
	}
	if err := do(c); err != nil || c.request.Method == http.MethodGet {
		return err
	}
	return c.wire()
}

func (c *call) isFor(service string) bool { return strings.HasPrefix(c.request.URL.Path, service) }

// fail answers in the form of the service that was asked.
func (c *call) fail(err error) {
	problem, known := errors.AsType[refusal](err)
	if !known {
		problem = refusal{http.StatusInternalServerError, err.Error()}
	}
	switch {
	case problem.Code == http.StatusUnauthorized:
		_ = reply(c, problem.Code, "error", problem)
	case c.isFor(octavia):
		_ = reply(c, problem.Code, "faultstring", problem.Message)
	case c.isFor(neutron):
		_ = reply(c, problem.Code, "NeutronError", problem)
	default:
		_ = reply(c, problem.Code, "computeFault", problem)
	}
}

// reply wraps the body in an object with one key, as all the services do.
func reply[T any](c *call, status int, key string, body T) (err error) {
	c.status = status
	c.answer, err = json.Marshal(map[string]T{key: body})
	return err
}

// decode refuses a field that the request does not have, so that a client's mistake shows.
func decode[T any](text []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return refuse(http.StatusBadRequest, "Invalid input: %v", err)
	}
	return nil
}

// read decodes one key of the request.
func read[T any](c *call, key string, into *T) error {
	var keys map[string]json.RawMessage
	if err := decode(c.body, &keys); err != nil {
		return err
	}
	return decode(keys[key], into)
}
