package render

import (
	"fmt"
	"net/netip"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

// MeshOverhead is what WireGuard adds to a packet on the larger of the two
// underlays, IPv6: 40 bytes of IP, 8 of UDP and 32 of its own.
const MeshOverhead = 80

func (b *builder) agentProgram() string {
	return b.supplied(nodedoc.AgentPath, 0o755, "agent "+b.c.Agents[b.m.Host.Arch], Agent{})
}

// agent comes last among the units, so that it never competes with the run that installs it.
func (b *builder) agent() {
	b.service(service{
		name:        nodedoc.AgentUnit,
		description: "Atoll agent: keeps the machine as its node document says",
		command:     []string{b.agentProgram(), "run"},
	})
}

func (b *builder) mesh() {
	network := b.c.Network
	settings := b.text(nodedoc.MeshPath, toJSON(nodedoc.Mesh{
		Format:      nodedoc.Format,
		Machine:     b.m.Name,
		Address:     netip.PrefixFrom(b.meshAddress(), network.Mesh.Bits()),
		Routes:      []netip.Prefix{network.Pods, network.Services},
		MTU:         b.c.MTU,
		ServeRoster: b.controlPlane(),
	}))
	b.Document.Ports = append(b.Document.Ports, nodedoc.ProxyPort)
	b.service(service{
		name:        nodedoc.MeshUnit,
		description: "Atoll mesh: WireGuard and the loopback proxy to the API",
		command:     []string{b.agentProgram(), "mesh"},
		settings:    []string{"Type=notify", "OOMScoreAdjust=-999"},
		reads:       []string{settings, b.authority(KubernetesCA)},
	})
}

const firewallUnitText = `[Unit]
Description=Atoll firewall
DefaultDependencies=no
Wants=network-pre.target
Before=network-pre.target
After=local-fs.target nftables.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/nft -f %s

[Install]
WantedBy=multi-user.target
`

// The first two lines make loading replace the table in one transaction.
const firewallRules = `table inet atoll
delete table inet atoll
table inet atoll {
	chain guard {
		type filter hook prerouting priority raw; policy accept;
		iifname { "lo", "%[1]s" } accept
		iifname "veth*" ip saddr %[2]s accept
		ip daddr { %[3]s, %[4]s, %[5]s } drop comment "the cluster's ranges are reached through the mesh alone"
	}
	chain input {
		type filter hook input priority filter; policy drop;
		ct state established,related accept
		iifname "lo" accept
		meta l4proto { icmp, ipv6-icmp } accept
		udp sport 67 udp dport 68 accept comment "DHCP"
		ip6 saddr fe80::/10 udp dport 546 accept comment "DHCPv6"
		udp dport %[6]d accept comment "the mesh"
		meta mark & %#[11]x != 0 accept comment "a balancer's port"
		meta mark & %#[12]x != 0 meta l4proto 112 accept comment "VRRP"
%[7]s		iifname "%[1]s" ip saddr %[3]s accept
		tcp dport { %[8]d, %[9]d, %[10]d } drop comment "the roster and etcd are not for pods"
		iifname "%[1]s" accept
		iifname "veth*" ip saddr %[2]s accept
	}
	chain forward {
		type filter hook forward priority filter; policy drop;
		ct state established,related accept
		meta mark & %#[11]x != 0 ct status dnat accept
		iifname "%[1]s" accept
		iifname "veth*" ip saddr %[2]s accept
	}
	chain egress {
		type nat hook postrouting priority srcnat + 10; policy accept;
		ip saddr %[2]s ip daddr != { %[3]s, %[4]s } masquerade
	}
}
`

const sshPort = 22

// openPort lets in the given ranges and the cluster's own machines or, with no ranges, all.
func openPort(port int, from []netip.Prefix) string {
	if len(from) == 0 {
		return fmt.Sprintf("\t\ttcp dport %d accept\n", port)
	}
	rules := fmt.Sprintf("\t\ttcp dport %d meta mark & %#x != 0 accept\n", port, nodedoc.PeerMark)
	for _, allowed := range from {
		rules += fmt.Sprintf("\t\ttcp dport %d %s saddr %s accept\n", port, family(allowed.Addr()), allowed)
	}
	return rules
}

func (b *builder) firewall() {
	// A static host's own port may be forwarded to the usual one on the way.
	open := openPort(sshPort, b.c.Access.SSHFrom)
	if port := int(b.m.Server.SSH.Port()); port != 0 && port != sshPort {
		open += openPort(port, b.c.Access.SSHFrom)
	}
	if b.controlPlane() {
		open += openPort(nodedoc.APIPort, b.c.Access.APIFrom)
	}
	network := b.c.Network
	rules := b.text("/etc/atoll/firewall.nft", fmt.Sprintf(firewallRules,
		nodedoc.MeshLink, network.PodRange(b.m.Entry.Slot), network.Mesh, network.Pods, network.Services,
		nodedoc.MeshPort, open, nodedoc.RosterPort, nodedoc.EtcdPort, nodedoc.EtcdPeerPort, nodedoc.TrafficMark, nodedoc.PeerMark))
	b.Document.Packages = append(b.Document.Packages, "nftables")
	b.Document.Sysctls = append(b.Document.Sysctls, nodedoc.Sysctl{Name: "net.ipv4.ip_forward", Value: "1"})
	b.Document.Units = append(b.Document.Units, nodedoc.Unit{
		Name:     firewallUnit,
		Text:     fmt.Sprintf(firewallUnitText, rules),
		Inputs:   []string{rules},
		Blocking: true,
		Probe:    []string{"/usr/sbin/nft", "--stateless", "list", "table", "inet", "atoll"},
	})
}
