package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
)

// diffMaps lists the keys whose values differ, in order.
func diffMaps(prefix string, from, to map[string]string) []Change {
	var changes []Change
	for key, value := range to {
		if was, had := from[key]; !had || was != value {
			changes = append(changes, Change{Path: prefix + key, From: shown(was, had), To: shown(value, true)})
		}
	}
	for key, was := range from {
		if _, kept := to[key]; !kept {
			changes = append(changes, Change{Path: prefix + key, From: shown(was, true)})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Path, b.Path) })
	return changes
}

// shown tells an empty value from none.
func shown(value string, set bool) string {
	if set && value == "" {
		return `""`
	}
	return value
}

// diffJSON compares two objects leaf by leaf. A list counts as one leaf.
func diffJSON(from, to json.RawMessage) []Change {
	before, after := map[string]string{}, map[string]string{}
	flatten("", from, before)
	flatten("", to, after)
	return diffMaps("", before, after)
}

func flatten(path string, value json.RawMessage, into map[string]string) {
	var fields map[string]json.RawMessage
	if bytes.HasPrefix(value, []byte("{")) && json.Unmarshal(value, &fields) == nil {
		for name, field := range fields {
			if path != "" {
				name = path + "." + name
			}
			flatten(name, field, into)
		}
		return
	}
	text := string(value)
	// Only a string is unquoted; anything else stays as it is written.
	_ = json.Unmarshal(value, &text)
	into[path] = text
}
