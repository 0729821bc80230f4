package cxx

import (
	"cmp"
	"regexp"
)

// The demangler prints an enumerator as its number cast to its type.
var enumeratorCast = regexp.MustCompile(`\(([\w:]+(?:<[^()]*>::\w+)?)\)(-?\d+)`)

// Enumerated gives a kernel's name with enumerators in the place of their numbers, or nothing if it has none.
func (c *Source) Enumerated(name string) string {
	spelled := enumeratorCast.ReplaceAllStringFunc(name, func(cast string) string {
		m := enumeratorCast.FindStringSubmatch(cast)
		enumerator, _ := c.Outline().enumerator(c.Outline().written(m[1]), m[2])
		return cmp.Or(enumerator, cast)
	})
	if spelled == name {
		return ""
	}
	return spelled
}
