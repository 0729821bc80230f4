// Package phrase words the numbers and long names in what the commands print.
package phrase

import (
	"fmt"
	"strings"
)

// Count gives "1 block" or "2 blocks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Cut gives at most that many characters of text, and then "..." if there were more.
func Cut(text string, most int) string {
	if short := fmt.Sprintf("%.*s", most, text); short != text {
		return short + "..."
	}
	return text
}

// Sentence gives text a capital and a full stop.
func Sentence(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
}
