// Package explain says where a kernel's registers go, from its machine code and the line table that the
// compiler writes. Nothing runs, so "hottest" is judged by size and nesting. Live registers come from
// nvdisasm; AMD's tools do not print them, and there the rest is given.
package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"lbtune/cmd/tune/internal/inspecting/disasm"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/guard"
	"lbtune/internal/progress"
)

// Explanation is the account of one kernel for one architecture.
type Explanation struct {
	Kernel string `json:"kernel"`
	Arch   string `json:"arch"`
	Bound  string `json:"bound"`
	// Registers counts VGPRs on AMD, and Spilled is bytes on NVIDIA and registers on AMD.
	Registers int `json:"registers"`
	Spilled   int `json:"spilled"`

	// Limits is all that the source and the flags ask of the kernel, and RegisterLimit the one that decides its registers.
	Limits        []string      `json:"limits"`
	RegisterLimit RegisterLimit `json:"register_limit"`
	// Remarks are the compiler's own notes of a loss of speed.
	Remarks []string `json:"compiler_remarks"`

	// Peak is nil on AMD, Loop where there is none, and Occupancy where no block size is known.
	Peak      *Peak      `json:"peak"`
	Loop      *Loop      `json:"hottest_loop"`
	Spills    []Spill    `json:"spills"`
	Uniform   Uniform    `json:"uniform"`
	Occupancy *Occupancy `json:"occupancy"`

	Cure   Cure     `json:"cure"`
	Advice []string `json:"advice"`

	vendor    gpu.Vendor
	resources gpu.Resources
	// callsOut is set if it calls a function that was not compiled into it.
	callsOut bool
	// lessScratch is the kernel under a bound that leaves it less scratch memory, or nil.
	lessScratch *compile.Kernel
}

// RegisterLimit is the most registers that a thread was allowed, and why.
type RegisterLimit struct {
	Most  int         `json:"registers"`
	Cause guard.Cause `json:"cause"`
	Text  string      `json:"set_by"`
}

// Occupancy is what limits the resident blocks.
type Occupancy struct {
	Block    string    `json:"block"`
	Blocks   int       `json:"blocks_per_sm"`
	Fraction float64   `json:"occupancy"`
	Limit    gpu.Limit `json:"limit"`
	// Next is nil unless fewer registers would let more blocks fit.
	Next *Step `json:"next_step"`
}

// Step is the next level of occupancy, and what the compiler makes of the bound that asks for it.
type Step struct {
	Registers int    `json:"registers"`
	Blocks    int    `json:"blocks_per_sm"`
	Bound     string `json:"bound"`
	// Spilled is under that bound, unless Refused says why it does not reach the step.
	Spilled int    `json:"spilled"`
	Refused string `json:"refused,omitempty"`

	bound     gpu.Bound
	resources gpu.Resources
}

// Explain gives an account of the target's kernel, or of every kernel, for each of its architectures: those
// named, or else those that the flags build for, or else the GPU's. A launch with no block stands for each
// kernel's own max-threads. Warn is told of each of the flags' targets that is left out.
func Explain(ctx context.Context, pool *compile.Pool, source string, t units.Options, warn func(string)) ([]*Explanation, error) {
	if err := t.Launch.Validate(); err != nil {
		return nil, fault.Input(err)
	}
	spec, err := t.Spec(source)
	if err != nil {
		return nil, err
	}
	if len(t.Archs) == 0 {
		if t.Archs, err = targetsOfFlags(ctx, pool, spec, warn); err != nil {
			return nil, err
		}
	}
	if len(t.Archs) == 0 {
		if t.Archs, err = units.LocalArchs(ctx); err != nil {
			return nil, err
		}
	}
	step := progress.Count(ctx, "explaining", len(t.Archs))
	defer step.End()
	var all []*Explanation
	for _, spec.Arch = range t.Archs {
		if !disasm.Reads(spec.Arch.Name()) {
			return nil, fault.Inputf("the machine code of %s cannot be read: give --arch sm_70 or later", spec.Arch.Name())
		}
		explanations, err := explainUnit(ctx, pool, spec, t)
		if err != nil {
			return nil, err
		}
		all = append(all, explanations...)
		step.Advance()
	}
	return all, nil
}

