package nodedoc

import (
	"encoding/json"
	"net/netip"
)

// Traffic is a machine's part in the balancers: a second document, whose changes only reload.
type Traffic struct {
	Document
	// Model and Digest mean nothing to the agent but what to report back.
	Model  json.RawMessage `json:"model,omitempty"`
	Digest string          `json:"digest,omitempty"`
	// Links lists the addresses whose LinkOf stands in some file.
	Links []netip.Addr `json:"links,omitempty"`
}

// LinkOf stands for the name of the interface whose network has an address. The agent fills it in.
func LinkOf(address netip.Addr) string { return "@link " + address.String() + "@" }

// The units of a balancer, with the files that the agent reads.
const (
	HAProxyUnit    = "haproxy"
	HAProxyConfig  = "/etc/atoll/haproxy.cfg"
	HAProxySocket  = "/run/atoll-haproxy.sock"
	KeepalivedUnit = "keepalived"
	RelayUnit      = "atoll-relay"
	RelayConfig    = "/etc/atoll/relay.json"
	TrafficRules   = "/etc/atoll/traffic.nft"
	RelayStatus    = "/run/atoll-relay.json"
)

// The firewall lets in packets with these marks, which tables of their own set.
const (
	// PeerMark is on packets from the address of a machine in the roster.
	PeerMark = 0x0100_0000
	// TrafficMark is on packets that a balancer needs.
	TrafficMark = 0x0200_0000
)
