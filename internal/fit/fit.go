// Package fit fits text and kernels' names into a terminal's columns, and breaks them between words where it can.
// It assumes text of one line, with no escape sequence.
package fit

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter/pkg/twwidth"
)

const ellipsis = "…"

// Width is the terminal columns that text takes.
func Width(s string) int {
	n := 0
	for _, r := range s {
		n += runeWidth(r)
	}
	return n
}

func runeWidth(r rune) int {
	if r <= '~' {
		return 1
	}
	return twwidth.Width(string(r))
}

// split cuts s after as many characters as fit in columns, and at least one.
func split(s string, columns int) (head, rest string) {
	for i, r := range s {
		if columns -= runeWidth(r); columns < 0 && i > 0 {
			return s[:i], s[i:]
		}
	}
	return s, ""
}

// Wrap breaks text into lines at spaces, and a name that is longer than a line between its words.
func Wrap(s string, columns int) []string {
	var lines []string
	for {
		line, rest := split(s, columns)
		if rest != "" && rest[0] != ' ' {
			end := strings.LastIndexByte(line, ' ')
			if end <= 0 {
				end = cmp.Or(lastWordStart(s, len(line)), len(line))
			}
			line, rest = s[:end], s[end:]
		}
		lines = append(lines, strings.TrimRight(line, " "))
		if s = strings.TrimLeft(rest, " "); s == "" {
			return lines
		}
	}
}

// Text drops the middle of long text, and where it can whole words.
func Text(s string, columns int) string {
	total := Width(s)
	if total <= columns {
		return s
	}
	head, _ := split(s, (columns-1)*2/3)
	_, tail := split(s, total-(columns-1-Width(head)))
	if Width(head)+1+Width(tail) > columns { // the cut fell inside a wide character
		_, tail = split(tail, 1)
	}
	end := cmp.Or(lastWordStart(s, len(head)), len(head))
	head = s[:end]
	for _, at := range wordStarts(s) {
		if at > end && Width(head)+1+Width(s[at:]) <= columns {
			return head + ellipsis + s[at:]
		}
	}
	return head + ellipsis + tail
}

// wordStart ends with the first character of a word or a number in a name or a path, or with the first mark after one.
var wordStart = regexp.MustCompile(`^(?:[_/ :][A-Za-z0-9]|[a-z][A-Z0-9]|[0-9][A-Z]|\w[<(.:])`)

func wordStarts(s string) (offsets []int) {
	for at := 1; at < len(s); at++ {
		if wordStart.MatchString(s[at-1 : at+1]) {
			offsets = append(offsets, at)
		}
	}
	return offsets
}

// lastWordStart gives zero where no word starts up to that offset but the first.
func lastWordStart(s string, upTo int) int {
	return slices.Max(append(wordStarts(s[:min(upTo+1, len(s))]), 0))
}
