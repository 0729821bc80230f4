package symbol

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// markPlaces are where nvcc writes a file's mark: after a number, which is the length of the prefix and the mark.
var markPlaces = []struct{ before, prefix, after string }{{"", "_GLOBAL__N__", ""}, {"", "_INTERNAL_", ""}, {"__nv_static_", "_", "_"}}

var markStart = regexp.MustCompile(`(1[0-2]\d|[3-9]\d)(_GLOBAL__N__|_INTERNAL_)[0-9a-f]{8}_|__nv_static_(\d+)_(_)[0-9a-f]{8}_`)

// FileMark gives the first mark in a text, or nothing. It is what nvcc puts into the file-local names of one
// compile of one file, such as "aa265a6b_7_main_cu_85e0f5f8".
func FileMark(text string) string {
	m := markStart.FindStringSubmatchIndex(text)
	if m == nil {
		return ""
	}
	if m[2] < 0 {
		m = m[4:]
	}
	length, _ := strconv.Atoi(text[m[2]:m[3]])
	return text[m[5]:max(m[4]+min(length, len(text)-m[4]), m[5])]
}

// UnitMark gives what clang puts after a file-local symbol under -fgpu-rdc, or nothing.
func UnitMark(symbol string) string {
	suffix := unitSuffix.FindString(symbol)
	return suffix[strings.LastIndexByte(suffix, '.')+1:]
}

// ReplaceMark gives a replacer that turns the names of one compile into those of another.
func ReplaceMark(from, to string) *strings.Replacer {
	var pairs []string
	for _, p := range markPlaces {
		for _, mark := range []string{from, to} {
			pairs = append(pairs, fmt.Sprint(p.before, len(p.prefix+mark), p.after, p.prefix, mark))
		}
	}
	return strings.NewReplacer(pairs...)
}
