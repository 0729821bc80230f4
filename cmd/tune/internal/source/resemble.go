package source

import (
	"regexp"
	"strings"
)

// token matches a word or a punctuation mark. anything is the token that stands for any others.
var token = regexp.MustCompile(`[\w$'\x{80}-\x{10ffff}]+|\S`)

const anything = "@"

// distance reports whether the preprocessor could have made expanded out of written, and counts what speaks against
// it. Both are code without literals. A name that is missing from expanded may be a macro of the command line's.
func (m Macros) distance(written, expanded string) (missing int, possible bool) {
	made, left := token.FindAllString(expanded, -1), map[string]int{}
	for _, t := range made {
		left[t]++
	}
	pattern, resume := []string{}, 0
	for _, at := range token.FindAllStringIndex(written, -1) {
		t := written[at[0]:at[1]]
		_, kept := left[t]
		known := t == anything || strings.HasPrefix(t, "__") || len(m.files[t]) > 0
		switch {
		case left[t] > 0:
			left[t]--
		case !known:
			missing++
		}
		switch {
		case at[0] < resume:
		case known || !kept && identifier.FindString(t) == t:
			pattern, resume = append(pattern, anything), callEnd(written, at[1])
		default:
			pattern = append(pattern, t)
		}
	}
	spaced := func(tokens []string) string { return " " + strings.Join(tokens, "  ") + " " }
	return missing, globMatches(strings.Split(spaced(pattern), " "+anything+" "), spaced(made))
}

// globMatches reports whether text is the parts in their order, with anything between them.
func globMatches(parts []string, text string) bool {
	text, ok := strings.CutPrefix(text, parts[0])
	if !ok || len(parts) == 1 {
		return ok && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, parts[len(parts)-1])
}

// closest gives the indices of those written texts that expanded is likeliest to be made from.
func (m Macros) closest(written []string, expanded string) (best []int) {
	least := 0
	for i, text := range written {
		switch missing, possible := m.distance(text, expanded); {
		case !possible:
		case len(best) == 0 || missing < least:
			best, least = []int{i}, missing
		case missing == least:
			best = append(best, i)
		}
	}
	return best
}

// callEnd gives the offset after the parentheses that follow a name, or else the end of the name.
func callEnd(code string, nameEnd int) int {
	if rest := strings.TrimLeft(code[nameEnd:], " \t\r\n"); strings.HasPrefix(rest, "(") {
		return Closing(code, len(code)-len(rest))
	}
	return nameEnd
}
