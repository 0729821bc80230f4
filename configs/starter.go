package configs

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/code"
)

// Starter is what a first job file is written from.
type Starter struct {
	// Source is the path as the job is to give it: absolute, or relative to the job file.
	Source, Kernel string
	// Link and CompileCommands are paths like Source.
	Flags, Link, Arch []string
	CompileCommands   string
	// Block is all zeros if it is not known.
	Block       gpu.Dim
	SharedBytes int
	// Parameters need only their Size.
	Parameters []code.Param
}

// YAML gives a job that loads as it stands, with comments where its author must choose.
func (s Starter) YAML() string {
	var b strings.Builder
	fmt.Fprintf(&b, "# The sizes and values below are guesses: set them to what your program launches.\n")
	fmt.Fprintf(&b, "source: %s\nkernel: %s\n", quote(s.Source), quote(s.Kernel))
	if s.CompileCommands != "" {
		fmt.Fprintf(&b, "compile_commands: %s\n", quote(s.CompileCommands))
	}
	b.WriteString(listLine("flags", s.Flags) + listLine("link", s.Link) + listLine("arch", s.Arch))
	block := cmp.Or(s.Block, gpu.Dim{256}).Axes()
	fmt.Fprintf(&b, "workloads:\n  - name: default\n    vars: {n: 1024}  # choose: the size of the problem\n")
	fmt.Fprintf(&b, "    block: [%s]\n", strings.ReplaceAll(block.String(), "x", ", "))
	grid, count := fmt.Sprintf("(n + %d) / %d", block[0]-1, block[0]), "n"
	if block[1] > 1 {
		grid, count = grid+fmt.Sprintf(", (n + %d) / %d", block[1]-1, block[1]), "n * n"
	}
	fmt.Fprintf(&b, "    grid: [%s]  # choose: the blocks to launch\n", grid)
	fmt.Fprintf(&b, "    shared_bytes: %d  # choose, if the kernel has extern __shared__ memory\n", s.SharedBytes)
	if len(s.Parameters) > 0 {
		fmt.Fprintf(&b, "    args:  # choose: each count and value\n")
	}
	for i, p := range s.Parameters {
		keys, advice := guess(p, count)
		comment := strings.Join(strings.Fields(p.Type+advice), " ")
		line := fmt.Sprintf("      - {name: %s, %s}  # %s", quote(cmp.Or(p.Name, fmt.Sprintf("arg%d", i+1))), keys, comment)
		fmt.Fprintln(&b, strings.TrimSuffix(line, "  # "))
	}
	return b.String()
}

func listLine(key string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	var quoted []string
	for _, item := range items {
		quoted = append(quoted, quote(item))
	}
	return fmt.Sprintf("%s: [%s]\n", key, strings.Join(quoted, ", "))
}

var qualifiers = regexp.MustCompile(`\b(const|volatile|restrict|__restrict|__restrict__)\b`)

func elementName(cType string) string {
	return strings.TrimSpace(strings.Replace(qualifiers.ReplaceAllString(cType, ""), "*", "", 1))
}

// pointsToConst reports whether a pointer's elements are read-only.
func pointsToConst(cType string) bool {
	element, _, _ := strings.Cut(cType, "*")
	return slices.Contains(strings.Fields(element), "const")
}

// guess gives an argument's keys, and advice where they are likely to be wrong.
func guess(p code.Param, count string) (keys, advice string) {
	name := elementName(p.Type)
	t, lanes, known := parseVector(name)
	if lanes == 1 {
		name = string(t)
	}
	switch {
	case p.IsPointer() && !known:
		return "type: float32, count: " + count, " (choose the elements' type; `tune app` captures structures and pointers)"
	case p.IsPointer() && pointsToConst(p.Type):
		return fmt.Sprintf("type: %s, count: %s, fill: random", name, count), ""
	case p.IsPointer():
		return fmt.Sprintf("type: %s, count: %s", name, count), " (starts as zeros; add `fill: random` if it is read)"
	case !known || p.Size > 0 && p.Size != lanes*t.Size():
		return fmt.Sprintf("type: uint8, value: [%s]", repeated("0", max(p.Size, 1))),
			fmt.Sprintf(" (%d bytes; give its type and value, or its `fields`)", p.Size)
	case lanes > 1:
		return fmt.Sprintf("type: %s, value: [%s]", name, repeated("1", lanes)), ""
	case t.IsFloat() || t.Size() == 1:
		return fmt.Sprintf("type: %s, value: 1", name), ""
	}
	return fmt.Sprintf("type: %s, value: n", name), ""
}

func repeated(item string, n int) string { return item + strings.Repeat(", "+item, n-1) }

var plainText = regexp.MustCompile(`^-{0,2}[\w./][\w./=+-]*$`)

// quote gives text as a YAML value that may stand inside brackets. Go's escapes are among YAML's.
func quote(text string) string {
	if plainText.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}
