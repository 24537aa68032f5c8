package sim

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/atoll-project/atoll/internal/localcloud/api"
)

// memory is a ground with nothing behind it. Every backend counts as up.
type memory struct {
	addresses *Addresses
	servers   map[string]api.Server
	balancers map[string]api.Balancer
}

// NewMemory returns a ground whose addresses lead nowhere.
func NewMemory() Ground {
	return &memory{NewAddresses(19), map[string]api.Server{}, map[string]api.Balancer{}}
}

func (m *memory) Inventory(context.Context) (api.Inventory, error) {
	return api.Inventory{Servers: slices.Collect(maps.Values(m.servers)), Balancers: slices.Collect(maps.Values(m.balancers))}, nil
}

func (m *memory) CreateServer(_ context.Context, req api.ServerRequest) (api.Server, error) {
	m.servers[req.Key] = api.Server{ID: req.Key, State: api.Running, Address: m.addresses.Next(false), Address6: m.addresses.Next(true)}
	return m.servers[req.Key], nil
}

func (m *memory) power(id string, state api.State) api.Server {
	s := m.servers[id]
	s.State, m.servers[id] = state, api.Server{ID: id, State: state, Address: s.Address, Address6: s.Address6}
	return s
}

func (m *memory) StartServer(_ context.Context, id string) (api.Server, error) {
	return m.power(id, api.Running), nil
}

func (m *memory) StopServer(_ context.Context, id string) error {
	m.power(id, api.Stopped)
	return nil
}

func (m *memory) DeleteServer(_ context.Context, id string) error {
	delete(m.servers, id)
	return nil
}

func (*memory) HostKeys(context.Context, string) ([]string, error) {
	public := make(ed25519.PublicKey, ed25519.PublicKeySize)
	rand.Read(public)
	key, err := ssh.NewPublicKey(public)
	if err != nil {
		return nil, err
	}
	return []string{strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))}, nil
}

func (*memory) PutAddress(_ context.Context, req api.Address) (api.Address, error) {
	req.ID = req.Key
	return req, nil
}

func (*memory) DeleteAddress(context.Context, string) error   { return nil }
func (*memory) PutGateway(context.Context, api.Gateway) error { return nil }

func (m *memory) PutBalancer(_ context.Context, b api.Balancer) (api.Balancer, error) {
	b.ID, b.Up = b.Key, map[string][]string{}
	b.Address = cmp.Or(m.balancers[b.ID].Address, m.addresses.Next(false))
	for _, l := range b.Listeners {
		for _, backend := range l.Backends {
			b.Up[l.Name] = append(b.Up[l.Name], backend.Name)
		}
	}
	m.balancers[b.ID] = b
	return b, nil
}

func (m *memory) DeleteBalancer(_ context.Context, id string) error {
	delete(m.balancers, id)
	return nil
}
