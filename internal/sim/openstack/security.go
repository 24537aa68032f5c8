package openstack

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/world"
)

type securityGroup struct {
	meta
	Rules []*rule `json:"security_group_rules"`
}

type rule struct {
	meta
	terms
}

type terms struct {
	GroupID   string       `json:"security_group_id"`
	Direction string       `json:"direction"`
	EtherType string       `json:"ethertype"`
	Protocol  string       `json:"protocol,omitempty"`
	From      netip.Prefix `json:"remote_ip_prefix,omitzero"`
	FirstPort int          `json:"port_range_min,omitempty"`
	LastPort  int          `json:"port_range_max,omitempty"`
}

func (c *cloud) securityRoutes() {
	collection[securityGroup, *securityGroup]{
		path: neutron + "/security-groups", one: "security_group", many: "security_groups", all: &c.groups,
		refresh: func(c *call) error {
			for _, g := range c.groups {
				g.Rules = pick.Where(c.rules, func(r *rule) bool { return r.GroupID == g.ID })
			}
			return nil
		},
		create: func(c *call, g *securityGroup) error {
			c.rules = append(c.rules, &rule{newMeta(""), terms{GroupID: g.ID, Direction: "egress", EtherType: "IPv4"}})
			return nil
		},
		remove: func(c *call, g *securityGroup) error {
			if slices.ContainsFunc(c.ports, func(p *port) bool { return slices.Contains(p.Groups, g.ID) }) {
				return refuse(http.StatusConflict, "Security Group %s in use.", g.ID)
			}
			drop(&c.rules, func(r *rule) bool { return r.GroupID == g.ID })
			return nil
		},
	}.serve(c)
	collection[rule, *rule]{
		path: neutron + "/security-group-rules", one: "security_group_rule", many: "security_group_rules", all: &c.rules,
		create: func(c *call, r *rule) error {
			_, err := find(c.groups, "Security group", r.GroupID)
			return cmp.Or(err,
				refuseIf(r.FirstPort != r.LastPort, http.StatusBadRequest, "This simulator's rules have one port each."),
				refuseIf(slices.ContainsFunc(c.rules, func(other *rule) bool { return other.terms == r.terms }), http.StatusConflict, "Security group rule already exists."))
		},
	}.serve(c)
}

// admitted is what a port's security groups let in.
func (p *port) admitted(c *call) (open []world.Opening) {
	for _, r := range c.rules {
		if r.Direction == "ingress" && r.EtherType == "IPv4" && slices.Contains(p.Groups, r.GroupID) {
			open = append(open, world.Opening{From: cmp.Or(r.From, netip.PrefixFrom(netip.IPv4Unspecified(), 0)), Protocol: r.Protocol, Port: r.FirstPort})
		}
	}
	return open
}
