package spec

import (
	"encoding"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// textForm describes a Go type that is written as one scalar. The type reads
// itself with UnmarshalText, whose errors are best made faults.
type textForm struct {
	noun, example string
	// pattern is for editors, and may accept more than the loader does.
	pattern string
}

func textFormOf(t reflect.Type) (textForm, bool) {
	switch t {
	case reflect.TypeFor[Version]():
		var minors []string
		for _, known := range KnownVersions() {
			minors = append(minors, regexp.QuoteMeta(known.minor()))
		}
		return textForm{"a version", newestVersion().String(), `^[vV]?(` + strings.Join(minors, "|") + `)(\.[0-9]+)?$`}, true
	case reflect.TypeFor[Taint]():
		return textForm{"a taint", `"batch=true:NoSchedule"`, `^[^=:]+(=[^=:]*)?:(` + strings.Join(taintEffects(), "|") + `)$`}, true
	case reflect.TypeFor[Duration]():
		return textForm{"a duration", "10m", durationPattern}, true
	case reflect.TypeFor[GiB]():
		return textForm{"a size", "50Gi", gibPattern}, true
	case reflect.TypeFor[netip.Prefix]():
		return textForm{"an address range", "10.128.0.0/13", `^[0-9A-Fa-f.:]+(/[0-9]+)?$`}, true
	case reflect.TypeFor[netip.Addr]():
		return textForm{"an IP address", "198.51.100.11", `^[0-9A-Fa-f.:]+$`}, true
	}
	return textForm{}, false
}

// setScalar stores a scalar's source text in out. The Go type decides how the
// text is read, never YAML's guess, so 1.30 stays 1.30 and no stays no.
func setScalar(out reflect.Value, f field, text string) *fault {
	switch target := out.Addr().Interface().(type) {
	case *netip.Prefix:
		// In a list of ranges, an address stands for itself.
		if address, err := netip.ParseAddr(text); err == nil && f.name == "" {
			text = fmt.Sprint(text, "/", address.BitLen())
		}
		var wrong *fault
		*target, wrong = parseRange(text)
		return wrong
	case *netip.Addr:
		var wrong *fault
		*target, wrong = parseAddress(text)
		return wrong
	case encoding.TextUnmarshaler:
		return asFault(target.UnmarshalText([]byte(text)))
	case *int:
		var wrong *fault
		*target, wrong = parseInt(text, f)
		return wrong
	case *bool:
		var valid bool
		if *target, valid = parseBool(text); !valid {
			return &fault{quote(text) + " is neither true nor false", "write true or false"}
		}
		return nil
	}
	if len(f.enum) > 0 && !slices.Contains(f.enum, text) {
		return notAmong(f.name, text, f.enum)
	}
	out.SetString(text)
	return nil
}

func asFault(err error) *fault {
	if err == nil {
		return nil
	}
	if wrong, ok := errors.AsType[*fault](err); ok {
		return wrong
	}
	return &fault{err.Error(), "correct the value"}
}

// boolSpellings lists the words of YAML 1.1 and 1.2 for a truth value.
func boolSpellings(value bool) []string {
	if value {
		return []string{"true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"}
	}
	return []string{"false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"}
}

func parseBool(text string) (value, valid bool) {
	value = slices.Contains(boolSpellings(true), text)
	return value, value || slices.Contains(boolSpellings(false), text)
}

const wholeNumberPattern = `^([-+]?)([0-9]+)(\.0*)?$`

var wholeNumber = regexp.MustCompile(wholeNumberPattern)

// parseInt reads the spellings of a whole number that have only one meaning: 3, "3", +3, 3.0 and 03.
func parseInt(text string, f field) (int, *fault) {
	const octalBase = 8
	match := wholeNumber.FindStringSubmatch(text)
	if match == nil {
		return 0, &fault{quote(text) + " is not a whole number in plain digits", "write " + f.numbers()}
	}
	// On overflow this gives the nearest limit, which is out of range below.
	n, err := strconv.Atoi(match[1] + match[2])
	switch {
	case err == nil && match[2][0] == '0' && n >= octalBase:
		return 0, &fault{quote(text) + " has a leading zero, which some YAML readers take for octal", "write it without the zero"}
	case f.min != nil && n < *f.min || err != nil && n < 0:
		return 0, &fault{quote(text) + " is too low", "write " + f.numbers()}
	case f.max != nil && n > *f.max || err != nil:
		return 0, &fault{quote(text) + " is too high", "write " + f.numbers()}
	}
	return n, nil
}

func (f field) numbers() string {
	if f.min == nil || f.max == nil {
		return "a whole number"
	}
	return fmt.Sprintf("a number from %d to %d", *f.min, *f.max)
}
