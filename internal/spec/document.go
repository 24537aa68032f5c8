package spec

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxDocuments = 100

// readDocument returns the content of the file's one real document, or nil.
func readDocument(r *report, text string) *yaml.Node {
	text, ok := prepare(r, text)
	if !ok {
		return nil
	}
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
			// The second may be the rest of the first, so what the first lacks means nothing.
			return nil
		default:
			found = document.Content[0]
		}
	}
}

// prepare rewrites lines that are valid YAML but that the parser refuses, and
// refuses text that would take it long, since it cannot be interrupted.
func prepare(r *report, text string) (string, bool) {
	var out strings.Builder
	out.Grow(len(text))
	number, separators := 0, 0
	for line := range strings.Lines(text) {
		number++
		content := strings.TrimLeft(line, " \t")
		isBlank := content == "" || content[0] == '\n' || content[0] == '#'
		switch {
		case isBlank && line[0] == '\t':
			line = content
		case strings.HasPrefix(line, "%YAML 1.2"):
			line = strings.Replace(line, "1.2", "1.1", 1)
		case strings.HasPrefix(line, "%TAG"):
			r.add(position{number, 1}, nil, &fault{"a spec has no use for %TAG directives", "remove this line"})
			return "", false
		}
		// What looks like a comment can end a quoted value and go on.
		if !isBlank || strings.ContainsAny(content, `"'`) {
			separators += countSeparators(content)
		}
		if separators > maxValues {
			r.add(position{number, 1}, nil, tooManyValues())
			return "", false
		}
		out.WriteString(line)
	}
	return out.String(), true
}

// countSeparators counts the marks in a line that can start a value. It keeps
// the parser's tree small; inspect makes the exact count.
func countSeparators(line string) int {
	count := 0
	for i := range len(line) {
		switch line[i] {
		case ',', '[', '{', ':', '?':
			count++
		case '-':
			if i+1 == len(line) || line[i+1] <= ' ' {
				count++
			}
		}
	}
	return count
}
