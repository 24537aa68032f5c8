package render

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// Traffic renders a machine's part in the balancers.
func Traffic(clusterID string, m Machine, t world.Traffic) nodedoc.Traffic {
	b := builder{m: m}
	b.Document = nodedoc.Document{Format: nodedoc.Format, ClusterID: clusterID, Machine: m.Name}
	if t.Empty() {
		return nodedoc.Traffic{Document: b.Document}
	}
	model, t := t, asItArrives(t)
	// In this order a machine listens before traffic is let in or an address comes to it. They end in reverse.
	var tracked []string
	if fronts := only(t.Fronts, spec.TCP); len(fronts) > 0 {
		b.haproxy(fronts)
		tracked = append(tracked, nodedoc.HAProxyUnit)
	}
	if fronts := only(t.Fronts, spec.UDP); len(fronts) > 0 {
		b.relay(fronts)
		tracked = append(tracked, nodedoc.RelayUnit)
	}
	b.trafficRules(t)
	traffic := nodedoc.Traffic{}
	// All of a machine's addresses are of its one provider.
	if len(t.Floating) > 0 && t.Floating[0].Routed {
		b.routed(t.Floating)
	} else if len(t.Floating) > 0 {
		traffic.Links = b.keepalived(t.Floating, tracked)
	}
	// Plain data always marshals.
	traffic.Model, _ = json.Marshal(model)
	document, _ := json.Marshal(b.Document)
	traffic.Document, traffic.Digest = b.Document, nodedoc.Digest(string(traffic.Model), string(document))
	return traffic
}

// asItArrives puts in the private addresses that a cloud turns floating ones into.
func asItArrives(t world.Traffic) world.Traffic {
	t.Fronts, t.Floating = slices.Clone(t.Fronts), slices.Clone(t.Floating)
	for i, front := range t.Fronts {
		t.Fronts[i].Addresses = nil
		for _, ip := range front.Addresses {
			t.Fronts[i].Addresses = append(t.Fronts[i].Addresses, t.Arriving(ip))
		}
	}
	for i, f := range t.Floating {
		t.Floating[i].IP = t.Arriving(f.IP)
	}
	return t
}

// only keeps the listeners of one protocol, and the fronts that have any.
func only(fronts []world.Front, protocol string) []world.Front {
	var kept []world.Front
	for _, front := range fronts {
		front.Listeners = slices.DeleteFunc(slices.Clone(front.Listeners), func(l world.Listener) bool { return l.Protocol != protocol })
		if len(front.Listeners) > 0 {
			kept = append(kept, front)
		}
	}
	return kept
}

// boundPort differs from a listener's port where sshd or the API server has that
// on every address. The firewall then diverts the listener's connections.
func (b *builder) boundPort(l world.Listener) int {
	switch {
	case l.Protocol == spec.TCP && l.Port == sshPort:
		return 6422
	case l.Protocol == spec.TCP && l.Port == nodedoc.APIPort && b.controlPlane():
		return 6445
	}
	return l.Port
}

func family(address netip.Addr) string {
	if address.Is4() {
		return "ip"
	}
	return "ip6"
}

const trafficUnitText = `[Unit]
Description=Atoll firewall: the ports of balancers
After=` + firewallUnit + `.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/nft -f %[1]s
ExecReload=/usr/sbin/nft -f %[1]s
ExecStop=-/usr/sbin/nft delete table inet atoll-traffic

[Install]
WantedBy=multi-user.target
`

// Packets are marked before any address is translated, so the mark also lets a node port's through.
const trafficRules = `table inet atoll-traffic
delete table inet atoll-traffic
table inet atoll-traffic {
	chain admit {
		type filter hook prerouting priority mangle; policy accept;
%s	}
	chain divert {
%s	}
	chain arriving {
		type nat hook prerouting priority -110; policy accept;
		jump divert
	}
	chain local {
		type nat hook output priority -110; policy accept;
		jump divert
	}
}
`

func (b *builder) trafficRules(t world.Traffic) {
	var admit, divert strings.Builder
	let := func(side string, who fmt.Stringer, in netip.Addr, protocol string, port int) {
		fmt.Fprintf(&admit, "\t\t%s %s %s %s dport %d meta mark set meta mark | %#x\n", family(in), side, who, protocol, port, nodedoc.TrafficMark)
	}
	for _, front := range t.Fronts {
		for _, l := range front.Listeners {
			for _, address := range front.Addresses {
				let("daddr", address, address, l.Protocol, l.Port)
				if bound := b.boundPort(l); bound != l.Port {
					fmt.Fprintf(&divert, "\t\t%[1]s daddr %s tcp dport %d dnat %[1]s to %[4]s\n", family(address), address, l.Port, netip.AddrPortFrom(address, uint16(bound)))
				}
			}
		}
	}
	for _, o := range t.Openings {
		let("saddr", o.From, o.From.Addr(), o.Protocol, o.Port)
	}
	rules := b.checked(nodedoc.TrafficRules, fmt.Sprintf(trafficRules, &admit, &divert), "/usr/sbin/nft", "--check", "--file")
	b.Document.Units = append(b.Document.Units, nodedoc.Unit{
		Name: "atoll-traffic", Text: fmt.Sprintf(trafficUnitText, rules), Reloads: []string{rules}, Blocking: true,
		Probe: []string{"/usr/sbin/nft", "--stateless", "list", "table", "inet", "atoll-traffic"},
	})
}

func (b *builder) checked(path, text string, check ...string) string {
	return b.add(nodedoc.File{Path: path, Mode: 0o600, Text: text, Check: check})
}

// downFile holds 0 while a unit serves. keepalived watches it, so an address moves the moment that the unit dies.
func downFile(unit string) string { return "/run/atoll-down-" + unit }

// balancing adds a unit that takes its configuration by a signal.
func (b *builder) balancing(s service, config, signal string) {
	s.settings = append(s.settings, "Type=notify", "ExecReload=/bin/sh -c 'kill -"+signal+" $MAINPID'", "OOMScoreAdjust=-999", "LimitNOFILE=262144")
	b.service(s)
	unit := &b.Document.Units[len(b.Document.Units)-1]
	unit.Inputs, unit.Reloads, unit.Blocking = nil, []string{config}, true
}

func tracking(unit string) []string {
	set := func(when, value string) string {
		return when + "=/bin/sh -c 'echo " + value + " >" + downFile(unit) + "'"
	}
	return []string{set("ExecStartPost", "0"), set("ExecStop", "1"), set("ExecStopPost", "1")}
}

func (b *builder) relay(fronts []world.Front) {
	config := b.text(nodedoc.RelayConfig, toJSON(fronts))
	b.balancing(service{
		name: nodedoc.RelayUnit, description: "Atoll relay: the UDP listeners of balancers",
		command: []string{nodedoc.AgentPath, "relay"}, settings: tracking(nodedoc.RelayUnit),
	}, config, "HUP")
}
