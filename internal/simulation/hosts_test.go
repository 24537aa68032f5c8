package simulation

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

const rackSite = "rack"

// rack is the static provider. Its servers are the claimed hosts, and one that is cut off is down.
type rack struct{ *process }

func (rack) Project(context.Context) (string, error) { return "hosts", nil }

func (r rack) bound() map[string]world.Claim {
	if r.identity == nil {
		return nil
	}
	return r.identity.Hosts
}

func (r rack) Inventory(ctx context.Context) (inventory world.Inventory, err error) {
	err = r.read(ctx, "list the hosts", func() error {
		inventory.Hosts = map[string]world.Vacancy{}
		asked := plan.Claims(r.goal.Spec)
		maps.DeleteFunc(asked, func(name string, _ world.Claim) bool {
			_, bound := r.bound()[name]
			return !bound && (r.goal.InfrastructureOnly || r.goal.Destroy)
		})
		for name := range asked {
			inventory.Hosts[name] = world.Vacancy{}
		}
		for _, s := range r.servers {
			_, bound := r.bound()[s.name()]
			_, wanted := asked[s.name()]
			switch listed := s.Server; {
			case !s.SSH.IsValid() || (!bound && !wanted):
			case s.alive():
				if inventory.Servers = append(inventory.Servers, listed); wanted {
					inventory.Hosts[s.name()] = world.Vacancy{ClaimedBy: s.Tags.Owner}
				}
			default:
				if listed.State, listed.Fault = world.ServerUnreachable, "no route to host"; bound {
					inventory.Servers = append(inventory.Servers, listed)
				}
				if wanted {
					inventory.Hosts[s.name()] = world.Vacancy{Problem: listed.Fault}
				}
			}
		}
		return nil
	})
	return inventory, err
}

func (r rack) CreateServer(ctx context.Context, req provider.ServerRequest) (claimed world.Server, err error) {
	err = r.write(ctx, "claim "+req.Tags.Machine, false, func() error {
		claim, bound := r.bound()[req.Tags.Machine]
		if !bound {
			r.violate("%s is claimed before the identity knows it", req.Tags.Machine)
		}
		if claimed = claim.Server(req.Tags); r.find(claimed.ID) == nil {
			r.servers = append(r.servers, &server{Server: claimed, asides: map[string]*membership{}, boots: r.next(), key: r.next()})
			name := req.Tags.Machine
			r.asked[name], r.asked["forget "+name], r.condemned[name] = false, false, false
		}
		return nil
	})
	return claimed, err
}

func (rack) StartServer(context.Context, world.Owner, string) (world.Server, error) {
	return world.Server{}, errors.New("a host cannot be started")
}

func (r rack) DeleteServer(ctx context.Context, _ world.Owner, id string) error {
	return r.write(ctx, "wipe "+id, false, func() error {
		switch s := r.find(id); {
		case s == nil:
		case !s.alive():
			return errors.New("no route to host")
		default:
			r.checkWanted(s)
			r.checkDeletion(s)
			r.remove(s)
		}
		return nil
	})
}

// repairHosts is an operator who switches hosts on again. One that was given up comes back installed anew.
func (r *reality) repairHosts() {
	for _, s := range r.own() {
		if _, bound := r.identity.Hosts[s.name()]; s.SSH.IsValid() && !s.alive() && !bound {
			r.remove(s)
		}
		s.cutOff = s.cutOff && !s.SSH.IsValid()
	}
}

func (r *reality) hostIsDown() bool {
	return slices.ContainsFunc(r.servers, func(s *server) bool { return s.SSH.IsValid() && !s.alive() })
}
