package simulation

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/atoll-project/atoll/internal/world"
)

type vault struct{ *process }

func (v vault) Identity(context.Context) (seen world.Seen[world.Identity], err error) {
	err = v.locked(func() error {
		if seen = world.None[world.Identity](); v.identity != nil {
			seen = world.Have(*v.identity)
		}
		return nil
	})
	return seen, err
}

func (v vault) CreateIdentity(ctx context.Context, name string, projects map[string]string) (id world.Identity, err error) {
	err = v.write(ctx, "create identity", false, func() error {
		if v.identity != nil {
			v.violate("the identity was replaced")
		}
		v.identity = &world.Identity{ClusterID: fmt.Sprint("cluster-", v.next()), Name: name, KeyEpoch: 1, Projects: projects}
		id = *v.identity
		return nil
	})
	return id, err
}

func (v vault) UpdateIdentity(ctx context.Context, id world.Identity) error {
	return v.write(ctx, "update identity", false, func() error {
		if v.identity.Born && !id.Born {
			v.violate("the identity forgot the cluster's birth")
		}
		v.identity = &id
		return nil
	})
}

func (v vault) RetireIdentity(ctx context.Context) error {
	return v.write(ctx, "retire identity", false, func() error {
		v.identity, v.localRecord = nil, nil
		return nil
	})
}

func parse(data []byte) (world.Seen[*world.Record], error) {
	if data == nil {
		return world.None[*world.Record](), nil
	}
	record, err := world.ParseRecord(data)
	return world.Have(record), err
}

func (v vault) Record(context.Context) (seen world.Seen[*world.Record], err error) {
	err = v.locked(func() (err error) {
		seen, err = parse(v.localRecord)
		return err
	})
	return seen, err
}

func (v vault) SaveRecord(ctx context.Context, record *world.Record) error {
	return v.write(ctx, "save the record here", false, func() (err error) {
		v.localRecord, err = json.Marshal(record)
		return err
	})
}

func (v vault) DropRecord(ctx context.Context) error {
	var there bool
	if err := v.locked(func() error { there = v.localRecord != nil; return nil }); err != nil || !there {
		return err
	}
	return v.write(ctx, "drop the record here", false, func() error {
		v.localRecord = nil
		return nil
	})
}

func (v vault) Lock(context.Context, string) (func(), error) { return func() {}, nil }
