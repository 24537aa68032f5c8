package openstack

import (
	"context"
	"net/http"
	"net/netip"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func anywhere() netip.Prefix { return world.Clients(false)[0] }

// ruleOf puts a rule for incoming traffic in one form, of the several that Neutron takes as equal.
// One that Atoll would not write comes out with no source.
func ruleOf(r rules.SecGroupRule) world.Opening {
	o := world.Opening{From: anywhere(), Protocol: r.Protocol, Port: r.PortRangeMin}
	if name, known := map[string]string{"1": "icmp", "6": spec.TCP, "17": spec.UDP}[r.Protocol]; known {
		o.Protocol = name
	}
	if r.RemoteIPPrefix != "" {
		o.From, _ = netip.ParsePrefix(r.RemoteIPPrefix)
	}
	if r.PortRangeMax != r.PortRangeMin || r.RemoteGroupID+r.RemoteAddressGroupID != "" || r.EtherType != string(rules.EtherType4) {
		o.From = netip.Prefix{}
	}
	return o
}

func (s site) incoming() []rules.SecGroupRule {
	return pick.Where(s.group.Rules, func(r rules.SecGroupRule) bool { return r.Direction == string(rules.DirIngress) })
}

func (s site) openings() (open []world.Opening) {
	for _, r := range s.incoming() {
		if o := ruleOf(r); o.From.IsValid() && o.Port != 0 && (o.Protocol == spec.TCP || o.Protocol == spec.UDP) {
			open = append(open, o)
		}
	}
	slices.SortFunc(open, world.Opening.Compare)
	return slices.Compact(open)
}

// compareRules adds what every site needs: all of its own subnet, for VRRP and amphorae, and ICMP, for a path's MTU.
func (s site) compareRules(open []world.Opening) (missing []world.Opening, surplus []rules.SecGroupRule) {
	missing = append([]world.Opening{{From: s.cidr()}, {From: anywhere(), Protocol: "icmp"}}, open...)
	for _, r := range s.incoming() {
		if i := slices.Index(missing, ruleOf(r)); i >= 0 {
			missing = slices.Delete(missing, i, i+1)
		} else {
			surplus = append(surplus, r)
		}
	}
	return missing, surplus
}

// setRules adds before it removes.
func (c call) setRules(ctx context.Context, s site, open []world.Opening) error {
	missing, surplus := s.compareRules(open)
	for _, o := range missing {
		create := func() (rules.SecGroupRule, error) {
			return valueOf(rules.Create(ctx, c.Neutron, rules.CreateOpts{
				SecGroupID: s.group.ID, Direction: rules.DirIngress, EtherType: rules.EtherType4,
				RemoteIPPrefix: o.From.String(), Protocol: rules.RuleProtocol(o.Protocol), PortRangeMin: o.Port, PortRangeMax: o.Port,
			}).Extract())
		}
		find := func(ctx context.Context) (*rules.SecGroupRule, error) {
			all, err := keystone.List(ctx, rules.List(c.Neutron, rules.ListOpts{SecGroupID: s.group.ID}), rules.ExtractRules)
			return pick.First(all, func(r rules.SecGroupRule) bool {
				return r.SecGroupID == s.group.ID && r.Direction == string(rules.DirIngress) && ruleOf(r) == o
			}), err
		}
		// A full quota is a conflict too.
		if _, err := cloudhttp.Make(ctx, c.Budget, create, find); cloudhttp.HasStatus(err, http.StatusConflict) {
			if found, _ := find(ctx); found == nil {
				return err
			}
		} else if err != nil {
			return err
		}
	}
	for _, r := range surplus {
		if err := keystone.UnlessGone(rules.Delete(ctx, c.Neutron, r.ID).Err); err != nil {
			return err
		}
	}
	return nil
}
