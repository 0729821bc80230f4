package shape

import (
	"maps"
	"slices"
	"strings"
)

// A variable is one value that a thread has. All but the first three are the same whatever the block is.
type variable = rune

// The variables of the axis that is followed. threadIdx is globalIndex - blockIdx * blockDim.
const (
	blockIdx variable = iota + 1
	blockDim
	gridDim
	globalIndex
	firstOpaque = 0x10000 // past the runes that a string cannot hold
)

// term is a product of variables, in their order.
type term string

func (t term) degree(v variable) int { return strings.Count(string(t), string(v)) }

// moves reports whether another block would change the term. gridDim * blockDim stays.
func (t term) moves() bool { return t.degree(blockIdx) > 0 || t.degree(blockDim) != t.degree(gridDim) }

// polynomial gives each of its terms a coefficient other than zero.
type polynomial map[term]int64

func single(v variable) polynomial { return polynomial{term(v): 1} }

func constant(n int64) polynomial { return polynomial{}.plus(polynomial{"": 1}, n) }

// plus gives p + factor * q.
func (p polynomial) plus(q polynomial, factor int64) polynomial {
	sum := maps.Clone(p)
	for t, c := range q {
		sum.add(t, factor*c)
	}
	return sum
}

func (p polynomial) add(t term, c int64) {
	if p[t] += c; p[t] == 0 {
		delete(p, t)
	}
}

func (p polynomial) times(q polynomial) polynomial {
	product := polynomial{}
	for s, b := range p {
		for t, c := range q {
			product.add(term(slices.Sorted(slices.Values([]variable(s+t)))), b*c)
		}
	}
	return product
}

// moving gives the terms that another block would change.
func (p polynomial) moving() polynomial {
	part := polynomial{}
	for t, c := range p {
		if t.moves() {
			part[t] = c
		}
	}
	return part
}

func (p polynomial) any(test func(term) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(p)), test)
}
