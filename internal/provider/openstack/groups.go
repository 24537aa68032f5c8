package openstack

import (
	"context"
	"crypto/rand"
	"maps"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"

	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// listGroups counts in the servers that are being asked for, which no list shows yet. It needs the turn for groups.
func (c call) listGroups(ctx context.Context, owner world.Owner) (all []servergroups.ServerGroup, size func(servergroups.ServerGroup) int, err error) {
	c.mu.Lock()
	joining := maps.Clone(c.joining)
	c.mu.Unlock()
	all, err = keystone.List(ctx, servergroups.List(c.Nova, nil), servergroups.ExtractServerGroups)
	all = pick.Where(all, func(g servergroups.ServerGroup) bool { return markIn(g.Name).is(owner, forPool) })
	return all, func(g servergroups.ServerGroup) int { return len(g.Members) + joining[g.ID] }, err
}

// takePlace finds a group with room, or makes one. done must be called once Nova has answered the create.
func (c call) takePlace(ctx context.Context, tags world.ServerTags, most int) (id string, done func(), err error) {
	policy, family := c.Spec.ServerGroups, tags.Pool+"."
	if policy == "none" {
		return "", func() {}, nil
	} else if tags.Role == string(spec.ControlPlane) {
		family = "control.plane."
	}
	release, err := c.turns.Take(ctx, "groups")
	if err != nil {
		return "", nil, err
	}
	defer release()
	// The quota of members is 10 unless raised, so a pool may need several.
	name := mark{tags.Owner, forPool, family + strings.ToLower(rand.Text()[:6])}.String()
	group, err := once(ctx, c, func() (*servergroups.ServerGroup, error) {
		return servergroups.Create(ctx, c.Nova, servergroups.CreateOpts{Name: name, Policies: []string{policy}}).Extract()
	}, func(ctx context.Context) (*servergroups.ServerGroup, error) {
		all, size, err := c.listGroups(ctx, tags.Owner)
		return pick.First(all, func(g servergroups.ServerGroup) bool {
			rest, inFamily := strings.CutPrefix(markIn(g.Name).name, family)
			return inFamily && !strings.Contains(rest, ".") && len(g.Policies) > 0 && g.Policies[0] == policy && (most <= 0 || size(g) < most)
		}), err
	})
	if err != nil {
		return "", nil, err
	}
	count := func(by int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.joining[group.ID] += by
	}
	count(1)
	return group.ID, func() { count(-1) }, nil
}

func (c call) deleteEmptyGroups(ctx context.Context, owner world.Owner) error {
	release, err := c.turns.Take(ctx, "groups")
	if err != nil {
		return err
	}
	defer release()
	all, size, err := c.listGroups(ctx, owner)
	for _, g := range all {
		if err == nil && size(g) == 0 {
			err = keystone.UnlessGone(servergroups.Delete(ctx, c.Nova, g.ID).Err)
		}
	}
	return err
}
