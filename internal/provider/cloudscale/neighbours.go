package cloudscale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// AllServers lists those of both regions.
func (p *Provider) AllServers(ctx context.Context) (all []world.Server, err error) {
	listed, err := cloudhttp.Get[[]server](ctx, p.api, serversPath)
	for _, s := range listed {
		one := describeServer(s, world.ServerTags{Machine: s.Name})
		for _, n := range s.Interfaces {
			for _, a := range n.Addresses {
				if a.Address == one.PrivateAddress {
					one.SubnetID = a.Subnet.UUID
				}
			}
		}
		all = append(all, one)
	}
	return all, failed(err, "list", "the servers")
}

// IsGone implements provider.Neighbourly.
func (p *Provider) IsGone(ctx context.Context, id string) (bool, error) {
	_, err := cloudhttp.Get[object](ctx, p.api, serversPath+"/"+url.PathEscape(id))
	if cloudhttp.HasStatus(err, http.StatusNotFound) {
		return true, nil
	}
	return false, failed(err, "ask for the server", id)
}

// placeOf returns the subnet that a balancer's members are in.
func (p *Provider) placeOf(ctx context.Context, req provider.BalancerRequest) (subnet, error) {
	if req.SubnetID == "" {
		return p.subnetOf(ctx, req.Owner, req.NetworkID)
	}
	return cloudhttp.Get[subnet](ctx, p.api, subnetsPath+"/"+url.PathEscape(req.SubnetID))
}

// AdoptBalancer implements provider.Neighbourly.
func (p *Provider) AdoptBalancer(ctx context.Context, req provider.Adoption) error {
	return failed(p.adoptBalancer(ctx, req), "adopt the load balancer", req.ID)
}

func (p *Provider) adoptBalancer(ctx context.Context, req provider.Adoption) error {
	b, err := cloudhttp.Get[balancer](ctx, p.api, balancersPath+"/"+url.PathEscape(req.ID))
	s, subnetErr := p.placeOf(ctx, req.BalancerRequest)
	switch private := len(b.VIPs) > 0 && b.VIPs[0].Address.IsPrivate() && b.VIPs[0].Subnet.UUID == s.UUID; {
	case err != nil || subnetErr != nil:
		return cmp.Or(err, subnetErr)
	case b.Tags.IsAtolls() && (b.Tags.CheckOwner(req.Owner) != nil || b.Tags[provider.NameTag] != req.Name):
		return fmt.Errorf("it serves %s of cluster %s; take that off it first", b.Tags[provider.NameTag], b.Tags[provider.ClusterIDTag])
	case b.Zone.Slug != p.Spec.Zone():
		return fmt.Errorf("it is in zone %s, and the machines are in %s; adopt another", b.Zone.Slug, p.Spec.Zone())
	case private != req.Private:
		return errors.New("only one of it and the Service is private; correct the Service's vip-addresses, or its class")
	}
	for _, a := range req.Addresses {
		if _, err := p.adopt(ctx, provider.AddressRequest{Address: a}); err != nil {
			return err
		}
	}
	return patch(ctx, p, balancersPath, b.UUID, retag{b.Tags.With(balancerTags(req.BalancerRequest, s))})
}

func balancerTags(req provider.BalancerRequest, s subnet) provider.Tags {
	return provider.OwnerTags(req.Owner).With(provider.Tags{
		provider.NameTag: req.Name, privateTag: strconv.FormatBool(req.Private), subnetTag: s.CIDR.String(), titledTag: strconv.FormatBool(req.Title != ""),
	})
}
