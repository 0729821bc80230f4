// Package order holds what package cmp lacks for sorting by several keys.
package order

// FalseFirst compares two conditions, and puts the one that does not hold first.
func FalseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// Distinct keeps the first of equal items.
func Distinct[T comparable](items []T) (kept []T) {
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			kept, seen[item] = append(kept, item), true
		}
	}
	return kept
}