func targetsOfFlags(ctx context.Context, pool *compile.Pool, spec compile.Spec, warn func(string)) (readable []gpu.Arch, err error) {
	archs, leftOut, err := pool.Targets(ctx, compile.AllFlags(spec.Input, spec.Compiler), spec.Compiler)
	for _, arch := range archs {
		if disasm.Reads(arch.Name()) {
			readable = append(readable, arch)
		} else {
			leftOut = append(leftOut, arch.Name())
		}
	}
	switch names := strings.Join(leftOut, ", "); {
	case names == "":
	case readable == nil:
		return nil, fault.Inputf("the flags build only for %s, whose machine code cannot be read: name another architecture with --arch", names)
	default:
		warn("The flags also build for " + names + ", whose machine code cannot be read.")
	}
	return readable, err
}

// explainUnit compiles with line information, and once more for the kernels' next steps.
func explainUnit(ctx context.Context, pool *compile.Pool, spec compile.Spec, t units.Options) ([]*Explanation, error) {
	spec.Flags, spec.Link = withLines(spec.Input, spec.Arch), slices.Clone(spec.Link)
	for i, in := range spec.Link {
		spec.Link[i].Flags = withLines(in, spec.Arch)
	}
	unit, err := pool.Open(ctx, spec)
	if err != nil {
		return nil, err
	}
	kernels := unit.Baseline.Match(t.Kernel)
	if len(kernels) == 0 {
		_, err := unit.Find(t.Kernel)
		return nil, err
	}
	steps := map[*compile.Kernel]gpu.Bound{}
	for _, k := range kernels {
		if step := stepAbove(unit.Arch, k, t.Launch); step != nil && step.Refused == "" {
			steps[k] = step.bound
		}
	}
	var listing *disasm.Listing
	var beside errgroup.Group
	beside.Go(func() (err error) {
		listing, err = disasm.Tools{Compiler: unit.Compiler}.Inspect(ctx, unit.Baseline.Image)
		return err
	})
	stepped, err := unit.Sweep(ctx).Together(ctx, steps)
	if err = cmp.Or(beside.Wait(), err); err != nil {
		return nil, err
	}
	explanations := make([]*Explanation, len(kernels))
	group, ctx := errgroup.WithContext(ctx)
	for i, k := range kernels {
		group.Go(func() (err error) {
			explanations[i], err = explainKernel(ctx, unit, k, stepped[k], listing, t.Launch)
			return err
		})
	}
	return explanations, group.Wait()
}

// withLines adds the flag for a line table, which leaves the code as it is.
func withLines(in compile.Input, arch gpu.Arch) []string {
	switch {
	case compile.LanguageOf(in.Source) == compile.LLVM: // its lines are in the IR or nowhere
		return in.Flags
	case arch.Vendor() == gpu.AMD:
		return append(slices.Clone(in.Flags), "-gline-tables-only")
	}
	return append(slices.Clone(in.Flags), "-lineinfo")
}

// explainKernel takes the build of the next step, or a zero one if that is yet to be made.
func explainKernel(ctx context.Context, unit *compile.Unit, k *compile.Kernel, stepped compile.Build, listing *disasm.Listing, launch gpu.Launch) (*Explanation, error) {
	functions, err := listing.Reach(k)
	if err != nil {
		return nil, err
	}
	p := newProgram(functions, unit.Arch.Vendor(), unit.Dir)
	e := &Explanation{
		Kernel: k.Name, Arch: unit.Arch.Name(), Bound: k.Bound.String(), Registers: k.Resources.Registers, Spilled: k.Resources.Spill(),
		Peak: p.peak(), Loop: p.hottestLoop(), Spills: p.spills(k.Resources), Uniform: p.uniform(),
		Limits: append([]string{}, guard.Limits(unit.Arch, k)...), RegisterLimit: RegisterLimit(guard.RegisterLimit(unit.Arch, k)), Remarks: append([]string{}, k.Remarks...),
		vendor: unit.Arch.Vendor(), resources: k.Resources, callsOut: len(functions) > 1,
	}
	launch.Block = cmp.Or(launch.Block, k.OwnBlock())
	if launch.Block != (gpu.Dim{}) {
		fit := unit.Arch.Occupancy(k.Resources, launch)
		e.Occupancy = &Occupancy{Block: launch.Block.String(), Blocks: fit.Blocks, Fraction: fit.Fraction, Limit: fit.Limit}
		e.Occupancy.Next, err = nextStep(ctx, unit, k, stepped, launch)
	}
	if err == nil && k.Resources.Spill() == 0 {
		e.lessScratch, err = withLessScratch(ctx, unit, k, launch)
	}
	e.advise(k, unit.Arch, launch)
	return e, err
}

