package engine

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

// inCloud is the work of a step that needs more of a provider than servers.
func (r *run) inCloud(site string, do func(context.Context, provider.Cloud) ([]world.Fact, error)) work {
	return func(ctx context.Context) ([]world.Fact, error) {
		cloud, ok := r.Providers[site].(provider.Cloud)
		if !ok {
			return nil, fmt.Errorf("provider %s is no cloud; this is a fault in Atoll, please report it", site)
		}
		return do(ctx, cloud)
	}
}

// trafficWork returns nil for a step that is not about addresses, balancers or names.
func (r *run) trafficWork(step plan.Step, progress func(string)) work {
	name, clusterID := step.Header().Name, r.w.Identity.Value.ClusterID
	switch s := step.(type) {
	case plan.PutAddress:
		return r.inCloud(s.Address.Owner.Site, func(ctx context.Context, cloud provider.Cloud) ([]world.Fact, error) {
			address, err := cloud.PutAddress(ctx, provider.AddressRequest{Address: s.Address, NetworkID: s.NetworkID, IPv6: s.IPv6})
			return []world.Fact{world.AddressSeen{Address: address}}, err
		})
	case plan.RemoveAddress:
		facts := s.Predict(r.w)
		return r.inCloud(s.Address.Owner.Site, func(ctx context.Context, cloud provider.Cloud) ([]world.Fact, error) {
			if s.Address.Keep || s.Address.Borrowed {
				return facts, cloud.ReleaseAddress(ctx, s.Address.Owner, s.Address.ID)
			}
			return facts, cloud.DeleteAddress(ctx, s.Address.Owner, s.Address.ID)
		})
	case plan.RouteAddress:
		return r.expecting(s, func(ctx context.Context) error {
			router, ok := r.Providers[s.Address.Owner.Site].(provider.AddressRouter)
			if !ok {
				return fmt.Errorf("provider %s routes no address; this is a fault in Atoll, please report it", s.Address.Owner.Site)
			}
			return router.RouteAddress(ctx, s.Address.Owner, s.Address.ID, s.Address.Target)
		})
	case plan.PutBalancer:
		return r.inCloud(s.Balancer.Owner.Site, func(ctx context.Context, cloud provider.Cloud) ([]world.Fact, error) {
			b := s.Balancer
			b, err := cloud.PutBalancer(ctx, provider.BalancerRequest{ID: b.ID, Owner: b.Owner, NetworkID: s.NetworkID, Replace: b.Broken, BalancerSettings: b.BalancerSettings})
			return []world.Fact{world.BalancerSeen{Balancer: b}}, err
		})
	case plan.DeleteBalancer:
		facts := s.Predict(r.w)
		return r.inCloud(s.Balancer.Owner.Site, func(ctx context.Context, cloud provider.Cloud) ([]world.Fact, error) {
			return facts, cloud.DeleteBalancer(ctx, s.Balancer.Owner, s.Balancer.ID)
		})
	case plan.SendTraffic:
		return func(ctx context.Context) ([]world.Fact, error) {
			report, err := r.Machines.SendTraffic(ctx, s.Server, s.Document, progress)
			return s.Outcome(report), err
		}
	case plan.AwaitIdle:
		return r.expecting(s, func(ctx context.Context) error {
			if s.Blind {
				progress(s.Header().Reason)
				return letPass(ctx, s.Within)
			}
			return r.Machines.AwaitIdle(ctx, s.Server, s.Ports, s.Within, progress)
		})
	case plan.WriteName:
		return r.expecting(s, func(ctx context.Context) error { return r.Zones[s.Zone].Write(ctx, clusterID, name, s.From, s.To) })
	case plan.AwaitTTL:
		return r.expecting(s, func(ctx context.Context) error {
			progress(s.Header().Reason)
			return letPass(ctx, s.For)
		})
	case plan.VerifyEndpoint:
		return r.verifyEndpoint(s, progress)
	}
	return nil
}

const (
	// verifyLimit covers the minute in which an API server reads its certificate again at the latest.
	verifyLimit = 2 * time.Minute
	// knockLimit is how long a balancer that may turn this host away is tried.
	knockLimit = 5 * time.Second
)

func (r *run) verifyEndpoint(s plan.VerifyEndpoint, progress func(string)) work {
	via, host := ControlPlanes(r.w), s.Endpoint.Host
	throughBalancer := func(ctx context.Context) (err error) {
		for _, ip := range s.At {
			// A host with no IPv6 can still verify an endpoint that has both families.
			if failure := r.Kubernetes.Verify(ctx, netip.AddrPortFrom(ip, uint16(s.Endpoint.Port)), host); ip.Is4() || !s.At[0].Is4() {
				err = errors.Join(err, failure)
			}
		}
		return err
	}
	return r.expecting(s, func(ctx context.Context) error {
		err := wait.For(ctx, "the API servers to present a certificate for "+host, verifyLimit, func(ctx context.Context) error {
			return r.Kubernetes.Certifies(ctx, via, host)
		})
		if err != nil {
			return err
		}
		limit := verifyLimit
		if s.Restricted {
			limit = knockLimit
		}
		switch err = wait.For(ctx, "the API at "+s.Endpoint.URL(), limit, throughBalancer); {
		case err != nil && s.Restricted && ctx.Err() == nil:
			progress("the balancer does not let this host in, so its own report and the certificates stand for it")
			return nil
		case err != nil:
			return fmt.Errorf("%w; the old endpoint stays until this host can reach the new one", err)
		}
		return nil
	})
}

// letPass is for what nobody can be asked about, such as what the world's resolvers still hold.
func letPass(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
