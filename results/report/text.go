package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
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
