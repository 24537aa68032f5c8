package spec

import (
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var parserPreamble = regexp.MustCompile(`^yaml: (line [0-9]+: )?`)

// explainSyntax turns the parser's error into a position, a cause and a remedy.
func explainSyntax(text string, parser *yaml.Decoder, err error) (position, *fault) {
	message := parserPreamble.ReplaceAllString(err.Error(), "")
	if name, unknown := strings.CutPrefix(message, "unknown anchor '"); unknown {
		name = strings.TrimSuffix(name, "' referenced")
		return parserMark(parser, "event", "start_mark"), &fault{
			"the alias " + quote("*"+name) + " has no anchor",
			"set " + quote("&"+name) + " on a value above it, or put quotes around text that starts with *",
		}
	}
	// context is where the construct began that the parser gave up on at stop.
	stop, context := parserMark(parser, "parser", "problem_mark"), parserMark(parser, "parser", "context_mark")
	if strings.HasPrefix(message, "exceeded max depth") {
		return stop, tooDeep()
	}
	// A key with a wrong space after its colon is read as text, and fails only on the next line.
	above, line := linesAt(text, stop.line)
	if where, wrong := firstLookalike(text, min(context.line, above), stop.line); wrong != nil {
		return where, wrong
	}
	content := strings.TrimLeft(line, " \t-")
	if tab := strings.IndexByte(line[:len(line)-len(content)], '\t'); tab >= 0 {
		return position{stop.line, tab + 1}, &fault{"YAML does not allow a tab in indentation", "indent with spaces"}
	}
	if strings.HasPrefix(content, "```") {
		return position{stop.line, 1}, &fault{"this is a Markdown code fence", "remove the lines that start with ```"}
	}
	switch message {
	case "found unexpected end of stream", "found unexpected document indicator":
		return context, &fault{"this quote is never closed", "add the closing quote"}
	case "could not find expected ':'":
		return context, &fault{"this line is not `key: value`", "put a colon and a space after the key, or # before a comment"}
	case "did not find expected ',' or ']'":
		return context, &fault{"this [ is not closed, or a comma is missing before " + stop.String(), "add the ] or the comma"}
	case "did not find expected ',' or '}'":
		return context, &fault{"this { is not closed, or a comma is missing before " + stop.String(), "add the } or the comma"}
	case "mapping values are not allowed in this context":
		return stop, &fault{
			"a key cannot stand before this colon",
			"check this line's indentation and that the line above has `: ` after its key, or put quotes around a value that holds a colon",
		}
	case "did not find expected key", "did not find expected '-' indicator":
		return stop, &fault{
			"this does not fit the block that starts at " + context.String(),
			"line it up with its neighbours, and look for a stray quote or bracket before it",
		}
	case "found character that cannot start any token":
		return stop, &fault{"a YAML value cannot start with this character", "remove it, or put the value in quotes"}
	}
	return stop, &fault{"invalid YAML: " + message, "check the indentation, quotes and brackets here"}
}

// parserMark reads a position from the parser's state, because its errors have
// no column and often name the line of the enclosing block. The fields are
// private; the tests of syntax errors fail if an upgrade renames them.
func parserMark(parser *yaml.Decoder, owner, name string) position {
	read := func(part string) int {
		value := reflect.ValueOf(parser)
		for _, step := range []string{"parser", owner, name, part} {
			if value = reflect.Indirect(value); value.Kind() != reflect.Struct {
				return 0
			}
			value = value.FieldByName(step)
		}
		if !value.CanInt() {
			return 0
		}
		return int(value.Int())
	}
	return position{read("line") + 1, read("column") + 1}
}

// linesAt gives the number of the last line with content before a line, and that line's own text.
func linesAt(text string, number int) (above int, line string) {
	current := 0
	for line := range strings.Lines(text) {
		if current++; current == number {
			return above, line
		}
		if !isBlank(line) {
			above = current
		}
	}
	return above, ""
}
