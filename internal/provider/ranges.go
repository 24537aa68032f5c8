package provider

import (
	"errors"
	"hash/crc32"
	"net/netip"
	"slices"

	"github.com/atoll-project/atoll/internal/world"
)

// ChooseRange starts from a place that follows from the owner, so that two sites or clusters seldom share a range.
func ChooseRange(owner world.Owner, avoid []netip.Prefix) (netip.Prefix, error) {
	start := crc32.ChecksumIEEE([]byte(owner.ClusterID + owner.Site))
	// Docker takes 172.17.0.0/16.
	for _, space := range []struct {
		a, b  byte
		count uint32
	}{{172, 18, 14 * 16}, {192, 168, 16}, {10, 0, 256 * 16}} {
		for i := range space.count {
			n := (start%space.count + i) % space.count
			if cidr := netip.PrefixFrom(netip.AddrFrom4([4]byte{space.a, space.b + byte(n/16), byte(n%16) << 4, 0}), 20); !slices.ContainsFunc(avoid, cidr.Overlaps) {
				return cidr, nil
			}
		}
	}
	return netip.Prefix{}, errors.New("the cluster's own ranges leave no private /20; narrow those under network")
}
