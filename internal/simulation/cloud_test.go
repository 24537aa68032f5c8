package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// cloud deletes whatever it is asked to, so that nothing but the planner stands between Atoll and others' resources.
// The two sites share one project, and only site "a" has idempotency tokens.
type cloud struct {
	*process
	site string
}

func (c cloud) Project(context.Context) (string, error) { return "project", nil }

func (c cloud) Inventory(ctx context.Context) (inventory world.Inventory, err error) {
	err = c.read(ctx, "list "+c.site, func() error {
		inventory.Networks, inventory.Addresses, inventory.Balancers = slices.Clone(c.networks), slices.Clone(c.addresses), slices.Clone(c.balancers)
		for _, s := range c.servers {
			if !s.SSH.IsValid() {
				inventory.Servers = append(inventory.Servers, s.Server)
			}
		}
		return nil
	})
	if err != nil {
		return world.Inventory{}, err
	}
	return inventory, nil
}

func (c cloud) CreateNetwork(ctx context.Context, req provider.NetworkRequest) (world.Network, error) {
	made := make(chan world.Network, 1)
	err := c.write(ctx, "create network "+c.site, true, func() error {
		i := slices.IndexFunc(c.networks, func(n world.Network) bool { return n.Owner == req.Owner })
		if i < 0 {
			i, c.networks = len(c.networks), append(c.networks, world.Network{ID: fmt.Sprint("net-", c.next()), Owner: req.Owner, MTU: c.spec.Providers[c.site].MTU()})
		}
		c.networks[i].Open = req.Open
		made <- c.networks[i]
		return nil
	})
	return answer(made, err)
}

// answer takes an effect's result, which may come after its caller has gone.
func answer[T any](result <-chan T, err error) (value T, _ error) {
	if err != nil {
		return value, err
	}
	return <-result, nil
}

func (c cloud) DeleteNetwork(ctx context.Context, owner world.Owner, id string) error {
	return c.write(ctx, "delete network "+id, true, func() error {
		i := slices.IndexFunc(c.networks, func(n world.Network) bool { return n.ID == id })
		switch {
		case i < 0:
		case c.networks[i].Owner.ClusterID == foreignID:
			c.violate("another's network was deleted")
		case slices.ContainsFunc(c.servers, func(s *server) bool { return s.Tags.Owner == owner }) || (owner.Site == "a" && len(c.addresses)+len(c.balancers) > 0):
			return errors.New("the network has servers")
		default:
			c.networks = slices.Delete(c.networks, i, i+1)
		}
		return nil
	})
}

func (c cloud) CreateServer(ctx context.Context, req provider.ServerRequest) (world.Server, error) {
	made := make(chan world.Server, 1)
	err := c.write(ctx, "create server "+req.Tags.Machine, true, func() error {
		if i := slices.IndexFunc(c.servers, func(s *server) bool { return s.nonce == req.Nonce }); i >= 0 && c.site == "a" {
			made <- c.servers[i].Server
			return nil
		}
		if !slices.ContainsFunc(c.networks, func(n world.Network) bool { return n.ID == req.NetworkID && n.Owner == req.Tags.Owner }) {
			return errors.New("there is no such network of this owner")
		}
		address := c.newIP()
		n := c.serial
		s := &server{nonce: req.Nonce, image: req.Image, asides: map[string]*membership{}, Server: world.Server{
			// IDs do not sort by age.
			ID: fmt.Sprintf("srv-%03d", n*7919%1000), Tags: req.Tags, Address: address, PrivateAddress: address, Region: c.site, Zone: req.Zone, Size: req.Size,
			Translated: c.translates(c.site),
		}}
		if s.boot(); c.outOfStock {
			s.State, s.Fault = world.ServerFailed, "no valid host"
		}
		c.checkCreation(s)
		c.servers = append(c.servers, s)
		made <- s.Server
		return nil
	})
	return answer(made, err)
}

func (c cloud) StartServer(ctx context.Context, _ world.Owner, id string) (world.Server, error) {
	started := make(chan world.Server, 1)
	err := c.write(ctx, "start server "+id, true, func() error {
		s := c.find(id)
		switch {
		case s == nil:
			return errors.New("there is no such server")
		case s.foreign:
			c.violate("another's server %s was started", id)
		case s.State == world.ServerStopped:
			s.boot()
		}
		started <- s.Server
		return nil
	})
	return answer(started, err)
}

func (c cloud) DeleteServer(ctx context.Context, _ world.Owner, id string) error {
	if err := c.locked(func() error { c.checkWanted(c.find(id)); return nil }); err != nil {
		return err
	}
	return c.write(ctx, "delete server "+id, true, func() error {
		if s := c.find(id); s != nil {
			c.checkDeletion(s)
			c.remove(s)
		}
		return nil
	})
}

func (r *reality) remove(s *server) {
	s.loseVote()
	r.servers = slices.DeleteFunc(r.servers, func(other *server) bool { return other == s })
	r.forgetHolders()
}

const foreignID = "another cluster"

// addNamesake puts a cluster beside this one whose every name is the same.
func (r *reality) addNamesake() {
	owner := world.Owner{ClusterID: foreignID, ClusterName: r.spec.Name, Site: "a"}
	r.networks = append(r.networks, world.Network{ID: "foreign-net", Owner: owner, MTU: 1500})
	for i, state := range []world.ServerState{world.ServerRunning, world.ServerStopped} {
		tags := world.ServerTags{Owner: owner, Machine: fmt.Sprint("sim-web-", 1+8*i), Pool: "web", Role: "worker", Slot: 20 + i}
		r.servers = append(r.servers, &server{foreign: true, Server: world.Server{ID: fmt.Sprint("foreign-", i), Tags: tags, State: state}})
	}
}
