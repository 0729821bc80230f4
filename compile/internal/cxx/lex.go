package cxx

import (
	"bytes"
	"strconv"
)

// token is a word, a literal or one punctuation mark of preprocessed C++.
type token struct {
	start, end int
	file       string
	line       int
}

// lexer splits preprocessed C++, following the line markers, which may stand anywhere between tokens.
type lexer struct {
	src  []byte
	at   int
	file string
	line int
}

// next gives the next token, or false at the end.
func (l *lexer) next() (token, bool) {
	l.skipBlank()
	if l.at >= len(l.src) {
		return token{}, false
	}
	t := token{start: l.at, file: l.file, line: l.line}
	switch c := l.src[l.at]; {
	case isWordByte(c):
		l.word()
	case c == '"' || c == '\'':
		l.quoted(c)
	default:
		l.at++
	}
	t.end = l.at
	return t, true
}

func (l *lexer) skipBlank() {
	for l.at < len(l.src) {
		switch c := l.src[l.at]; {
		case c == '\n':
			l.line++
			l.at++
		case c == '#':
			l.directive()
		case c <= ' ':
			l.at++
		default:
			return
		}
	}
}

// directive passes over a pragma or a line marker, which reads `# 12 "file.cu" flags`.
func (l *lexer) directive() {
	line, _, _ := bytes.Cut(l.src[l.at:], []byte("\n"))
	l.at += len(line)
	number, rest, _ := bytes.Cut(bytes.TrimLeft(line, "# "), []byte(" "))
	n, err := strconv.Atoi(string(number))
	if err != nil {
		return
	}
	l.line = n - 1
	if file, err := strconv.Unquote(string(rest[:bytes.LastIndexByte(rest, '"')+1])); err == nil {
		l.file = file
	}
}

func (l *lexer) word() {
	start := l.at
	number := l.src[start] >= '0' && l.src[start] <= '9'
	for l.at < len(l.src) && (isWordByte(l.src[l.at]) || number && l.src[l.at] == '\'') {
		l.at++
	}
	if l.at < len(l.src) && l.src[l.at] == '"' {
		switch string(l.src[start:l.at]) {
		case "R", "LR", "uR", "UR", "u8R":
			l.rawString()
		}
	}
}

func (l *lexer) rawString() {
	rest := l.src[l.at+1:]
	delimiter, _, _ := bytes.Cut(rest, []byte("("))
	closing := ")" + string(delimiter) + `"`
	body, _, _ := bytes.Cut(rest, []byte(closing))
	l.line += bytes.Count(body, []byte("\n"))
	l.at = min(len(l.src), l.at+1+len(body)+len(closing))
}

func (l *lexer) quoted(quote byte) {
	for l.at++; l.at < len(l.src) && l.src[l.at] != quote && l.src[l.at] != '\n'; l.at++ {
		if l.src[l.at] == '\\' {
			l.at++
		}
	}
	l.at = min(len(l.src), l.at+1)
}

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z'
}

// tokens is a run of tokens with the text that they point into.
type tokens struct {
	src  []byte
	list []token
}

// is reports whether token i exists and reads s.
func (ts tokens) is(i int, s string) bool {
	return i >= 0 && i < len(ts.list) && string(ts.src[ts.list[i].start:ts.list[i].end]) == s
}

func (ts tokens) word(i int) string { return string(ts.src[ts.list[i].start:ts.list[i].end]) }

func (ts tokens) isIdentifier(i int) bool {
	c := ts.src[ts.list[i].start]
	return isWordByte(c) && (c < '0' || c > '9')
}

func (ts tokens) slice(from, to int) tokens { return tokens{ts.src, ts.list[from:max(from, to)]} }

// String gives the tokens on one line, spaced where the text was.
func (ts tokens) String() string {
	var b []byte
	for i, t := range ts.list {
		if i > 0 && t.start > ts.list[i-1].end {
			b = append(b, ' ')
		}
		b = append(b, ts.src[t.start:t.end]...)
	}
	return string(b)
}

// closing gives the index of the bracket that closes the one at i, or of the last token if none does.
// Angle brackets count only when i is one, and then only outside other brackets.
func (ts tokens) closing(i int) int {
	angled, depth := ts.is(i, "<"), 0
	for j := i + 1; j < len(ts.list); j++ {
		switch {
		case ts.opens(j):
			j = ts.closing(j)
		case angled && ts.is(j, "<"):
			depth++
		case angled && ts.is(j, ">") && depth > 0:
			depth--
		case angled && ts.is(j, ">"), !angled && (ts.is(j, ")") || ts.is(j, "]") || ts.is(j, "}")):
			return j
		}
	}
	return len(ts.list) - 1
}

func (ts tokens) opens(i int) bool { return ts.is(i, "(") || ts.is(i, "[") || ts.is(i, "{") }

// inside gives what stands between the bracket at i and its partner.
func (ts tokens) inside(i int) tokens { return ts.slice(i+1, ts.closing(i)) }

// split cuts at the commas outside brackets. A "<" is taken for a bracket when it follows a name and a
// ">" answers it, which is wrong only for the likes of "a < b, c > d".
func (ts tokens) split() []tokens {
	var parts []tokens
	from := 0
	for i := 0; i < len(ts.list); i++ {
		switch {
		case ts.opens(i), ts.is(i, "<") && i > 0 && ts.isIdentifier(i-1) && !ts.is(i+1, "<") && !ts.is(i+1, "=") && ts.is(ts.closing(i), ">"):
			i = ts.closing(i)
		case ts.is(i, ","):
			parts, from = append(parts, ts.slice(from, i)), i+1
		}
	}
	if len(ts.list) > 0 {
		parts = append(parts, ts.slice(from, len(ts.list)))
	}
	return parts
}
