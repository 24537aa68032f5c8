package spec

import "strings"

// maxCommentWork bounds indentation times comments, as the parser goes over a
// run of comments again for each level that ends there.
const maxCommentWork = 10_000_000

// affordable refuses text that would take the parser long, since it cannot be interrupted.
func affordable(r *report, text string) bool {
	var number, separators, comments, deepest int
	for line := range strings.Lines(text) {
		number++
		blank := isBlank(line)
		// What looks like a comment can end a quoted value and go on.
		if !blank || strings.ContainsAny(line, `"'`) {
			separators += countSeparators(line)
		}
		if !blank {
			deepest = max(deepest, len(line)-len(strings.TrimLeft(line, " \t-?:")))
		}
		if strings.Contains(line, "#") {
			comments++
		}
		var wrong *fault
		switch {
		case strings.HasPrefix(line, "%TAG"):
			wrong = &fault{"a spec has no use for %TAG directives", "remove this line"}
		case separators > maxValues:
			wrong = tooManyValues()
		case deepest*comments > maxCommentWork:
			wrong = &fault{"the file has too many comments for how deeply it is indented", "flatten it, or remove comments"}
		}
		if wrong != nil {
			r.add(position{number, 1}, nil, wrong)
			return false
		}
	}
	return true
}

func isBlank(line string) bool {
	content := strings.TrimLeft(line, " \t")
	return content == "" || content[0] == '\n' || content[0] == '#'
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
			if (i == 0 || line[i-1] != '-') && (i+1 == len(line) || line[i+1] <= ' ') {
				count++
			}
		}
	}
	return count
}

// forParser rewrites lines that are valid YAML 1.2 but that the parser refuses. No value moves.
func forParser(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	// In a block scalar, the white space after the indentation is content.
	mayBeInBlock := false
	for line := range strings.Lines(text) {
		switch {
		case strings.HasPrefix(line, "%YAML 1.2"):
			line = strings.Replace(line, "1.2", "1.1", 1)
		case !isBlank(line):
			mayBeInBlock = mayBeInBlock || strings.ContainsAny(line, "|>")
		case line[0] == '\t' || !mayBeInBlock:
			line = strings.TrimLeft(line, " \t")
		}
		out.WriteString(line)
	}
	return out.String()
}
