package diff

import (
	"fmt"
	"strings"

	"lbtune/cmd/tune/internal/inspecting/disasm"
)

// excerptLines is the most instructions that an excerpt shows of each build.
const excerptLines = 4

// excerpt shows the first differences that earned the verdict. It does not align the two listings: after
// a change to register allocation no alignment is worth reading, and the instruction mix says more.
func excerpt(a, b []disasm.Instruction, verdict Verdict) []string {
	if len(a) != len(b) {
		return firstHunk(a, b)
	}
	lines := linePairs(a, b, func(x, y *disasm.Instruction) bool { return judgeInstruction(x, y) == verdict }, annotate)
	if len(lines) > 0 {
		return lines
	}
	return linePairs(a, b, func(x, y *disasm.Instruction) bool { return x.Schedule != y.Schedule },
		func(in *disasm.Instruction) string {
			return fmt.Sprintf("%s  // scheduled as %#x", in.Text, in.Schedule)
		})
}

func linePairs(a, b []disasm.Instruction, differ func(x, y *disasm.Instruction) bool, show func(*disasm.Instruction) string) []string {
	lines, count := []string{}, 0
	for i := range a {
		if differ(&a[i], &b[i]) {
			if count++; count <= excerptLines {
				lines = append(lines, "- "+show(&a[i]), "+ "+show(&b[i]))
			}
		}
	}
	if count > excerptLines {
		lines = append(lines, fmt.Sprintf("  ... and %d more", count-excerptLines))
	}
	return lines
}

// firstHunk shows where the listings part, after the last instruction that they share.
func firstHunk(a, b []disasm.Instruction) []string {
	var lines []string
	for len(a) > 0 && len(b) > 0 && judgeInstruction(&a[0], &b[0]) != Changed {
		lines, a, b = append(lines[:0], "  "+b[0].Text), a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && judgeInstruction(&a[len(a)-1], &b[len(b)-1]) != Changed {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	more := max(len(a), len(b)) > excerptLines
	if i, j, ok := rejoin(a, b); ok {
		a, b, more = a[:i], b[:j], true
	}
	for i := range min(len(a), excerptLines) {
		lines = append(lines, "- "+annotate(&a[i]))
	}
	for i := range min(len(b), excerptLines) {
		lines = append(lines, "+ "+annotate(&b[i]))
	}
	if more {
		lines = append(lines, "  ...")
	}
	return lines
}

// rejoin finds the nearest place, within an excerpt's length, where both listings go on alike.
func rejoin(a, b []disasm.Instruction) (i, j int, ok bool) {
	alike := func(i, j int) bool { return i < len(a) && j < len(b) && judgeInstruction(&a[i], &b[j]) != Changed }
	for skipped := 1; skipped <= 2*excerptLines; skipped++ {
		for i := max(0, skipped-excerptLines); i <= min(skipped, excerptLines); i++ {
			if j := skipped - i; alike(i, j) && alike(i+1, j+1) {
				return i, j, true
			}
		}
	}
	return 0, 0, false
}

// annotate adds to an instruction the names of the slots that it reads.
func annotate(in *disasm.Instruction) string {
	var names []string
	for _, slot := range in.Slots {
		if slot.Symbol != "" && !slot.Guessed {
			names = append(names, strings.TrimSuffix(slot.Symbol, "+0x0"))
		}
	}
	if names == nil {
		return in.Text
	}
	return in.Text + "  // " + strings.Join(names, ", ")
}
