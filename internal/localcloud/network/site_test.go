//go:build linux

package network

import (
	"fmt"
	"net/netip"
	"testing"
)

func TestAddressesGoRoundUntilTheSubnetIsFull(t *testing.T) {
	site := Site{Subnet: netip.MustParsePrefix("10.160.7.0/24")}
	var used []netip.Addr
	for next, ok := site.NextAddress(netip.Addr{}, nil); ok; next, ok = site.NextAddress(next, used) {
		used = append(used, next)
	}
	if got := fmt.Sprint(len(used), used[0], used[len(used)-1]); got != "230 10.160.7.10 10.160.7.239" {
		t.Errorf("count, first and last: %s", got)
	}
	if next, _ := site.NextAddress(used[5], nil); next != used[6] {
		t.Errorf("after the freed %s comes %s", used[5], next)
	}
	if next, _ := site.NextAddress(used[229], used[:3]); next != used[3] {
		t.Errorf("after the last address comes %s", next)
	}
}

func TestResolversAreThoseAMachineCanReach(t *testing.T) {
	got := parseResolvers("# nameserver 192.0.2.9\nnameserver 127.0.0.53\nnameserver 2001:db8::1\nnameserver\nnameserver\t192.0.2.1 # office\n")
	if fmt.Sprint(got) != "[192.0.2.1]" {
		t.Errorf("got %v", got)
	}
}
