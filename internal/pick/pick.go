// Package pick selects from slices.
package pick

import "slices"

// Where returns the items that match.
func Where[T any](all []T, match func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !match(item) })
}

// First returns nil if no item matches.
func First[T any](all []T, match func(T) bool) *T {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return &all[i]
	}
	return nil
}
