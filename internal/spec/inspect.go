package spec

import (
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// The limits of a document with its aliases expanded.
const (
	maxDepth        = 64
	maxValues       = 100_000
	maxExpandedText = 2 * maxFileSize
)

func tooDeep() *fault {
	return &fault{fmt.Sprintf("the file nests more than %d levels deep", maxDepth), "flatten it, and look for brackets that are never closed"}
}

func tooManyValues() *fault {
	return &fault{fmt.Sprintf("the file holds more than %d keys and values", maxValues), "remove what the cluster does not need"}
}

// extent is the size of a node with its aliases expanded.
type extent struct{ values, text, depth int }

// inspector checks what holds for YAML of any meaning, also under x- keys. It
// visits each node once and never expands an alias, so its time is linear.
type inspector struct {
	*report
	total    extent
	anchored map[*yaml.Node]extent
	// overrun stops the walk. garbled lets it finish, but the structure is not what the user meant.
	overrun, garbled bool
}

// inspect reports whether the document is safe and worthwhile to decode.
func inspect(r *report, document *yaml.Node) bool {
	in := &inspector{report: r, anchored: map[*yaml.Node]extent{}}
	in.walk(document, &place{}, 1)
	return !in.overrun && !in.garbled
}

func (in *inspector) stop(node *yaml.Node, wrong *fault) {
	if !in.overrun {
		in.add(positionOf(node), nil, wrong)
	}
	in.overrun = true
}

// walk returns the number of levels in node.
func (in *inspector) walk(node *yaml.Node, at *place, level int) int {
	if node.Kind == yaml.AliasNode {
		return in.alias(node, level)
	}
	before := in.total
	in.total.values++
	in.total.text += len(node.Value)
	switch {
	case level > maxDepth:
		in.stop(node, tooDeep())
	case in.total.values > maxValues:
		in.stop(node, tooManyValues())
	}
	below := 0
	for i, child := range node.Content {
		if in.overrun {
			return 0
		}
		below = max(below, in.walk(child, placeOfChild(node, i, at), level+1))
	}
	if node.Kind == yaml.MappingNode && !in.overrun {
		in.keys(node, at)
	}
	if node.Anchor != "" {
		in.anchored[node] = extent{in.total.values - before.values, in.total.text - before.text, below + 1}
	}
	return below + 1
}

func placeOfChild(parent *yaml.Node, index int, at *place) *place {
	switch {
	case parent.Content[index].Kind == yaml.ScalarNode:
		return nil // nothing is reported from inside a scalar
	case parent.Kind == yaml.SequenceNode:
		return &place{parent: at, name: strconv.Itoa(index), isItem: true}
	case index%2 == 0:
		return at
	}
	return &place{parent: at, name: resolve(parent.Content[index-1]).Value}
}

func (in *inspector) alias(node *yaml.Node, level int) int {
	size, finished := in.anchored[node.Alias]
	in.total.values += size.values
	in.total.text += size.text
	switch {
	case !finished:
		in.stop(node, &fault{"the alias " + quote("*"+node.Value) + " refers to a value that contains it, or to another document", "point it at an anchor that ends before it"})
	case level+size.depth-1 > maxDepth:
		in.stop(node, tooDeep())
	case in.total.values > maxValues || in.total.text > maxExpandedText:
		in.stop(node, &fault{
			fmt.Sprintf("aliases expand the file to more than %d keys and values or %d MiB of text", maxValues, maxExpandedText>>20),
			"use fewer aliases, or fewer inside other anchors",
		})
	}
	return size.depth
}

func (in *inspector) keys(mapping *yaml.Node, at *place) {
	seen := make(map[string]*yaml.Node, len(mapping.Content)/2)
	for i := 0; i < len(mapping.Content) && !in.full(); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		name := resolve(key)
		if name.Kind != yaml.ScalarNode {
			in.add(positionOf(key), at, &fault{
				"a key is " + describeNode(name) + " and not a name",
				"write a plain name; if this is a {{ placeholder }}, fill it in first",
			})
			in.garbled = true
			continue
		}
		if where, wrong := spellingFault(name); wrong != nil {
			in.add(where, nil, wrong)
			in.garbled = true
			continue
		}
		if isMergeKey(key) {
			in.merge(value, at)
		}
		first, repeated := seen[name.Value]
		if !repeated {
			seen[name.Value] = key
			continue
		}
		remedy := "remove or rename one of them"
		if isMergeKey(key) {
			remedy = "merge several anchors with one list, as in `<<: [*first, *second]`"
		}
		in.add(positionOf(key), &place{parent: at, name: name.Value}, &fault{
			fmt.Sprintf("the key %s is given twice, first at %s", quote(name.Value), positionOf(first)), remedy,
		})
	}
}

func (in *inspector) merge(value *yaml.Node, at *place) {
	for _, source := range mergeSources(value) {
		if found := resolve(source); found.Kind != yaml.MappingNode && !in.full() {
			in.add(positionOf(source), at, &fault{
				"`<<` merges mappings, and this is " + describeNode(found),
				"write `<<: *name` or `<<: [*first, *second]`, with anchors that are set on mappings",
			})
		}
	}
}
