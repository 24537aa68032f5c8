package spec

import "strings"

// Beyond these sizes a search costs more than its answer is worth.
const (
	maxNearMissLength  = 40
	maxNearMissChoices = 32
)

// nearMiss finds the choice that word is most likely a slip for, or "".
func nearMiss(word string, choices []string) string {
	if len(word) > maxNearMissLength || len(choices) > maxNearMissChoices {
		return ""
	}
	typed := fold(word)
	best, bestDistance := "", min(1+len(typed)/5, 3)+1
	for _, choice := range choices {
		if len(choice) > maxNearMissLength {
			continue
		}
		meant := fold(choice)
		if gap := len(meant) - len(typed); max(gap, -gap) >= bestDistance {
			continue
		}
		if distance := editDistance(typed, meant); distance < bestDistance && distance < len(typed) {
			best, bestDistance = choice, distance
		}
	}
	if best != "" {
		return best
	}
	return onlyRelative(typed, choices)
}

// onlyRelative finds the one choice that starts as typed does or the other way
// round, as control does for control-plane.
func onlyRelative(typed string, choices []string) string {
	const shortestStem = 4
	found := ""
	for _, choice := range choices {
		if len(choice) > maxNearMissLength {
			continue
		}
		meant := fold(choice)
		if stem := min(len(typed), len(meant)); stem >= shortestStem && typed[:stem] == meant[:stem] {
			if found != "" {
				return ""
			}
			found = choice
		}
	}
	return found
}

// fold removes what tells camelCase, snake_case and kebab-case apart.
func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(word))
}

// editDistance counts insertions, deletions, substitutions and swaps of neighbours.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			substitution := previous[j-1]
			if a[i-1] != b[j-1] {
				substitution++
			}
			row[j] = min(substitution, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
