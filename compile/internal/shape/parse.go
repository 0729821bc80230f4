package shape

import (
	"regexp"
	"slices"
	"strings"
)

// function is the instructions of a body, in the order written.
type function struct {
	code []instruction
	// repeats tells for each whether it may lie on a loop.
	repeats []bool
}

type instruction struct {
	// op is its name and modifiers, as in mad, lo, s32.
	op []string
	// operands are as written, the result first.
	operands []string
	// writes and reads are the names among those, and reads has any predicate too.
	writes, reads []string
	predicated    bool
}

var (
	location = regexp.MustCompile(`(?m)^\s*\.loc\s.*$`) // the one statement that has no semicolon
	opening  = regexp.MustCompile(`^[\s{}]*(?:([\w$%]+)\s*:(?:[^:]|$))?`)
	head     = regexp.MustCompile(`^(?:@\s*!?\s*([\w$%]+)\s+)?([a-z][\w.:]*)`)
	word     = regexp.MustCompile(`[\w$%][\w$.]*`)
)

func parse(body string) (f function) {
	labels := map[string]int{}
	for text := range strings.SplitSeq(location.ReplaceAllString(body, ""), ";") {
		m := opening.FindStringSubmatchIndex(text)
		for ; m[2] >= 0; m = opening.FindStringSubmatchIndex(text) {
			labels[text[m[2]:m[3]]] = len(f.code)
			_, text, _ = strings.Cut(text, ":")
		}
		if text = text[m[1]:]; text != "" && text[0] != '.' {
			f.code = append(f.code, parseInstruction(text))
		}
	}
	// Whatever lies on a loop lies between a backward branch and its target.
	f.repeats = make([]bool, len(f.code))
	from := len(f.code)
	for i, in := range slices.Backward(f.code) {
		if in.op[0] == "brx" {
			from = 0
		} else if in.op[0] == "bra" && len(in.operands) > 0 {
			from = min(from, labels[in.operands[0]])
		}
		f.repeats[i] = from <= i
	}
	return f
}

func parseInstruction(text string) instruction {
	m := head.FindStringSubmatch(text)
	if m == nil {
		return instruction{op: strings.Fields(text + " ?")[:1]}
	}
	in := instruction{op: strings.Split(m[2], "."), operands: splitOperands(text[len(m[0]):]), predicated: m[1] != ""}
	for i, operand := range in.operands {
		names := slices.DeleteFunc(word.FindAllString(operand, -1), func(w string) bool { return w[0] >= '0' && w[0] <= '9' })
		for j, name := range names {
			if base, _, _ := strings.Cut(name, "."); !strings.HasSuffix(base, "id") { // a part of a register stands for the whole
				names[j] = base
			}
		}
		if i == 0 && in.hasResult() {
			in.writes = names
		} else {
			in.reads = append(in.reads, names...)
		}
	}
	if in.predicated {
		in.reads = append(in.reads, m[1])
	}
	return in
}

// splitOperands cuts at the commas outside brackets.
func splitOperands(text string) (operands []string) {
	depth, from := 0, 0
	for i, c := range text + "," {
		switch {
		case strings.ContainsRune("([{", c):
			depth++
		case strings.ContainsRune(")]}", c):
			depth--
		case c == ',' && (depth <= 0 || i == len(text)):
			if operand := strings.TrimSpace(text[from:i]); operand != "" {
				operands = append(operands, operand)
			}
			from = i + 1
		}
	}
	return operands
}

func (in instruction) has(modifier string) bool { return slices.Contains(in.op[1:], modifier) }

func (in instruction) hasResult() bool {
	switch in.op[0] {
	case "bra", "brx", "stackrestore":
		return false
	case "call":
		return in.operands[0][0] == '('
	}
	return in.operands[0][0] != '['
}

// callee gives the function or the register that a call names, and nothing for another instruction.
func (in instruction) callee() string {
	if i := slices.IndexFunc(in.operands, func(operand string) bool { return operand[0] != '(' }); in.op[0] == "call" && i >= 0 {
		return in.operands[i]
	}
	return ""
}
