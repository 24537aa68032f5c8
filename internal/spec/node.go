package spec

import "go.yaml.in/yaml/v3"

func positionOf(node *yaml.Node) position { return position{node.Line, node.Column} }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	if node.Kind != yaml.ScalarNode || node.Tag != "!!null" {
		return false
	}
	// An explicit tag must not make a value vanish.
	return (&yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}).ShortTag() == "!!null"
}

func isMergeKey(key *yaml.Node) bool { return key.Tag == "!!merge" && key.Value == "<<" }

// mergeSources lists what a merge key's value names, in order of precedence.
func mergeSources(value *yaml.Node) []*yaml.Node {
	if list := resolve(value); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{value}
}

type entry struct {
	name       string
	key, value *yaml.Node
	// repeated means that the mapping has this key twice; value is the first.
	repeated bool
}

// entriesOf lists a mapping's entries with its merges applied. Its own keys
// win wherever they stand, then earlier sources over later ones. complete is
// false if a merge had to be left out.
func entriesOf(mapping *yaml.Node) (entries []entry, complete bool) {
	type origin struct {
		index   int
		mapping *yaml.Node
		key     *yaml.Node
	}
	complete = true
	seen := map[string]origin{}
	var collect func(*yaml.Node)
	collect = func(from *yaml.Node) {
		if from.Kind != yaml.MappingNode {
			complete = false
			return
		}
		var sources []*yaml.Node
		for i := 0; i < len(from.Content); i += 2 {
			key, value := from.Content[i], from.Content[i+1]
			name := resolve(key).Value
			switch first, taken := seen[name]; {
			case isMergeKey(key):
				sources = append(sources, mergeSources(value)...)
			case !taken:
				seen[name] = origin{len(entries), from, key}
				entries = append(entries, entry{name: name, key: key, value: value})
			case first.mapping == from && first.key != key:
				entries[first.index].repeated = true
			}
		}
		for _, source := range sources {
			collect(resolve(source))
		}
	}
	collect(mapping)
	return entries, complete
}
