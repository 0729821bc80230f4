package amd

import (
	"bytes"
	"debug/elf"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/internal/code"
)

// A code object counts only the spills in a kernel's own body. Those of the functions that it calls show in the
// compiler's assembly, which marks each one.
var (
	asmDefinition = regexp.MustCompile(`^"?([^\s":;]+)"?:`)
	asmReference  = regexp.MustCompile(`([\w.$]+)"?@(?:rel32|rel64|gotpcrel|abs32|abs64)|^\s*\.quad\s+"?([\w.$]+)`)
	asmSpill      = regexp.MustCompile(`; (\d+)-byte Folded Spill`)
)

// asmSymbol is a function, or a variable that may hold the addresses of some.
type asmSymbol struct {
	spilled    int // registers
	references []string
}

func readAssembly(text string) map[string]*asmSymbol {
	const registerBytes = 4
	symbols, current := map[string]*asmSymbol{}, &asmSymbol{}
	for line := range strings.Lines(text) {
		if m := asmDefinition.FindStringSubmatch(line); m != nil && !asmLabel.MatchString(m[1]) {
			current = &asmSymbol{}
			symbols[m[1]] = current
		} else if m := asmReference.FindStringSubmatch(line); m != nil {
			current.references = append(current.references, m[1]+m[2])
		} else if m := asmSpill.FindStringSubmatch(line); m != nil {
			bytes, _ := strconv.Atoi(m[1])
			current.spilled += bytes / registerBytes
		}
	}
	return symbols
}

// asmLabel is a place inside a function.
var asmLabel = regexp.MustCompile(`^(\.L(BB|tmp|func_|post_getpc)|BB\d)|\$local$`)

// calleeSpills counts the registers spilled by every function that a kernel reaches.
func calleeSpills(symbols map[string]*asmSymbol, kernel string) (registers int) {
	for reached, i := []string{kernel}, 0; i < len(reached); i++ {
		s := symbols[reached[i]]
		if s == nil {
			continue
		}
		if i > 0 {
			registers += s.spilled
		}
		for _, name := range s.references {
			if !slices.Contains(reached, name) {
				reached = append(reached, name)
			}
		}
	}
	return registers
}

// mayHideSpills reports whether the code has functions besides its kernels, and a kernel with scratch memory.
func mayHideSpills(m *code.Module) bool {
	f, err := elf.NewFile(bytes.NewReader(m.Image))
	if err != nil || !slices.ContainsFunc(m.Kernels, func(k *code.Kernel) bool { return k.Resources.StackBytes > 0 }) {
		return false
	}
	symbols, _ := f.Symbols()
	functions := slices.DeleteFunc(symbols, func(s elf.Symbol) bool { return elf.ST_TYPE(s.Info) != elf.STT_FUNC })
	return len(functions) != len(m.Kernels) // a stripped file lists none
}
