package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// warnings says where the spec would shut out the host that runs Atoll, or the controller.
func warnings(goal *Goal, w *world.World) (found []string) {
	if goal.Destroy {
		return nil
	}
	for _, name := range keys(goal.Spec.Providers) {
		p := goal.Spec.Providers[name]
		if via := p.SSH.Via; goal.Spec.Controller.Enabled && ((p.Static != nil && p.Static.Key == nil) || (via != nil && via.Pool == "" && via.Key == nil)) {
			found = append(found, "the controller has no SSH key for the hosts of provider "+name+", so only apply looks after them; name one under key")
		}
	}
	own, access := map[netip.Addr]bool{}, goal.Spec.Access
	for name := range w.Machines {
		server, _ := w.Server(name)
		own[server.Address], own[server.PrivateAddress] = true, true
	}
	var overSSH, atAPI []netip.Addr
	for name, m := range w.Machines {
		entry, _ := w.Entry(name)
		if caller := m.Agent.Value.Caller; !own[caller] && caller.IsValid() {
			if overSSH = append(overSSH, caller); entry.Role == string(spec.ControlPlane) {
				atAPI = append(atAPI, caller)
			}
		}
	}
	for _, rule := range []struct {
		field, loss string
		allowed     []netip.Prefix
		callers     []netip.Addr
	}{
		{"access.sshFrom", "would lock this host out, and no later apply from here could undo it", access.SSHFrom, overSSH},
		{"access.apiFrom", "would lock kubectl on this host out", access.APIFrom, atAPI},
	} {
		outside := func(ip netip.Addr) bool {
			return !slices.ContainsFunc(rule.allowed, func(p netip.Prefix) bool { return p.Contains(ip) })
		}
		shutOut := slices.DeleteFunc(sortedIPs(rule.callers), func(ip netip.Addr) bool { return !outside(ip) })
		switch {
		case len(rule.allowed) == 0:
		case len(shutOut) > 0:
			found = append(found, fmt.Sprintf("%s %s: machines see it as %s; add that", rule.field, rule.loss, showIPs(shutOut)))
		case len(overSSH) == 0 && !slices.ContainsFunc(goal.OwnAddresses, func(ip netip.Addr) bool { return !outside(ip) }):
			found = append(found, fmt.Sprintf("%s has none of this host's addresses, so unless NAT gives it one it %s", rule.field, rule.loss))
		}
	}
	return found
}
