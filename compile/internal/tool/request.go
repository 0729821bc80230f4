package tool

import (
	"bytes"
	"os"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/order"
)

// Input is a source file and how its build compiles it.
type Input struct {
	Source string
	// Flags are the compiler's, as a build system writes them, without the source.
	Flags []string
	// Dir is the compiler's working directory, and the base of relative paths. Empty means this process's.
	Dir string
}

// Request is a translation unit to compile. Its compiler settles the fields that were left open.
type Request struct {
	Input
	Link []Input
	// Arch gains a suffix where the flags ask for one.
	Arch gpu.Arch
	// Compiler becomes an absolute path.
	Compiler, CompilerVersion string
	VirtualArch               string
	// Relocatable is set under -rdc, where a kernel may launch another.
	Relocatable bool
	// Built is set if the flags ask for code that runs on Arch.
	Built bool
	// AlsoMade is what else they make from VirtualArch.
	AlsoMade []string
	Warnings []string
}

// Warn adds warnings, each once.
func (r *Request) Warn(warnings ...string) {
	r.Warnings = order.Distinct(slices.Concat(r.Warnings, warnings))
}

// ReadIntermediate reads PTX or IR, without the byte-order mark that their assemblers refuse.
func ReadIntermediate(path string) ([]byte, error) {
	src, err := os.ReadFile(path)
	return bytes.TrimPrefix(src, []byte("\ufeff")), fault.Input(err)
}

// ToHostAssembly are the flags that follow a build's own to make GCC or clang write optimised assembly, in which a
// kernel is called by its name and constants have reached their launches.
var ToHostAssembly = strings.Fields(`-S -O2 -w -g0 -fno-lto -fplt -fno-sanitize=all`)
