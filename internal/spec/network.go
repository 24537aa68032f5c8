package spec

import (
	"encoding/binary"
	"net/netip"
)

// Network holds the cluster's own IPv4 ranges. Each machine takes a slot,
// which gives it a mesh address and a pod range.
type Network struct {
	Pods            netip.Prefix `json:"pods" default:"10.128.0.0/13" doc:"The IPv4 range that each machine's pod range is cut from."`
	PodPrefixLength int          `json:"podPrefixLength" default:"24" min:"8" max:"28" doc:"The prefix length of each machine's pod range."`
	Services        netip.Prefix `json:"services" default:"10.96.0.0/16" doc:"The IPv4 range of Services, from /12 to /28."`
	Mesh            netip.Prefix `json:"mesh" default:"10.250.0.0/16" doc:"The IPv4 range of the machines' WireGuard mesh."`
	Domain          string       `json:"domain" default:"cluster.local" doc:"The DNS domain of Services and pods."`
}

const ipv4Bits = 32

// Capacity is the number of slots: the machines that both the mesh and the pod range have room for.
func (n Network) Capacity() int { return min(n.meshCapacity(), n.podCapacity()) }

func (n Network) meshCapacity() int {
	if !n.Mesh.Addr().Is4() {
		return 0
	}
	return max(0, 1<<(ipv4Bits-n.Mesh.Bits())-2)
}

func (n Network) podCapacity() int {
	if !n.Pods.Addr().Is4() || n.PodPrefixLength < n.Pods.Bits() || n.PodPrefixLength > ipv4Bits {
		return 0
	}
	return 1 << (n.PodPrefixLength - n.Pods.Bits())
}

// MeshAddress is the mesh address of a slot; slot 0 has the first host address.
// A slot that the mesh has no room for gets the zero Addr.
func (n Network) MeshAddress(slot int) netip.Addr {
	if slot < 0 || slot >= n.meshCapacity() {
		return netip.Addr{}
	}
	return nthAddress(n.Mesh, slot+1)
}

// PodRange is the pod range of a slot. A slot that the pod range has no room
// for gets the zero Prefix.
func (n Network) PodRange(slot int) netip.Prefix {
	if slot < 0 || slot >= n.podCapacity() {
		return netip.Prefix{}
	}
	return netip.PrefixFrom(nthAddress(n.Pods, slot<<(ipv4Bits-n.PodPrefixLength)), n.PodPrefixLength)
}

// APIServiceIP is the address of the kubernetes Service: the first of Services.
func (n Network) APIServiceIP() netip.Addr { return nthAddress(n.Services, 1) }

// DNSServiceIP is the address of the cluster's DNS: the tenth of Services.
func (n Network) DNSServiceIP() netip.Addr { return nthAddress(n.Services, 10) }

func nthAddress(within netip.Prefix, n int) netip.Addr {
	if !within.Addr().Is4() {
		return netip.Addr{}
	}
	address := within.Masked().Addr().As4()
	binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(address[:])+uint32(n))
	return netip.AddrFrom4(address)
}
