package spec

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	maxQuoted = 80
	maxListed = 12
)

// quote makes the user's text safe for a one-line message: short, with control characters escaped.
func quote(text string) string {
	if len(text) > maxQuoted {
		text = strings.ToValidUTF8(text[:maxQuoted], "") + "..."
	}
	return strconv.Quote(text)
}

// Counted is as in "1 machine" or "2 machines".
func Counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// series joins words as in "a, b and c", and cuts a long list short.
func series(words []string, conjunction string) string {
	switch last := len(words) - 1; {
	case last < 1:
		return strings.Join(words, "")
	case last >= maxListed:
		return fmt.Sprintf("%s %s %d more", strings.Join(words[:maxListed], ", "), conjunction, len(words)-maxListed)
	default:
		return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
	}
}

func either(words []string) string { return series(words, "or") }

// notAmong says that word is none of the choices, and suggests the nearest.
func notAmong(noun, word string, choices []string) *fault {
	cause := "unknown " + noun + " " + quote(word)
	if near := nearMiss(word, choices); near != "" {
		return &fault{cause, "did you mean " + quote(near) + "?"}
	}
	var shown []string
	for _, choice := range choices[:min(len(choices), maxListed-1)] {
		shown = append(shown, quote(choice))
	}
	if rest := len(choices) - len(shown); rest > 0 {
		shown = append(shown, Counted(rest, "other"))
	}
	return &fault{cause, "use " + either(shown)}
}
