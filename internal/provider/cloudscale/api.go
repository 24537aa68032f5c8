package cloudscale

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// changeLimit is how long the cloud may be at work on one thing.
const changeLimit = 5 * time.Minute

// explain adds the remedy to a refusal of the token.
func explain(err error) error {
	switch {
	case cloudhttp.HasStatus(err, http.StatusUnauthorized):
		return fmt.Errorf("%w; the token is wrong or revoked, so make one in cloudscale's control panel", err)
	case cloudhttp.HasStatus(err, http.StatusForbidden):
		return fmt.Errorf("%w; the token may be read-only, so use one with write access", err)
	}
	return err
}

func failed(err error, action, name string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s at cloudscale: %w", action, name, explain(err))
}

// withTag lists what has a tag. The API takes an empty value for any, and the caller checks again.
func withTag[T any](ctx context.Context, p *Provider, path, key, value string) ([]T, error) {
	return cloudhttp.Get[[]T](ctx, p.api, path+"?"+url.Values{"tag:" + key: {value}}.Encode())
}

// owned lists what the owner has at its site.
func owned[T tagged](ctx context.Context, p *Provider, path string, owner world.Owner) ([]T, error) {
	if owner.ClusterID == "" {
		return nil, provider.ErrNoOwner
	}
	all, err := withTag[T](ctx, p, path, provider.ClusterIDTag, owner.ClusterID)
	return slices.DeleteFunc(all, func(o T) bool { return !o.tags().AtSite(owner) }), err
}

type finder[T any] = func(context.Context) (*T, error)

// among finds the first of a whole collection that matches.
func among[T any](p *Provider, path string, match func(T) bool) finder[T] {
	return func(ctx context.Context) (*T, error) {
		all, err := cloudhttp.Get[[]T](ctx, p.api, path)
		return pick.First(all, match), err
	}
}

// amongOwn finds the first of the owner's that matches.
func amongOwn[T tagged](p *Provider, path string, owner world.Owner, match func(T) bool) finder[T] {
	return func(ctx context.Context) (*T, error) {
		all, err := owned[T](ctx, p, path, owner)
		return pick.First(all, match), err
	}
}

// ensure creates a thing unless it is there. The API has no idempotency key.
func ensure[Body, T any](ctx context.Context, p *Provider, path string, body Body, find finder[T]) (made T, err error) {
	switch found, err := find(ctx); {
	case err != nil:
		return made, err
	case found != nil:
		return *found, nil
	}
	return cloudhttp.Create(ctx, p.api, path, body, find)
}

// fetch returns nil for a thing that is gone, and fails for another's.
func fetch[T tagged](ctx context.Context, p *Provider, path string, owner world.Owner, id string) (*T, error) {
	o, err := cloudhttp.Get[T](ctx, p.api, path+"/"+url.PathEscape(id))
	if cloudhttp.HasStatus(err, http.StatusNotFound) {
		return nil, nil
	}
	if err == nil {
		err = o.tags().CheckOwner(owner)
	}
	if err != nil {
		return nil, err
	}
	return &o, nil
}

// existing also fails for a thing that is gone.
func existing[T tagged](ctx context.Context, p *Provider, path string, owner world.Owner, id string) (o T, err error) {
	found, err := fetch[T](ctx, p, path, owner, id)
	if found != nil {
		return *found, nil
	}
	if err == nil {
		err = fmt.Errorf("%s/%s does not exist any more; run the command again", path, id)
	}
	return o, err
}

func patch[Body any](ctx context.Context, p *Provider, path, id string, body Body) error {
	return cloudhttp.Change(ctx, p.api, http.MethodPatch, path+"/"+id, &body)
}

func (p *Provider) delete(ctx context.Context, path, id string) error {
	return cloudhttp.Delete(ctx, p.api, path+"/"+id)
}

// slow is a thing that the cloud works on in the background.
type slow struct {
	object
	Status string `json:"status"`
}

// deleteSlow returns once the thing is gone. The API refuses to delete one that is still being made.
func (p *Provider) deleteSlow(ctx context.Context, path string, owner world.Owner, id string) error {
	accepted := false
	return cloudhttp.Poll(ctx, "it to be gone", changeLimit, func(ctx context.Context) (bool, error) {
		o, err := fetch[slow](ctx, p, path, owner, id)
		if o == nil || accepted {
			return o == nil, err
		}
		if err = p.delete(ctx, path, id); o.Status == changing && cloudhttp.HasStatus(err, http.StatusBadRequest) {
			return false, nil
		}
		accepted = true
		return false, err
	})
}
