// Package disasm finds the machine code in a file and turns it into instructions that can be compared
// between builds: branch targets become labels, addresses become symbols, and names lose what depends on
// the source's path. It runs the vendors' disassemblers, and checks their listings against the ELF file,
// so that a listing it does not understand is an error and never a shorter function.
package disasm

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/cachedir"
	"lbtune/internal/elfimage"
	"lbtune/internal/fault"
	"lbtune/internal/order"
	"lbtune/internal/proc"
	"lbtune/internal/progress"
)

// Listing is the code of one cubin or AMD code object.
type Listing struct {
	// Suffix is the "a" of code for sm_90a, which only the disassembler can tell.
	Suffix string
	// Functions are by symbol.
	Functions map[string]*Function
}

// Function is a kernel or a device function. On NVIDIA it includes the callees that were copied into it.
type Function struct {
	Symbol string
	Kernel bool
	// Code has no trailing padding.
	Code []Instruction
	// Constants are the words that the compiler made for the function, written as instructions: its
	// constant bank on NVIDIA, and its descriptor on AMD.
	Constants []Instruction
	// Callees are the symbols that it names, which need not all be functions. Indirect is set if it calls through a pointer.
	Callees  []string
	Indirect bool
}

// Instruction is one machine instruction.
type Instruction struct {
	Address uint64
	// Opcode has no modifiers, as in FFMA or v_fma_f32.
	Opcode string
	// Text is the whole instruction, normalised, after its label if it has one.
	Text string
	// Shape is Text with a hole for each of Slots.
	Shape string
	Slots []Slot
	// Schedule is the stall counts and barriers that NVIDIA encodes and does not print.
	Schedule uint32

	// Spill is set where the cubin marks it as a spill or a reload.
	Spill bool

	// Targets are the indexes of the instructions that it may branch to.
	Targets []int
	// Ends is set if the next instruction never follows it.
	Ends bool

	// Lines is where it came from, the innermost inlined function first. Only Inspect fills it.
	Lines []Position
	// Live has a Use for each per-thread register, by number. Only Inspect fills it, and only on NVIDIA.
	Live []Use
}

// Slot is an offset into a constant bank.
type Slot struct {
	Offset uint64
	// Symbol is what lies there, such as "gain+0x4" or "parameter 1+0x0".
	Symbol string
	// Guessed marks a plain number that feeds a bank's index, and so may or may not be an offset.
	// Its Symbol may be empty.
	Guessed bool
}

// Position is a line of source.
type Position struct {
	File string
	Line int
}

// Use is what an instruction does with a register, in nvdisasm's own marks.
type Use byte

// The uses.
const (
	Dead      Use = ' '
	Held      Use = ':'
	Read      Use = 'v'
	Written   Use = '^'
	Rewritten Use = 'x'
)

// Writes reports whether the register gets a value.
func (u Use) Writes() bool { return u == Written || u == Rewritten }

// Reach gives a kernel's function and then all that it may call.
func (l *Listing) Reach(k *compile.Kernel) ([]*Function, error) {
	start := l.Functions[k.Symbol]
	if start == nil {
		return nil, fmt.Errorf("the disassembler did not list %s", k.Name)
	}
	return order.Reach(start, l.callees), nil
}

func (l *Listing) callees(f *Function) (callees []*Function) {
	for _, name := range f.Callees {
		if callee := l.Functions[name]; callee != nil {
			callees = append(callees, callee)
		}
	}
	if f.Indirect {
		callees = append(callees, l.deviceFunctions()...)
	}
	return callees
}

func (l *Listing) deviceFunctions() []*Function {
	functions := slices.DeleteFunc(slices.Collect(maps.Values(l.Functions)), func(f *Function) bool { return f.Kernel })
	slices.SortFunc(functions, func(a, b *Function) int { return strings.Compare(plainName(a.Symbol), plainName(b.Symbol)) })
	return functions
}

// Reads reports whether code for the named architecture can be listed. Before sm_70 it has another format.
func Reads(arch string) bool {
	const oldest = 70
	capability, err := strconv.Atoi(strings.TrimPrefix(gpu.Chip(arch), "sm_"))
	return err != nil || capability >= oldest
}

// Tools says where the disassemblers are. The zero value looks in the usual places.
type Tools struct {
	// Compiler is an nvcc or a hipcc whose own installation is searched first.
	Compiler string
}

// Disassemble lists every function of a cubin or an AMD code object.
func (t Tools) Disassemble(ctx context.Context, image []byte) (*Listing, error) {
	return t.list(ctx, image, false)
}

// Inspect is Disassemble with source lines, which the image must have been built with, and live registers.
func (t Tools) Inspect(ctx context.Context, image []byte) (*Listing, error) {
	return t.list(ctx, image, true)
}

func (t Tools) list(ctx context.Context, image []byte, inspect bool) (*Listing, error) {
	file, err := elfimage.Open(image)
	if err != nil {
		return nil, fault.Inputf("read the machine code: %w", err)
	}
	dir, remove, err := cachedir.Scratch("")
	if err != nil {
		return nil, err
	}
	defer func() { _ = remove() }() // the next run sweeps what is left
	if inspect && file.Machine == elf.EM_CUDA {
		image = withFewerRegisters(file, image)
	}
	path := filepath.Join(dir, "code")
	if err := os.WriteFile(path, image, 0o600); err != nil {
		return nil, err
	}
	if file.Machine == elf.EM_AMDGPU {
		return t.listAMD(ctx, file, path, inspect)
	}
	return t.listNVIDIA(ctx, file, path, inspect)
}

// maxListingBytes bounds what a disassembler may print for one file, which is some five million instructions.
const maxListingBytes = 1 << 30

// run gives a tool's standard output. Its error has the tool's last words.
func run(ctx context.Context, dir, tool string, args ...string) (string, error) {
	job := progress.Queue(ctx, "running "+filepath.Base(tool))
	defer job.End()
	job.Start()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stdout, stderr := &proc.Limited{Limit: maxListingBytes, Stop: stop}, &proc.Tail{Limit: 4 << 10}
	cmd := proc.Command(ctx, tool, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, stdout, stderr
	switch err := cmd.Run(); {
	case errors.Is(context.Cause(ctx), proc.ErrFlood):
		return "", fault.Toolf("%s printed more than %d GiB and was stopped; split the code into smaller files", tool, maxListingBytes>>30)
	case err == nil:
		return stdout.String(), nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	default:
		said := strings.TrimSpace(stderr.String())
		return "", fault.Toolf("%s: %w: %s", tool, err, strings.Join(strings.Fields(said[strings.LastIndex(said, "\n")+1:]), " "))
	}
}

// labels numbers a function's branch targets in the order that they are first mentioned, so that two
// functions read the same up to their first real difference.
type labels map[int]string

func (l labels) name(index int) string {
	if l[index] == "" {
		l[index] = "L" + strconv.Itoa(len(l))
	}
	return l[index]
}
