package identity

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"filippo.io/age"
	"filippo.io/age/armor"
	"github.com/google/renameio/v2"

	"github.com/atoll-project/atoll/internal/world"
)

const (
	byteOrderMark = "\xef\xbb\xbf"
	restoreHint   = "restore it from version control or a backup"
)

// Vault keeps the identity of one spec. It is safe for concurrent use.
type Vault struct {
	// stem is the spec's path without its extension.
	stem    string
	keyPath string

	mu      sync.Mutex
	current *Identity
}

// NewVault does no I/O. home is the directory that holds the operator's key.
func NewVault(specPath, home string) *Vault {
	return &Vault{stem: strings.TrimSuffix(specPath, filepath.Ext(specPath)), keyPath: filepath.Join(home, "operator.key")}
}

// Path is the identity's file.
func (v *Vault) Path() string { return v.stem + ".identity.age" }

// KeyPath is the operator's key file.
func (v *Vault) KeyPath() string { return v.keyPath }

// Current returns the identity that was last read or written.
func (v *Vault) Current() (Identity, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.current == nil {
		return Identity{}, fmt.Errorf("there is no identity %s, so no cluster; run atoll apply, or put the file back", v.Path())
	}
	return *v.current, nil
}

// Keys returns the keys of the current identity.
func (v *Vault) Keys() (Keys, error) {
	id, err := v.Current()
	return id.Keys, err
}

// Identity reads the identity. It is absent only if its file does not exist.
func (v *Vault) Identity(context.Context) (world.Seen[world.Identity], error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	sealed, err := os.ReadFile(v.Path())
	if _, linkErr := os.Lstat(v.Path()); errors.Is(linkErr, fs.ErrNotExist) {
		v.current = nil
		return world.None[world.Identity](), nil
	}
	if err != nil {
		return world.Seen[world.Identity]{}, fmt.Errorf("read the identity: %w; check that the file is there and readable", err)
	}
	if v.current, err = v.open(sealed); err != nil {
		return world.Seen[world.Identity]{}, fmt.Errorf("identity %s: %w", v.Path(), err)
	}
	return world.Have(v.current.public()), nil
}

func (v *Vault) open(sealed []byte) (*Identity, error) {
	key, err := readOperatorKey(v.keyPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no key %s to open it; copy the key of whoever created the cluster there, or set ATOLL_HOME", v.keyPath)
	}
	if err != nil {
		return nil, err
	}
	var plain []byte
	reader, err := age.Decrypt(armor.NewReader(bytes.NewReader(bytes.TrimPrefix(sealed, []byte(byteOrderMark)))), key)
	if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
		return nil, fmt.Errorf("your key %s does not open it; use the key of whoever created the cluster, or if that is the one, the file is damaged: %s", v.keyPath, restoreHint)
	}
	if err == nil {
		plain, err = io.ReadAll(reader)
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged (%w); %s", err, restoreHint)
	}
	var id Identity
	err = json.Unmarshal(plain, &id)
	if id.Format > Format {
		return nil, fmt.Errorf("it has format %d and this Atoll reads format %d; use a newer Atoll", id.Format, Format)
	}
	if err != nil || !id.complete() {
		return nil, fmt.Errorf("it is damaged (it decrypts, but not to a whole identity); %s", restoreHint)
	}
	return &id, nil
}

// CreateIdentity makes a new cluster ID and keys, and the operator's key if there is none.
func (v *Vault) CreateIdentity(_ context.Context, name string, projects map[string]string) (world.Identity, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, err := os.Lstat(v.Path()); err == nil {
		return world.Identity{}, fmt.Errorf("identity %s has appeared since the plan; run apply again", v.Path())
	}
	operator, err := ensureOperatorKey(v.keyPath)
	if err != nil {
		return world.Identity{}, err
	}
	keys, err := NewKeys(name, time.Now())
	if err != nil {
		return world.Identity{}, err
	}
	id := &Identity{Format: Format, ClusterID: newClusterID(), Name: name, Projects: projects, Recipients: []string{operator.Recipient().String()}, Keys: keys}
	return id.public(), v.write(id)
}

// UpdateIdentity stores the parts that change over a cluster's life: its birth, and its projects, hosts and zones.
func (v *Vault) UpdateIdentity(_ context.Context, public world.Identity) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	id := *v.current
	id.Born, id.Projects, id.Hosts, id.Zones = public.Born, public.Projects, public.Hosts, public.Zones
	return v.write(&id)
}

func (v *Vault) write(id *Identity) error {
	recipients, err := age.ParseRecipients(strings.NewReader(strings.Join(id.Recipients, "\n")))
	if err != nil {
		return fmt.Errorf("identity %s: its operators' keys are damaged (%w); %s", v.Path(), err, restoreHint)
	}
	// Armour survives the line-end conversions of version control.
	var sealed bytes.Buffer
	armored := armor.NewWriter(&sealed)
	plain, err := age.Encrypt(armored, recipients...)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(plain).Encode(id), plain.Close(), armored.Close()); err != nil {
		return err
	}
	if err := writeDurably(v.Path(), sealed.Bytes()); err != nil {
		return err
	}
	v.current = id
	return nil
}

// RetireIdentity sets the identity aside under the cluster's ID, because backups need its keys.
func (v *Vault) RetireIdentity(ctx context.Context) error {
	if err := v.DropRecord(ctx); err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := os.Rename(v.Path(), fmt.Sprintf("%s.destroyed-%.8s.age", v.stem, v.current.ClusterID)); err != nil {
		return fmt.Errorf("set the identity aside: %w; make its directory writable and run destroy again", err)
	}
	v.current = nil
	return nil
}

func writeDurably(path string, data []byte) error {
	dir := filepath.Dir(path)
	err := renameio.WriteFile(path, data, 0o644, renameio.WithTempDir(dir))
	if err == nil {
		err = syncDir(dir)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w; its directory must be writable and have space", path, err)
	}
	return nil
}
