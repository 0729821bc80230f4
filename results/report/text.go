package report

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/olekukonko/tablewriter/pkg/twwidth"
)

// clean makes a user's text one harmless line: no escape sequence, line break or change of direction.
func clean(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r >= ' ' && r <= '~':
			return r
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// width is the terminal columns that clean text takes.
func width(s string) int {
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

// wrap breaks clean text into lines at spaces, and inside a word that is longer than a line.
func wrap(s string, columns int) []string {
	var lines []string
	for {
		line, rest := split(s, columns)
		if i := strings.LastIndexByte(line, ' '); rest != "" && rest[0] != ' ' && i > 0 {
			line, rest = s[:i], s[i:]
		}
		lines = append(lines, strings.TrimRight(line, " "))
		if s = strings.TrimLeft(rest, " "); s == "" {
			return lines
		}
	}
}

// shorten drops the middle of long text, and where it can whole words.
func shorten(s string, columns int) string {
	total := width(s)
	if total <= columns {
		return s
	}
	head, _ := split(s, (columns-1)*2/3)
	_, tail := split(s, total-(columns-1-width(head)))
	if width(head)+1+width(tail) > columns { // the cut fell inside a wide character
		_, tail = split(tail, 1)
	}
	if breaks := wordStart.FindAllStringIndex(s, -1); len(breaks) > 0 {
		end, start := 0, len(s)
		for _, b := range breaks {
			if at := b[1] - 1; at <= len(head) {
				end = at
			}
		}
		for _, b := range slices.Backward(breaks) {
			if at := b[1] - 1; at > end && width(s[:end])+1+width(s[at:]) <= columns {
				start = at
			}
		}
		if end > 0 && start < len(s) {
			head, tail = s[:end], s[start:]
		}
	}
	return head + ellipsis + tail
}

// wordStart ends with the first letter of a word in a name or a path, or with the first mark after one.
var wordStart = regexp.MustCompile(`[_/ :][A-Za-z0-9]|[a-z][A-Z]|\w[<(.:]`)

// unit is a unit of time.
type unit struct {
	name string
	ms   float64
}

func unitFor(ms float64) unit {
	switch {
	case ms > 0 && ms < 0.1:
		return unit{"µs", 1e-3}
	case ms >= 1e4:
		return unit{"s", 1e3}
	}
	return unit{"ms", 1}
}

// format gives four significant digits, without an exponent.
func (u unit) format(ms float64) string {
	v, decimals := ms/u.ms, 0
	if v > 0 {
		decimals = min(max(3-int(math.Floor(math.Log10(v))), 0), 6)
	}
	return strconv.FormatFloat(v, 'f', decimals, 64) + " " + u.name
}

func duration(ms float64) string { return unitFor(ms).format(ms) }

// percent keeps a decimal for small fractions.
func percent(fraction float64) string {
	if fraction < 0.0995 {
		return fmt.Sprintf("%.1f%%", 100*fraction)
	}
	return fmt.Sprintf("%.0f%%", 100*fraction)
}

func times(ratio float64) string {
	if ratio < 0.095 {
		return fmt.Sprintf("%.3fx", ratio)
	}
	return fmt.Sprintf("%.2fx", ratio)
}

// join skips the empty parts.
func join(separator string, parts ...string) string {
	var b strings.Builder
	for _, part := range parts {
		if part != "" && b.Len() > 0 {
			b.WriteString(separator)
		}
		b.WriteString(part)
	}
	return b.String()
}

func interval(low, high float64) string {
	return fmt.Sprintf(" (95%% interval %.2f to %.2f)", low, high)
}
