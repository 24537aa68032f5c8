package spec

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxDocuments = 100

// readDocument returns the content of the file's one real document, or nil.
func readDocument(r *report, text string) *yaml.Node {
	if !affordable(r, text) {
		return nil
	}
	text = forParser(text)
	var found *yaml.Node
	parser := yaml.NewDecoder(strings.NewReader(text))
	for count := 1; ; count++ {
		var document yaml.Node
		switch err := parser.Decode(&document); {
		case errors.Is(err, io.EOF):
			if found == nil {
				r.add(startOfFile(), nil, &fault{"the file holds no spec", "write one, or run `atoll init` for a start"})
			}
			return found
		case err != nil:
			where, wrong := explainSyntax(text, parser, err)
			r.add(where, nil, wrong)
			return nil
		case count > maxDocuments:
			r.add(positionOf(&document), nil, &fault{fmt.Sprintf("the file has more than %d YAML documents", maxDocuments), "remove the empty ones"})
			return nil
		case isNull(document.Content[0]):
		case found != nil:
			r.add(positionOf(document.Content[0]), nil, &fault{
				"a second YAML document starts here, and a file describes one cluster",
				"move it to a file of its own, or remove the `---` above it",
			})
			// A stray `---` splits one spec in two, and what the first half lacks means nothing.
			if !startsAfresh(document.Content[0]) {
				return nil
			}
			return found
		default:
			found = document.Content[0]
		}
	}
}

func startsAfresh(document *yaml.Node) bool {
	return slices.ContainsFunc(document.Content, func(node *yaml.Node) bool { return node.Value == "apiVersion" })
}
