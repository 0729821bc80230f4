package caught

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/compilation"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// Adviser says how to give a kernel the code of one of its study's candidates.
type Adviser struct {
	Pool        *compile.Pool
	Compilation *compilation.Compilation
	Unit        *compile.Unit
	Kernel      *compile.Kernel
	Study       *results.Study
	// Launched has the largest block of each kernel that the program launched, by symbol.
	Launched map[string]int
}

// Advice gives a sentence or two. A cap on registers is named only where it was seen to compile to code that was timed.
func (a Adviser) Advice(ctx context.Context, c *results.Candidate) string {
	f := frameworkOf(a.Compilation, a.Kernel.Symbol)
	if c.MaxRegisters == 0 && f.takesBound {
		if c.Bound.IsZero() {
			return "To use it, remove the kernel's own bound." + a.siblings()
		}
		return "To use it, " + f.advise(c.Variant(), a.Kernel.MaxClusterBlocks) + a.inPlaceOfOwn(f) + "." + a.siblings()
	}
	const advice = "No line that you could write is known to give that code, but `tune exec` swaps it in."
	if f.spell == nil {
		return advice
	}
	var nearest *results.Candidate
	var nearestCap int
	for _, registers := range a.capsLike(c, f) {
		hash := a.codeUnder(ctx, f, registers)
		if hash == c.CodeHash {
			return "To use it, " + f.advise(gpu.Variant{MaxRegisters: registers}, 0) + a.inPlaceOfOwn(f) + "." + a.siblings()
		}
		if timed := a.timed(hash); timed != nil && (nearest == nil || timed.TimeMS < nearest.TimeMS) {
			nearest, nearestCap = timed, registers
		}
	}
	const leastGain = 1.03
	if baseline := a.Study.Baseline(); nearest != nil && baseline.TimeMS > leastGain*nearest.TimeMS {
		return fmt.Sprintf("To come near it, %s. That gives other code, which was timed at %.2fx the baseline's speed; `tune exec` swaps in the winner itself.",
			f.advise(gpu.Variant{MaxRegisters: nearestCap}, 0), baseline.TimeMS/nearest.TimeMS)
	}
	return advice
}

func (a Adviser) inPlaceOfOwn(f framework) string {
	if k := a.Kernel; f.takesBound && (!k.Bound.IsZero() || k.MaxRegisters > 0) {
		return ", in the place of its own limit"
	}
	return ""
}

// siblings warns that what is written on a template goes to all that is made of it.
func (a Adviser) siblings() string {
	for other := range a.Launched {
		if other != a.Kernel.Symbol && symbol.Family(other) == symbol.Family(a.Kernel.Symbol) && (strings.Contains(a.Kernel.Name, "<") || a.Kernel.Name == symbol.Name(other)) {
			return " That also changes its other instantiations, where `tune exec` gives each its own winner."
		}
	}
	return ""
}

// capsLike gives the caps that may give c's code, the lowest first. One for the whole program must let its other kernels launch.
func (a Adviser) capsLike(c *results.Candidate, f framework) []int {
	arch, used := a.Unit.Arch, c.Resources.Registers
	caps := []int{c.MaxRegisters}
	if c.MaxRegisters == 0 {
		caps = []int{arch.RegisterCap(c.Bound)}
		for _, round := range []int{64, 128} {
			if used <= round && round < caps[0] {
				caps = append(caps, round)
			}
		}
	}
	for other, threads := range a.Launched {
		if f.capsProgram && other != a.Kernel.Symbol && f.made(a.Compilation, other) {
			caps = slices.DeleteFunc(caps, func(n int) bool { return n > arch.RegisterCap(gpu.Bound{MaxThreads: threads}) })
		}
	}
	slices.Sort(caps)
	return caps
}

// codeUnder gives the hash of the kernel's code under the framework's own kind of cap, or nothing if that does not compile.
func (a Adviser) codeUnder(ctx context.Context, f framework, registers int) string {
	if !f.capFlag {
		if built, err := a.Unit.Build(ctx, a.Kernel, gpu.Variant{MaxRegisters: registers}); err == nil {
			return built.Kernel.CodeHash
		}
		return ""
	}
	spec := a.Unit.Spec
	spec.Flags = []string{fmt.Sprint("--maxrregcount=", registers)}
	if u, err := a.Pool.Open(ctx, spec); err == nil && u.Baseline.Kernel(a.Kernel.Signature) != nil {
		return u.Baseline.Kernel(a.Kernel.Signature).CodeHash
	}
	return ""
}

// timed gives a usable candidate with that code and a time, or nil.
func (a Adviser) timed(hash string) *results.Candidate {
	for i := range a.Study.Candidates {
		if c := &a.Study.Candidates[i]; hash != "" && c.CodeHash == hash && c.Status == results.OK && c.TimeMS > 0 {
			return c
		}
	}
	return nil
}
