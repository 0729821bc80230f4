package disasm

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// sassSection is one .text section as nvdisasm prints it.
type sassSection struct {
	code []sassLine
	// labels gives the index of the instruction that follows each.
	labels map[string]int
}

type sassLine struct {
	text string
	// table is the labels of an indirect branch's targets.
	table []string
	lines []Position
}

var (
	sassPosition = regexp.MustCompile(`^//## File "(.*?)", line (\d+)`)
	sassLabel    = regexp.MustCompile(`\.L_\w+`)
	sassSymbol   = regexp.MustCompile(`\.L_\w+|[A-Za-z_$][\w$]*`)
	// sassReference matches an operand that names something: `(name), 32@lo(name) and their like.
	sassReference = regexp.MustCompile("(`|@\\w+)\\([^,\\]]*\\)")
	sassPointer   = regexp.MustCompile(`\bCALL\S* U?R\d`)
)

// parseSASS reads the output of `nvdisasm --print-code`, by function.
func parseSASS(text string) (map[string]*sassSection, error) {
	sections := map[string]*sassSection{}
	var section *sassSection
	var lines []Position
	number, linesUsed := 0, false
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimSpace(line)
		if address, rest, ok := cutAddress(line); ok && section != nil && address == uint64(len(section.code))*sassBytes {
			instruction, ok := parseSASSLine(rest)
			if !ok {
				return nil, fmt.Errorf("line %d is not an instruction: %.80q", number, line)
			}
			instruction.lines, linesUsed = lines, true
			section.code = append(section.code, instruction)
		} else if name, ok := sectionName(line); ok {
			section, lines = &sassSection{labels: map[string]int{}}, nil
			sections[name] = section
		} else if m := sassPosition.FindStringSubmatch(line); m != nil {
			if linesUsed {
				lines, linesUsed = nil, false
			}
			n, _ := strconv.Atoi(m[2])
			lines = append(lines, Position{m[1], n})
		} else if label, ok := strings.CutSuffix(line, ":"); ok && section != nil {
			section.labels[label] = len(section.code)
		} else if line != "" && line[0] != '.' && !strings.HasPrefix(line, "//") {
			return nil, fmt.Errorf("line %d is not understood: %.80q", number, line)
		}
	}
	return sections, nil
}

// cutAddress splits "/*00a0*/ rest".
func cutAddress(line string) (address uint64, rest string, ok bool) {
	if line, ok = strings.CutPrefix(line, "/*"); !ok {
		return 0, "", false
	}
	digits, rest, _ := strings.Cut(line, "*/")
	address, err := strconv.ParseUint(digits, 16, 32)
	return address, rest, err == nil
}

func sectionName(line string) (string, bool) {
	rest, ok := strings.CutPrefix(line, ".section")
	if !ok {
		return "", false
	}
	name, _, _ := strings.Cut(strings.TrimSpace(rest), ",")
	return strings.CutPrefix(name, ".text.")
}

func parseSASSLine(text string) (sassLine, bool) {
	text, ok := strings.CutSuffix(text, ";")
	// A note such as (*"BRANCH_TARGETS .L_x_1,.L_x_2"*) is the disassembler's, and comes and goes with its version.
	text, note, _ := strings.Cut(text, `(*"`)
	line := sassLine{text: strings.Join(strings.Fields(text), " ")}
	if note != "" {
		line.table = sassLabel.FindAllString(note, -1)
	}
	opcode, _, _ := splitSASS(line.text)
	return line, ok && opcode != "" && opcode[0] >= 'A' && opcode[0] <= 'Z'
}

// splitSASS takes "@P0 LDG.E R1, [R2]" apart.
func splitSASS(text string) (opcode, operands string, predicated bool) {
	if predicated = strings.HasPrefix(text, "@"); predicated {
		_, text, _ = strings.Cut(text, " ")
	}
	opcode, operands, _ = strings.Cut(text, " ")
	opcode, _, _ = strings.Cut(opcode, ".")
	return opcode, operands, predicated
}

// function normalises the section. Names remembers plain names between calls, since demangling is slow.
func (s *sassSection) function(symbol string, names map[string]string) *Function {
	f := &Function{Symbol: symbol, Code: make([]Instruction, s.unpadded())}
	named := map[int]bool{}
	for _, line := range s.code[:len(f.Code)] {
		if strings.Contains(line.text, ".L_") {
			for _, index := range s.indexes(sassLabel.FindAllString(line.text, -1)) {
				named[index] = true
			}
		}
	}
	local := labels{}
	rename := func(name string) string {
		if index, ok := s.labels[name]; ok && named[index] && strings.HasPrefix(name, ".L_") {
			return local.name(index)
		}
		if _, ok := names[name]; !ok {
			names[name] = plainName(name)
		}
		if name == symbol {
			return "self"
		}
		f.Callees = append(f.Callees, name)
		return names[name]
	}
	for i := range f.Code {
		line, prefix := s.code[i], ""
		if named[i] {
			prefix = local.name(i) + ": "
		}
		text := line.text
		if strings.Contains(text, "(") {
			text = sassReference.ReplaceAllStringFunc(text, func(ref string) string { return sassSymbol.ReplaceAllStringFunc(ref, rename) })
		}
		f.Code[i] = s.instruction(i, prefix+text)
		f.Indirect = f.Indirect || f.Code[i].Opcode == "CALL" && sassPointer.MatchString(text)
	}
	return f
}

func (s *sassSection) instruction(index int, text string) Instruction {
	line := s.code[index]
	opcode, operands, predicated := splitSASS(line.text)
	in := Instruction{Address: uint64(index) * sassBytes, Opcode: opcode, Text: text, Shape: text, Lines: line.lines}
	switch opcode {
	case "BRA", "BRX", "BRXU", "JMP", "JMX", "CALL":
		in.Targets = s.indexes(append(sassLabel.FindAllString(operands, -1), line.table...))
		// A branch with a further operand, as in "BRA.DIV UR4, target", has a condition.
		in.Ends = !predicated && opcode != "CALL" && !strings.Contains(operands, ",")
	case "EXIT", "RET":
		in.Ends = !predicated
	}
	return in
}

func (s *sassSection) indexes(labels []string) []int {
	var indexes []int
	for _, label := range labels {
		if index, ok := s.labels[label]; ok {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// unpadded counts the instructions before the NOPs, and the branch to itself, that end a function.
func (s *sassSection) unpadded() int {
	n := len(s.code)
	for n > 0 && s.code[n-1].text == "NOP" {
		n--
	}
	if n > 1 && strings.HasPrefix(s.code[n-1].text, "BRA `") && s.instruction(n-2, "").Ends &&
		slices.Equal(s.instruction(n-1, "").Targets, []int{n - 1}) {
		n--
	}
	return n
}
