// Package phrase words the numbers and sentences in what the commands print.
package phrase

import (
	"fmt"
	"strings"
)

// Count gives "1 block", "2 blocks" or "2 blocks with barriers".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	head, _, _ := strings.Cut(noun, " with ")
	return fmt.Sprintf("%d %ss%s", n, head, noun[len(head):])
}

// Sentence gives text a capital and a full stop.
func Sentence(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
}
