package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
)

// Version is a Kubernetes release.
type Version struct{ Major, Minor, Patch int }

// KnownVersions lists the newest patch release that Atoll knows of each
// supported minor version, oldest first.
func KnownVersions() []Version {
	return []Version{{1, 32, 3}, {1, 33, 4}, {1, 34, 3}}
}

func newestVersion() Version {
	known := KnownVersions()
	return known[len(known)-1]
}

// String is the version without a leading v, as in 1.34.3.
func (v Version) String() string {
	return strconv.Itoa(v.Major) + "." + strconv.Itoa(v.Minor) + "." + strconv.Itoa(v.Patch)
}

func (v Version) minor() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// Compare returns -1 if v is older than other, 0 if they are equal, and +1 if v is newer.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Major, other.Major), cmp.Compare(v.Minor, other.Minor), cmp.Compare(v.Patch, other.Patch))
}

// MarshalText writes the version as String does.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

const versionNumber = `(0|[1-9][0-9]{0,8})`

var versionSyntax = regexp.MustCompile(`^[vV]?` + versionNumber + `\.` + versionNumber + `(?:\.` + versionNumber + `)?$`)

// UnmarshalText reads 1.34.3, v1.34.3, or 1.34 for the newest known patch
// release. It takes a full version of any minor, so that stored data stays
// readable when support moves on; the loader checks that a spec's is supported.
func (v *Version) UnmarshalText(text []byte) error {
	match := versionSyntax.FindStringSubmatch(string(text))
	if match == nil {
		newest := newestVersion()
		return &fault{
			quote(string(text)) + " is not a Kubernetes version",
			fmt.Sprintf("write a release such as %s, or %s for its newest known patch", newest, newest.minor()),
		}
	}
	var read Version
	for i, number := range []*int{&read.Major, &read.Minor, &read.Patch} {
		*number, _ = strconv.Atoi(match[i+1]) // the pattern bounds the digits
	}
	if match[3] == "" {
		known, unsupported := read.knownPatch()
		if unsupported != nil {
			return unsupported
		}
		read = known
	}
	*v = read
	return nil
}

// knownPatch finds the newest known release of v's minor version.
func (v Version) knownPatch() (Version, *fault) {
	var minors []string
	for _, known := range KnownVersions() {
		if known.Major == v.Major && known.Minor == v.Minor {
			return known, nil
		}
		minors = append(minors, known.minor())
	}
	return Version{}, &fault{
		fmt.Sprintf("Kubernetes %s is not among the versions that Atoll can run", v.minor()),
		"use " + either(minors),
	}
}

func checkVersion(r *report, c *Cluster, root *place) {
	_, unsupported := c.Kubernetes.Version.knownPatch()
	r.refuse(root.at("kubernetes", "version"), unsupported)
}