// withLessScratch builds an AMD kernel that has scratch memory for its own block, and then for one that leaves it every register.
func withLessScratch(ctx context.Context, unit *compile.Unit, k *compile.Kernel, launch gpu.Launch) (*compile.Kernel, error) {
	const roomy = 256
	if !guard.MoreScratch(unit.Arch, k.Resources, gpu.Resources{}) {
		return nil, nil
	}
	own := cmp.Or(launch.Block, gpu.Dim{roomy}).Count()
	for _, threads := range slices.Compact([]int{own, min(own, roomy)}) {
		built, err := unit.Build(ctx, k, gpu.Bound{MaxThreads: threads})
		if _, refused := errors.AsType[*compile.Error](err); err != nil && !refused {
			return nil, err
		}
		if err == nil && guard.MoreScratch(unit.Arch, k.Resources, built.Kernel.Resources) {
			return built.Kernel, nil
		}
	}
	return nil, nil
}

// stepAbove finds the most registers at which another block fits, or gives nil.
func stepAbove(arch gpu.Arch, k *compile.Kernel, launch gpu.Launch) *Step {
	if launch.Block = cmp.Or(launch.Block, k.OwnBlock()); launch.Block == (gpu.Dim{}) {
		return nil
	}
	blocks := func(r gpu.Resources) int { return arch.Occupancy(r, launch).Blocks }
	now, fewer := blocks(k.Resources), k.Resources
	for fewer.Registers > 0 && blocks(fewer) == now {
		fewer.Registers--
	}
	if fewer.Registers == 0 {
		return nil
	}
	bound := arch.BoundForBlocks(launch.Block.Count(), blocks(fewer))
	return &Step{Registers: fewer.Registers, Blocks: blocks(fewer), Bound: bound.String(), Refused: guard.TakesNoBound(k), bound: bound}
}

// nextStep says what the compiler makes of the bound that asks for the step above.
func nextStep(ctx context.Context, unit *compile.Unit, k *compile.Kernel, built compile.Build, launch gpu.Launch) (_ *Step, err error) {
	step := stepAbove(unit.Arch, k, launch)
	if step == nil || step.Refused != "" {
		return step, nil
	}
	if built.Kernel == nil {
		built, err = unit.Build(ctx, k, step.bound)
	}
	if refusal, ok := errors.AsType[*compile.Error](err); ok {
		step.Refused = refusal.Summary
		return step, nil
	} else if err != nil {
		return nil, err
	}
	step.resources, step.Spilled = built.Kernel.Resources, built.Kernel.Resources.Spill()
	if r := guard.Examine(guard.Case{Arch: unit.Arch, Launches: []gpu.Launch{launch}, Kernel: built.Kernel, Reference: k}); r.Fatal() == guard.Unsafe {
		step.Refused = r.Problems[0].Detail
	} else if len(built.Kernel.Remarks) > len(k.Remarks) {
		step.Refused = strings.Join(built.Kernel.Remarks, "; ")
	} else if unit.Arch.Occupancy(step.resources, launch).Blocks < step.Blocks {
		step.Refused = fmt.Sprintf("the compiler still uses %d registers", step.resources.Registers)
	}
	return step, nil
}
