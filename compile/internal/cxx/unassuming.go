package cxx

import (
	"bytes"
	"strings"

	"lbtune/compile/internal/draft"
)

// checks take the place of what lets the compiler assume a condition. The code then tests it, and so shows what it reads.
const checks = `__attribute__((host)) __attribute__((device)) inline void __lbtune_stop() { asm volatile("trap;"); } ` +
	`__attribute__((host)) __attribute__((device)) constexpr bool __lbtune_check(bool holds) { return holds || (__lbtune_stop(), false); } `

var checkFor = map[string]string{"__builtin_assume": "(void)__lbtune_check", "__assume": "(void)__lbtune_check", "__builtin_unreachable": "__lbtune_stop"}

// Unassuming gives the edits that leave the compiler of a device text nothing to assume about a block: no launch bound,
// and no __builtin_assume or its like. Under those it folds away uses of threadIdx that another block would bring back.
func Unassuming(src []byte) (edits []draft.Edit) {
	isBound := func(a Attribute) bool { return a.Name == "launch_bounds" }
	for _, s := range FindSites(src) {
		if removal := s.Replace(isBound, ""); len(removal) > 1 {
			edits = append(edits, removal...)
		}
	}
	l, first, previous := lexer{src: src, line: 1}, -1, []byte(nil)
	for t, ok := l.next(); ok; t, ok = l.next() {
		word := src[t.start:t.end]
		if first < 0 {
			first = t.start
		}
		// The standard library assumes nothing about a block, and every unit has it.
		if check := checkFor[string(word)]; check != "" && !bytes.Equal(previous, []byte("void")) && !strings.Contains(t.file, "/c++/") {
			edits = append(edits, draft.Replace(t.start, t.end, check))
		}
		previous = word
	}
	if len(edits) > 0 {
		edits = append(edits, draft.Replace(first, first, checks))
	}
	return edits
}
