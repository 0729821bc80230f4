package source

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Wrap breaks the lines of an edited text that are wider than Columns, except those that the file already has.
func (f *File) Wrap(edited string) string {
	var out strings.Builder
	code, inDirective := Blank(edited), false
	for line := range strings.Lines(edited) {
		bare := strings.TrimRight(line, "\r\n")
		inDirective = inDirective || strings.HasPrefix(strings.TrimSpace(code[:len(bare)]), "#")
		if Fits(bare) || slices.Contains(strings.Split(strings.ReplaceAll(f.Text, "\r", ""), "\n"), bare) {
			out.WriteString(line)
		} else {
			out.WriteString(f.WithLineEnds(breakLine(bare, code[:len(bare)], inDirective)) + line[len(bare):])
		}
		code, inDirective = code[len(line):], inDirective && strings.HasSuffix(bare, `\`)
	}
	return out.String()
}

// Fits reports whether a line is at most Columns wide.
func Fits(line string) bool { return utf8.RuneCountInString(line) <= Columns }

func breakLine(line, code string, inDirective bool) string {
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	ending, done := "\n", ""
	if inDirective {
		ending = " \\\n"
	}
	if comments := Comments(line); len(comments) > 0 && !inDirective && strings.TrimSpace(code) != "" {
		done = indent + line[comments[0].Start:] + "\n"
		line = strings.TrimRight(line[:comments[0].Start], " \t")
	}
	for !Fits(line) {
		at := breakPoint(code[:min(Columns-len(ending)+2, len(line))], line)
		if at <= len(indent)+4 {
			break
		}
		skipped := len(line[at:]) - len(strings.TrimLeft(line[at:], " "))
		done += line[:at] + ending
		line, code = indent+"    "+line[at+skipped:], indent+"    "+code[at+skipped:]
	}
	return done + line
}

// breakPoint gives the last of the best kind of place to break the code at, preferring those outside most brackets.
func breakPoint(code, line string) int {
	best, least, depth := 0, 0, 0
	for i := 1; i < len(code); i++ {
		depth += strings.Count("([<", code[i-1:i]) - strings.Count(")]>", code[i-1:i])
		cost := 4*depth + 40
		switch before := code[:i]; {
		case code[i-1] == ' ' || strings.Trim(line[i:], " \t)};") == "":
			continue
		case strings.HasSuffix(before, ">(") && line[i] != ')':
			cost -= 50
		case line[i] != ' ':
			continue
		case strings.HasSuffix(before, ",") || strings.HasSuffix(before, "&&") || strings.HasSuffix(before, "{") || strings.HasSuffix(before, ";"):
			cost -= 40
		}
		if cost += (Columns - i) / 8; best == 0 || cost <= least {
			best, least = i, cost
		}
	}
	return best
}
