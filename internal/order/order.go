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
