package spec

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Duration is written as in 90s, 10m, 1h30m or 14d.
type Duration struct{ time.Duration }

const durationPattern = `^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$`

var durationSyntax = regexp.MustCompile(durationPattern)

// UnmarshalText reads a duration above zero.
func (d *Duration) UnmarshalText(text []byte) error {
	d.Duration = 0
	if parts := durationSyntax.FindStringSubmatch(string(text)); parts != nil {
		for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
			count, _ := strconv.Atoi(strings.TrimRight(parts[i+1], "dhms"))
			d.Duration += time.Duration(count) * unit
		}
	}
	if d.Duration == 0 {
		return &fault{quote(string(text)) + " is not a duration above zero", "write whole numbers with a unit, as in 90s, 10m, 1h30m or 14d"}
	}
	return nil
}

func (d Duration) String() string {
	var text strings.Builder
	rest := d.Duration
	for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		if rest >= unit {
			fmt.Fprintf(&text, "%d%c", rest/unit, "dhms"[i])
			rest %= unit
		}
	}
	return text.String()
}

// MarshalText writes the shortest form.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// GiB is a size, written as in 50Gi or 2Ti.
type GiB struct{ Count int }

const gibPattern = `^([1-9][0-9]{0,4}) ?([GT])iB?$`

var gibSyntax = regexp.MustCompile(gibPattern)

// UnmarshalText reads binary units only, since G means either to different clouds.
func (g *GiB) UnmarshalText(text []byte) error {
	parts := gibSyntax.FindStringSubmatch(string(text))
	if parts == nil {
		return &fault{quote(string(text)) + " is not a size", "write a whole number of Gi or Ti, as in 50Gi"}
	}
	if g.Count, _ = strconv.Atoi(parts[1]); parts[2] == "T" {
		g.Count <<= 10
	}
	return nil
}

// MarshalText writes the size in the largest unit that keeps it whole.
func (g GiB) MarshalText() ([]byte, error) {
	if g.Count%1024 == 0 {
		return fmt.Appendf(nil, "%dTi", g.Count>>10), nil
	}
	return fmt.Appendf(nil, "%dGi", g.Count), nil
}
