package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/world"
)

// Export returns the controller's copy: the keys, with none of what changes over a cluster's life.
func (v *Vault) Export() (string, error) {
	id, err := v.Current()
	text, _ := json.Marshal(Identity{Format: Format, ClusterID: id.ClusterID, Name: id.Name, Born: true, Keys: id.Keys}) // Plain data always marshals.
	return string(text), err
}

// Handed is the controller's vault. Its bindings come from the record, and go back there with each write.
type Handed struct{ *Vault }

// OpenHanded reads the copy on this machine. record may be nil.
func OpenHanded(record *world.Record) (Handed, error) {
	var id Identity
	text, err := os.ReadFile(nodedoc.IdentityPath)
	if err != nil || json.Unmarshal(text, &id) != nil || id.Format != Format {
		return Handed{}, fmt.Errorf("%s is missing or damaged; the controller runs only on a control-plane machine, where atoll apply puts it", nodedoc.IdentityPath)
	}
	h := Handed{&Vault{current: &id}}
	if record != nil {
		h.Bind(record)
	}
	return h, nil
}

// Bind takes a record's bindings.
func (h Handed) Bind(record *world.Record) {
	_ = h.UpdateIdentity(context.Background(), world.Identity{Projects: record.Projects, Hosts: record.Hosts, Zones: record.Zones}) // It cannot fail.
}

// Identity implements the engine's vault, as do the methods below.
func (h Handed) Identity(context.Context) (world.Seen[world.Identity], error) {
	id, err := h.Current()
	return world.Have(id.public()), err
}

func (h Handed) UpdateIdentity(_ context.Context, public world.Identity) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	id := *h.current
	id.Projects, id.Hosts, id.Zones = public.Projects, public.Hosts, public.Zones
	h.current = &id
	return nil
}

var errOperatorsOnly = errors.New("that takes the identity's file, so an operator must run the command")

func (Handed) CreateIdentity(context.Context, string, map[string]string) (world.Identity, error) {
	return world.Identity{}, errOperatorsOnly
}

func (Handed) Record(context.Context) (world.Seen[*world.Record], error) {
	return world.None[*world.Record](), nil
}

func (Handed) RetireIdentity(context.Context) error            { return errOperatorsOnly }
func (Handed) SaveRecord(context.Context, *world.Record) error { return errOperatorsOnly }
func (Handed) DropRecord(context.Context) error                { return nil }
func (Handed) Lock(context.Context, string) (func(), error)    { return func() {}, nil }
