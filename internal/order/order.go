// Package order holds what packages cmp and slices lack for putting things in order.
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

// Groups puts together the items that have equal keys, in the order of each key's first item.
func Groups[S ~[]T, T any, K comparable](items S, key func(T) K) (groups []S) {
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := index[k]; !seen {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

// Reach gives start and all that next leads to from there, each once and the nearest first.
func Reach[T comparable](start T, next func(T) []T) []T {
	reached, seen := []T{start}, map[T]bool{start: true}
	for i := 0; i < len(reached); i++ {
		for _, item := range next(reached[i]) {
			if !seen[item] {
				reached, seen[item] = append(reached, item), true
			}
		}
	}
	return reached
}

// Map gives what change makes of each item. It never gives nil, which JSON would print as null.
func Map[T, U any](items []T, change func(T) U) []U {
	changed := make([]U, len(items))
	for i, item := range items {
		changed[i] = change(item)
	}
	return changed
}
