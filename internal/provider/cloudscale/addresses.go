package cloudscale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// leftTag names a balancer that has given the address up. The API cannot unassign
// one, so it goes on leading there until it gets another target.
const leftTag = "atoll-left"

func (f floatingIP) id() string { return f.Network.Addr().String() }

// holder is the balancer that has the address, or "".
func (f floatingIP) holder() string {
	if f.Tags[leftTag] == f.Balancer.UUID {
		return ""
	}
	return f.Balancer.UUID
}

func toAddress(f floatingIP) (world.Address, error) {
	a, err := f.Tags.Address()
	if err != nil {
		return a, fmt.Errorf("floating IP %s: %w", f.id(), err)
	}
	a.ID, a.IP, a.Global, a.Target = f.id(), f.Network.Addr(), f.Type == "global", cmp.Or(f.Server.UUID, f.Balancer.UUID)
	return a, nil
}

// PutAddress keeps the tags that others have put on an address.
func (p *Provider) PutAddress(ctx context.Context, req provider.AddressRequest) (world.Address, error) {
	put := p.allocate
	if req.ID != "" || req.IP.IsValid() {
		put = p.adopt
	}
	f, err := put(ctx, req)
	if err != nil {
		return world.Address{}, failed(err, "set up the floating IP", req.Name)
	}
	return toAddress(f)
}

func (p *Provider) allocate(ctx context.Context, req provider.AddressRequest) (floatingIP, error) {
	request := floatingRequest{object{Tags: provider.AddressTags(req.Address)}, 4, "regional", p.Spec.Region}
	if req.IPv6 {
		request.Version = 6
	}
	if req.Global {
		request.Type, request.Region = "global", ""
	}
	return ensure(ctx, p, floatingPath, request, amongOwn(p, floatingPath, req.Owner, func(f floatingIP) bool {
		a, _ := toAddress(f)
		return a.Name == req.Name && !a.Borrowed && a.IP.Is6() == req.IPv6 && a.Global == req.Global
	}))
}

func (p *Provider) adopt(ctx context.Context, req provider.AddressRequest) (floatingIP, error) {
	id := cmp.Or(req.ID, req.IP.String())
	f, err := cloudhttp.Get[floatingIP](ctx, p.api, floatingPath+"/"+id)
	switch {
	case cloudhttp.HasStatus(err, http.StatusNotFound):
		return f, fmt.Errorf("the project has no floating IP %s; correct ip, or leave it out to allocate one", id)
	case err != nil:
		return f, err
	case (req.ID != "" || f.Tags.IsAtolls()) && f.Tags.CheckOwner(req.Owner) != nil:
		return f, fmt.Errorf("%s: %w; take it out of the cluster that has it first", id, provider.ErrNotOwned)
	case !f.Network.IsSingleIP():
		return f, fmt.Errorf("%s is a whole network; borrow a single address", f.Network)
	}
	f.Tags = f.Tags.With(provider.AddressTags(req.Address))
	return f, patch(ctx, p, floatingPath, id, retag{f.Tags})
}

// DeleteAddress succeeds if the address is gone already, and fails while a balancer has it.
func (p *Provider) DeleteAddress(ctx context.Context, owner world.Owner, id string) error {
	f, err := fetch[floatingIP](ctx, p, floatingPath, owner, id)
	if f != nil && f.holder() != "" {
		err = fmt.Errorf("the balancer %s still has it; take it off that first", f.holder())
	} else if f != nil {
		err = p.delete(ctx, floatingPath, id)
	}
	return failed(err, "delete the floating IP", id)
}

// ReleaseAddress succeeds on an address that is no cluster's any more.
func (p *Provider) ReleaseAddress(ctx context.Context, owner world.Owner, id string) error {
	f, err := cloudhttp.Get[floatingIP](ctx, p.api, floatingPath+"/"+id)
	if cloudhttp.HasStatus(err, http.StatusNotFound) || (err == nil && !f.Tags.IsAtolls()) {
		return nil
	}
	if err = cmp.Or(err, f.Tags.CheckOwner(owner)); err == nil {
		err = patch(ctx, p, floatingPath, id, retag{f.Tags.Foreign()})
	}
	return failed(err, "give back the floating IP", id)
}

// RouteAddress returns once traffic has left the former target.
func (p *Provider) RouteAddress(ctx context.Context, owner world.Owner, id, serverID string) error {
	f, err := existing[floatingIP](ctx, p, floatingPath, owner, id)
	_, serverErr := existing[server](ctx, p, serversPath, owner, serverID)
	if err = errors.Join(err, serverErr); err == nil {
		err = p.point(ctx, owner, f, retarget{Server: serverID})
	}
	return failed(err, "move the floating IP", id)
}

func (p *Provider) point(ctx context.Context, owner world.Owner, f floatingIP, to retarget) error {
	if f.Tags[leftTag] != "" && f.Tags[leftTag] == to.Balancer {
		tags := f.Tags.With(nil)
		delete(tags, leftTag)
		if err := patch(ctx, p, floatingPath, f.id(), retag{tags}); err != nil {
			return err
		}
	}
	at := func(f floatingIP) retarget { return retarget{f.Server.UUID, f.Balancer.UUID} }
	if at(f) == to {
		return nil
	}
	if err := patch(ctx, p, floatingPath, f.id(), to); err != nil {
		return err
	}
	err := cloudhttp.Poll(ctx, "the API to show its new target", changeLimit, func(ctx context.Context) (bool, error) {
		now, err := existing[floatingIP](ctx, p, floatingPath, owner, f.id())
		return at(now) == to, err
	})
	if err != nil || at(f) == (retarget{}) {
		return err
	}
	select {
	case <-time.After(p.MoveTime):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
