package spec

import (
	"fmt"
	"regexp"
	"strconv"
)

// place is a node of the table from paths to positions, which the decoder
// fills and the checks read. A place that the file leaves out has the position
// of the nearest key above it.
type place struct {
	parent   *place
	name     string
	isItem   bool
	children map[string]*place

	key, value position
	// given means that the file has a value here, other than null.
	given bool
	// failed means that the value cannot be trusted and that a problem says why.
	failed bool
	// hasStrayKey means that a key of this mapping was refused.
	hasStrayKey bool
}

// at finds the place below p, whether or not the file has it.
func (p *place) at(names ...string) *place {
	for _, name := range names {
		child, exists := p.children[name]
		if !exists {
			child = &place{parent: p, name: name, key: p.key, value: p.key}
			if p.children == nil {
				p.children = map[string]*place{}
			}
			p.children[name] = child
		}
		p = child
	}
	return p
}

func (p *place) item(index int) *place {
	item := p.at(strconv.Itoa(index))
	item.isItem = true
	return item
}

// usable reports whether neither this value nor one around it has failed.
func (p *place) usable() bool {
	for ; p != nil; p = p.parent {
		if p.failed {
			return false
		}
	}
	return true
}

// distrustIf keeps the checks away from a value whose problem was reported elsewhere.
func (p *place) distrustIf(doubtful bool) { p.failed = p.failed || doubtful }

var plainKey = regexp.MustCompile(`^[-A-Za-z0-9_<]+$`)

// path is as in pools.web.zones[0] or pools.web.labels["example.com/tier"].
func (p *place) path() string {
	if p == nil || p.parent == nil {
		return ""
	}
	switch above := p.parent.path(); {
	case p.isItem:
		return above + "[" + p.name + "]"
	case len(p.name) > maxQuoted || !plainKey.MatchString(p.name):
		return above + "[" + quote(p.name) + "]"
	case above == "":
		return p.name
	default:
		return above + "." + p.name
	}
}

// describe shows the value that p has, and says so if the file does not give it.
func (p *place) describe(value fmt.Stringer) string {
	if p.given {
		return value.String()
	}
	return value.String() + " by default"
}

// firstGiven picks the place to blame for a problem of two values.
func firstGiven(preferred, other *place) *place {
	if !preferred.given && other.given {
		return other
	}
	return preferred
}
