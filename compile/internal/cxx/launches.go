package cxx

import (
	"bytes"
	"regexp"
	"slices"
)

// Launch is a line that starts a kernel.
type Launch struct {
	File string
	Line int
}

// FindLaunches gives where preprocessed text starts a kernel of that name: with <<< >>>, or by passing it to a
// function, as to cudaLaunchKernel or the project's own launcher. It does not tell instantiations apart, nor namesakes that follow the kernel
// in the text.
func FindLaunches(src []byte, name string) (found []Launch) {
	l, statement := lexer{src: src, line: 1}, tokens{src: src}
	declared := false // CUDA's own headers come first, and launch a parameter named kernel
	for t, ok := l.next(); ok; t, ok = l.next() {
		if statement.list = append(statement.list, t); src[t.start] != ';' {
			continue
		}
		if bytes.Contains(src[statement.list[0].start:t.end], []byte(name)) {
			for i, at := range statement.list {
				declared = declared || statement.is(i, "global") && statement.is(i-1, "(")
				if place := (Launch{at.file, at.line}); declared && statement.is(i, name) && statement.launches(i) && !slices.Contains(found, place) {
					found = append(found, place)
				}
			}
		}
		statement.list = statement.list[:0]
	}
	return found
}

// launches reports whether the name at i is started there.
func (ts tokens) launches(i int) bool {
	chevrons := func(j int) bool { return ts.is(j, "<") && ts.is(j+1, "<") && ts.is(j+2, "<") }
	next := i + 1
	if ts.is(next, "<") && !chevrons(next) {
		next = ts.closing(next) + 1
	}
	for ts.is(next, ")") {
		next++
	}
	if chevrons(next) {
		return true
	}
	passed := false
	for j := range i {
		if ts.is(j+1, "(") && ts.closing(j+1) > i && ts.word(j) != "" {
			if notALaunch.MatchString(ts.word(j)) {
				return false
			}
			passed = true
		}
	}
	return passed && !ts.is(i+1, "(")
}

// notALaunch matches what takes a kernel without starting it.
var notALaunch = regexp.MustCompile(`Func|Occupancy|Attribute|^(sizeof|decltype|__typeof__|static_assert)$`)
