package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/atoll-project/atoll/internal/world"
)

func (v *Vault) recordPath() string { return v.stem + ".record.json" }

// Record reads the record of a cluster whose control plane cannot keep it yet.
func (v *Vault) Record(context.Context) (world.Seen[*world.Record], error) {
	data, err := os.ReadFile(v.recordPath())
	if errors.Is(err, fs.ErrNotExist) {
		return world.None[*world.Record](), nil
	}
	var record *world.Record
	if err == nil {
		record, err = world.ParseRecord(data)
	}
	if err != nil {
		return world.Seen[*world.Record]{}, fmt.Errorf("record %s: %w; restore it, or delete it and Atoll rebuilds it from the cloud's tags", v.recordPath(), err)
	}
	return world.Have(record), nil
}

// SaveRecord stores the record beside the identity.
func (v *Vault) SaveRecord(_ context.Context, record *world.Record) error {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	return writeDurably(v.recordPath(), append(data, '\n'))
}

// DropRecord removes the copy beside the identity, if there is one.
func (v *Vault) DropRecord(context.Context) error {
	if err := os.Remove(v.recordPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove the local record: %w; make its directory writable", err)
	}
	return nil
}
