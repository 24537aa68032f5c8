package dns

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/world"
)

// A mark is the TXT records that say whose a name is:
//
//	atoll/1 cluster=ID
//	atoll/1 withdrawn=ADDRESS for=SECONDS
const (
	markFamily = "atoll/"
	markFormat = markFamily + "1"
	markPrefix = "_atoll."
	markTTL    = 5 * time.Minute
)

// markName is apart from the name, whose own TXT records may be anybody's.
func markName(name string) string { return markPrefix + strings.Replace(name, "*.", "_wildcard.", 1) }

func markedName(mark string) string {
	return strings.Replace(strings.TrimPrefix(mark, markPrefix), "_wildcard.", "*.", 1)
}

func markValues(n world.Name) []string {
	values := []string{markFormat + " cluster=" + n.Owner}
	for _, ip := range n.Withdrawn {
		values = append(values, fmt.Sprintf("%s withdrawn=%s for=%d", markFormat, ip, int(n.Linger.Seconds())))
	}
	return values
}

func parseMark(values []string) (n world.Name, err error) {
	for _, value := range values {
		format, rest, _ := strings.Cut(value, " ")
		if strings.HasPrefix(format, markFamily) && format != markFormat {
			return n, fmt.Errorf("its ownership record has the format %q; use a newer Atoll", format)
		}
		owner, isOwner := strings.CutPrefix(rest, "cluster=")
		address, seconds, _ := strings.Cut(strings.TrimPrefix(rest, "withdrawn="), " for=")
		ip, notAddress := netip.ParseAddr(address)
		linger, notNumber := strconv.ParseUint(seconds, 10, 31)
		switch {
		case format == markFormat && isOwner && n.Owner == "":
			n.Owner = owner
		case format == markFormat && errors.Join(notAddress, notNumber) == nil:
			n.Withdrawn, n.Linger = append(n.Withdrawn, ip), max(n.Linger, time.Duration(linger)*time.Second)
		default:
			return world.Name{Obstacle: "has a TXT record under _atoll that Atoll did not write"}, nil
		}
	}
	slices.SortFunc(n.Withdrawn, netip.Addr.Compare)
	return n, nil
}
