package spec

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// lookalikeFault explains a character that a word processor, a web page or an
// old encoding left behind, and that is hard to tell from the right one.
func lookalikeFault(c rune) *fault {
	switch {
	case c < utf8.RuneSelf:
		return nil
	case c == unreadable:
		return &fault{"this is not a printable character in the file's encoding", "retype it, and save the file as UTF-8"}
	case unicode.Is(unicode.Zs, c):
		return &fault{fmt.Sprintf("this is a no-break or other special space (%U)", c), "replace it with a plain space"}
	case unicode.Is(unicode.Cf, c):
		return &fault{fmt.Sprintf("this is an invisible character (%U)", c), "delete it"}
	case strings.ContainsRune("‘’‚‛“”„‟«»", c):
		return &fault{fmt.Sprintf("this is a typographic quote (%c)", c), `replace it with a plain " or '`}
	case c >= '！' && c <= '～':
		return &fault{fmt.Sprintf("this is a full-width character (%c)", c), fmt.Sprintf("replace it with a plain %c", c-'！'+'!')}
	case unicode.Is(unicode.Pd, c) || c == '−':
		return &fault{fmt.Sprintf("this is a typographic dash (%U)", c), "replace it with a plain -"}
	}
	return nil
}

// spellingFault finds what is wrong with how a node is written, whatever it is meant to be.
func spellingFault(node *yaml.Node) (position, *fault) {
	where := positionOf(node)
	if node.Style&yaml.TaggedStyle != 0 {
		switch node.Tag {
		case "!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq", "!!merge":
		default:
			return where, &fault{"the YAML tag " + quote(node.Tag) + " means nothing to Atoll", "write the value itself, in quotes if it starts with !"}
		}
	}
	// Text in quotes or in a block is taken as meant, if it could be read at all.
	plain := node.Style&^yaml.TaggedStyle == 0
	for offset, c := range node.Value {
		if !plain && c != unreadable {
			continue
		}
		if wrong := lookalikeFault(c); wrong != nil {
			// After a space, the text may have been folded from another line.
			if before := node.Value[:offset]; node.Style == 0 && node.Anchor == "" && !strings.ContainsAny(before, " \n") {
				where.column += utf8.RuneCountInString(before)
			}
			return where, wrong
		}
	}
	return where, nil
}

// firstLookalike finds the first such character outside comments, in the lines from first to last.
func firstLookalike(text string, first, last int) (position, *fault) {
	where, inComment, previous := startOfFile(), false, '\n'
	for _, c := range text {
		inComment = c != '\n' && (inComment || c == '#' && strings.ContainsRune(" \t\n", previous))
		if !inComment && where.line >= first {
			if wrong := lookalikeFault(c); wrong != nil {
				return where, wrong
			}
		}
		previous = c
		where.column++
		if c == '\n' {
			where = position{where.line + 1, 1}
		}
		if where.line > last {
			break
		}
	}
	return where, nil
}
