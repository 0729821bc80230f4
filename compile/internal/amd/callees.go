package amd

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"lbtune/internal/code"
	"lbtune/internal/order"
)

// StopAtMachineIR makes LLVM's back end write its machine IR once the stack is laid out. A code object counts only
// the spills in a kernel's own body, and assembly leaves many unmarked, but this names the slot of every store.
const StopAtMachineIR = "-stop-after=prologepilog"

var (
	mirName     = regexp.MustCompile(`(?m)^name: +'?([^'\n]+)`)
	mirVariable = regexp.MustCompile(`(?m)^  @"?([\w.$]+)"? = (.*)`)
	mirSymbol   = regexp.MustCompile(`@"?([\w.$]+)`)
	// A slot that holds a caller's register is the price of the call, under any bound.
	mirSpillSlot = regexp.MustCompile(`\{ id: (\d+), name: '',\s+type: spill-slot,[^}]*callee-saved-register: ''`)
	// So is a register that is saved for the whole wave, to make room in its lanes for the return address and other SGPRs.
	mirWaveSaves = regexp.MustCompile(`SAVEEXEC_B\d+ -1,.*\n(?:.*(?:_STORE_|\$exec(?:_lo)? = S_MOV_B\d+ -1).*\n)+`)
	mirStore     = regexp.MustCompile(`store \(s(\d+)\) into %stack\.(\d+)`)
)

// definition is a function, or a variable that may hold the addresses of some.
type definition struct {
	spilled    int // registers
	references []string
}

// readMachineIR reads a series of YAML documents: the module, and then each function.
func readMachineIR(text string) map[string]definition {
	const registerBits = 32
	symbols := map[string]definition{}
	for document := range strings.SplitSeq(text, "\n---\n") {
		name := mirName.FindStringSubmatch(document)
		if name == nil {
			for _, m := range mirVariable.FindAllStringSubmatch(document, -1) {
				symbols[m[1]] = definition{references: symbolsIn(m[2])}
			}
			continue
		}
		function, isSpillSlot := definition{references: symbolsIn(document)}, map[string]bool{}
		for _, m := range mirSpillSlot.FindAllStringSubmatch(document, -1) {
			isSpillSlot[m[1]] = true
		}
		for _, m := range mirStore.FindAllStringSubmatch(mirWaveSaves.ReplaceAllString(document, ""), -1) {
			if bits, _ := strconv.Atoi(m[1]); isSpillSlot[m[2]] {
				function.spilled += bits / registerBits
			}
		}
		symbols[name[1]] = function
	}
	return symbols
}

func symbolsIn(text string) (names []string) {
	for _, m := range mirSymbol.FindAllStringSubmatch(text, -1) {
		names = append(names, m[1])
	}
	return names
}

// calleeSpills counts the registers spilled by every function that a kernel reaches.
func calleeSpills(symbols map[string]definition, kernel string) (registers int) {
	for _, callee := range order.Reach(kernel, func(name string) []string { return symbols[name].references })[1:] {
		registers += symbols[callee].spilled
	}
	return registers
}

// callees reports whether the code has functions besides its kernels, and digests them. A stripped file lists no function,
// so it may have some, and has no digest.
func callees(m *code.Module) (key string, found bool) {
	f, err := elf.NewFile(bytes.NewReader(m.Image))
	if err != nil {
		return "", false
	}
	symbols, _ := f.Symbols()
	if h := sha256.New(); newCodeObject(m.Image, f.Sections, symbols).hashCallees(h, map[string]bool{}) > 0 {
		key = fmt.Sprintf("%x-callees", h.Sum(nil))
	}
	functions := slices.DeleteFunc(symbols, func(s elf.Symbol) bool { return elf.ST_TYPE(s.Info) != elf.STT_FUNC })
	return key, len(functions) != len(m.Kernels)
}
