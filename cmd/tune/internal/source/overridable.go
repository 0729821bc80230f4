package source

import (
	"regexp"
	"strings"
)

// readDefinitions reads the lines that give a kernel's own macro a bound for each of some targets, and then a default:
//
//	#if !defined(MACRO) && TARGET
//	#define MACRO __launch_bounds__(128, 2)
//	#endif
//	#ifndef MACRO
//	#define MACRO
//	#endif
//
// It reports whether the file has them. A formatter may have indented or wrapped them.
func (f *File) readDefinitions(h *Head, name string) bool {
	block := `[ \t]*#\s*(?:if\s*!\s*defined\s*\(` + name + `\)\s*&&(.*)|ifndef\s+` + name + `\b.*)\n` +
		`(\s*)#\s*define\s+` + name + `\b(?:\([^()]*\))?(.*)\n\s*#\s*endif.*\n?`
	for _, at := range regexp.MustCompile(`(?m)^`+block).FindAllStringSubmatchIndex(f.Code[:h.Bound.Start], -1) {
		b := Branch{Directive: Span{at[0], at[0]}, Body: Span{at[0], at[1]}, Text: Squeeze(Uncommented(f.Text[at[6]:at[7]]))}
		if b.Attribute = b.Text; at[2] >= 0 {
			b.If = Squeeze(f.Code[at[2]:at[3]])
			b.Attribute = strings.TrimSpace(strings.TrimSpace(f.Text[at[4]:at[5]]) + "\n" + b.Text)
		}
		if h.Branches = append(h.Branches, b); b.If != "" {
			continue
		}
		h.Form, h.Definitions = Overridable, Span{h.Branches[0].Body.Start, at[1]}
		return true
	}
	h.Branches = nil
	return false
}
