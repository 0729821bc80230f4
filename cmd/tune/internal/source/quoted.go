package source

import "regexp"

var quotedName = regexp.MustCompile(`\(\s*(?:\\\s+)?("[^"\n]*")\s*\)`)

// Uncommented blanks the comments and line splices of an attribute, and keeps the names that its conditions quote.
func Uncommented(text string) string {
	code := []byte(Blank(text))
	for _, at := range quotedName.FindAllStringSubmatchIndex(text, -1) {
		if code[at[0]] == '(' {
			copy(code[at[2]:], text[at[2]:at[3]])
		}
	}
	return string(code)
}
