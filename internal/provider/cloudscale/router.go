package cloudscale

import (
	"context"
	"fmt"
	"mime/multipart"
	"net/netip"
	"net/textproto"
	"strings"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// ensureRouter gives the network a way out for servers with no public address, and returns the gateway.
func (p *Provider) ensureRouter(ctx context.Context, owner world.Owner, networkID string, s subnet) (netip.Addr, error) {
	gateway := s.CIDR.Addr().Next()
	release, err := p.turns.Take(ctx, "router "+networkID)
	if err != nil {
		return gateway, err
	}
	defer release()
	find := amongOwn(p, routersPath, owner, func(router) bool { return true })
	r, err := ensure(ctx, p, routersPath, routerRequest{object{Name: nameFor(owner, owner.Site), Tags: provider.OwnerTags(owner)}, p.Spec.Zone(), true}, find)
	onNetwork := func(n nic) bool { return n.Network.UUID == networkID }
	if err != nil || pick.First(r.Interfaces, onNetwork) != nil {
		return gateway, err
	}
	reread := func(ctx context.Context) (router, error) { return existing[router](ctx, p, routersPath, owner, r.UUID) }
	if err := cloudhttp.Poll(ctx, "the router to be active", changeLimit, func(ctx context.Context) (bool, error) {
		now, err := reread(ctx)
		return now.Status == "active", err
	}); err != nil {
		return gateway, err
	}
	_, err = cloudhttp.Create(ctx, p.api, routersPath+"/"+r.UUID+"/interfaces", nicRequest{networkID, []addressRequest{{s.UUID, gateway}}}, func(ctx context.Context) (*nic, error) {
		now, err := reread(ctx)
		return pick.First(now.Interfaces, onNetwork), err
	})
	return gateway, err
}

func (p *Provider) deleteRouters(ctx context.Context, owner world.Owner) error {
	routers, err := owned[router](ctx, p, routersPath, owner)
	for _, r := range routers {
		for _, n := range r.Interfaces {
			if err := p.delete(ctx, routersPath+"/"+r.UUID+"/interfaces", n.UUID); err != nil {
				return err
			}
		}
		if err := p.deleteSlow(ctx, routersPath, owner, r.UUID); err != nil {
			return err
		}
	}
	return err
}

// withDefaultRoute adds a script that runs at each boot. A gateway in the subnet's
// DHCP would do the same, but would give the public servers a second default route.
func withDefaultRoute(cloudConfig string, gateway netip.Addr) string {
	var text strings.Builder
	parts := multipart.NewWriter(&text)
	fmt.Fprintf(&text, "Content-Type: multipart/mixed; boundary=%q\nMIME-Version: 1.0\n\n", parts.Boundary())
	for _, part := range [][2]string{
		{"text/cloud-config", cloudConfig},
		{"text/cloud-boothook", fmt.Sprintf("#!/bin/sh\nip route replace default via %s\n", gateway)},
	} {
		// A builder takes all that it is given.
		body, _ := parts.CreatePart(textproto.MIMEHeader{"Content-Type": {part[0]}})
		fmt.Fprint(body, part[1])
	}
	_ = parts.Close()
	return text.String()
}
