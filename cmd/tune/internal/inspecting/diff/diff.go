// Package diff compares the machine code of two builds, kernel by kernel and architecture by architecture,
// to say which kernels are worth timing again. It compares code and resources, not the initial values of
// variables.
package diff

import (
	"cmp"
	"maps"
	"slices"

	"lbtune/cmd/tune/internal/inspecting/disasm"
	"lbtune/gpu"
)

// Verdict is how a kernel differs between the builds.
type Verdict string

// The verdicts.
const (
	Identical   Verdict = "identical"
	OffsetsOnly Verdict = "offsets-only" // slots of a constant bank moved, and each names what it did
	Changed     Verdict = "changed"
	Added       Verdict = "added"
	Removed     Verdict = "removed"
)

// Report is the comparison of two builds.
type Report struct {
	// Before and After name the builds.
	Before, After string
	// Kernels are in the order of their architectures and names.
	Kernels []Difference
}

// Difference is the comparison of one kernel for one architecture.
type Difference struct {
	Kernel  string  `json:"kernel"`
	Arch    string  `json:"arch"`
	Verdict Verdict `json:"verdict"`
	// Resources and Mix hold only what differs. Mix counts opcodes, the largest change first.
	Resources []Change `json:"resources"`
	Mix       []Change `json:"instruction_mix"`
	// Excerpt is the first differences, each line marked as in a patch.
	Excerpt []string `json:"excerpt"`
}

// Change is a figure in both builds.
type Change struct {
	Name   string `json:"name"`
	Before int    `json:"before"`
	After  int    `json:"after"`
}

// Retime lists the kernels that need timing again: the first build's times say nothing about their code.
func (r *Report) Retime() []Difference {
	return slices.DeleteFunc(slices.Clone(r.Kernels), func(d Difference) bool { return d.Verdict != Changed && d.Verdict != Added })
}

// kernel is one kernel of a build, with all that it calls.
type kernel struct {
	name, arch string
	// signature is the same in every build, and unqualified is that without the parameters.
	signature, unqualified string
	maxThreads             int
	resources              gpu.Resources
	code                   []disasm.Instruction
}

// pairUp gives each kernel of one build its partner in the other. A program may hold several kernels of one
// signature, from different units, so those that are alike are paired first. Last come kernels whose
// parameters changed.
func pairUp(before, after []*kernel) []Difference {
	var differences []Difference
	pass := func(key func(*kernel) string, fits func(a, b *kernel) bool) {
		waiting, paired := map[string][]*kernel{}, map[*kernel]bool{}
		for _, a := range before {
			waiting[a.arch+key(a)] = append(waiting[a.arch+key(a)], a)
		}
		for _, b := range after {
			namesakes := waiting[b.arch+key(b)]
			if i := slices.IndexFunc(namesakes, func(a *kernel) bool { return !paired[a] && fits(a, b) }); i >= 0 {
				differences = append(differences, compare(namesakes[i], b))
				paired[namesakes[i]], paired[b] = true, true
			}
		}
		before = slices.DeleteFunc(slices.Clone(before), func(k *kernel) bool { return paired[k] })
		after = slices.DeleteFunc(slices.Clone(after), func(k *kernel) bool { return paired[k] })
	}
	signature, always := func(k *kernel) string { return k.signature }, func(_, _ *kernel) bool { return true }
	pass(signature, func(a, b *kernel) bool { return judge(a, b) != Changed })
	pass(signature, always)
	pass(func(k *kernel) string { return k.unqualified }, always)
	for _, a := range before {
		differences = append(differences, newDifference(a, Removed))
	}
	for _, b := range after {
		differences = append(differences, newDifference(b, Added))
	}
	slices.SortStableFunc(differences, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.Arch, b.Arch), cmp.Compare(a.Kernel, b.Kernel))
	})
	return differences
}

func newDifference(k *kernel, v Verdict) Difference {
	return Difference{k.name, k.arch, v, []Change{}, []Change{}, []string{}}
}

func compare(a, b *kernel) Difference {
	d := newDifference(b, judge(a, b))
	d.Resources = resourceChanges(a, b)
	if d.Verdict != Identical {
		d.Mix, d.Excerpt = mixChanges(a.code, b.code), excerpt(a.code, b.code, d.Verdict)
	}
	return d
}

// judge holds registers, shared memory and stack to be part of the code, since they decide its occupancy.
func judge(a, b *kernel) Verdict {
	if a.resources != b.resources || len(a.code) != len(b.code) {
		return Changed
	}
	verdict := Identical
	for i := range a.code {
		switch v := judgeInstruction(&a.code[i], &b.code[i]); {
		case v == Changed, a.code[i].Schedule != b.code[i].Schedule:
			return Changed
		case v == OffsetsOnly:
			verdict = v
		}
	}
	return verdict
}

func judgeInstruction(a, b *disasm.Instruction) Verdict {
	if a.Shape != b.Shape || len(a.Slots) != len(b.Slots) {
		return Changed
	}
	verdict := Identical
	for i, x := range a.Slots {
		switch y := b.Slots[i]; {
		case x.Offset == y.Offset && (x.Guessed || x.Symbol == y.Symbol):
		case x.Symbol == y.Symbol && x.Symbol != "":
			verdict = OffsetsOnly
		default:
			return Changed
		}
	}
	return verdict
}

func resourceChanges(a, b *kernel) []Change {
	x, y := a.resources, b.resources
	return differing([]Change{
		{"registers", x.Registers, y.Registers},
		{"accumulator_registers", x.AccumulatorRegisters, y.AccumulatorRegisters},
		{"reserved_registers", x.ReservedRegisters, y.ReservedRegisters},
		{"scalar_registers", x.ScalarRegisters, y.ScalarRegisters},
		{"spill_store_bytes", x.SpillStoreBytes, y.SpillStoreBytes},
		{"spill_load_bytes", x.SpillLoadBytes, y.SpillLoadBytes},
		{"spilled_registers", x.SpilledRegisters, y.SpilledRegisters},
		{"spilled_scalar_registers", x.SpilledScalarRegisters, y.SpilledScalarRegisters},
		{"stack_bytes", x.StackBytes, y.StackBytes},
		{"shared_bytes", x.SharedBytes, y.SharedBytes},
		{"barriers", x.Barriers, y.Barriers},
		{"wave_size", x.WaveSize, y.WaveSize},
		{"max_threads", a.maxThreads, b.maxThreads},
		{"instructions", instructions(a.code), instructions(b.code)},
	})
}

func differing(changes []Change) []Change {
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Before == c.After })
}

// opcodes counts the instructions of each kind. Constants have no opcode.
func opcodes(code []disasm.Instruction) map[string]int {
	counts := map[string]int{}
	for i := range code {
		counts[code[i].Opcode]++
	}
	delete(counts, "")
	return counts
}

func instructions(code []disasm.Instruction) (n int) {
	for _, count := range opcodes(code) {
		n += count
	}
	return n
}

func mixChanges(a, b []disasm.Instruction) []Change {
	before, after := opcodes(a), opcodes(b)
	all := maps.Clone(before)
	maps.Copy(all, after)
	changes := []Change{}
	for opcode := range all {
		changes = append(changes, Change{opcode, before[opcode], after[opcode]})
	}
	size := func(c Change) int { return max(c.After-c.Before, c.Before-c.After) }
	slices.SortFunc(changes, func(x, y Change) int { return cmp.Or(size(y)-size(x), cmp.Compare(x.Name, y.Name)) })
	return differing(changes)
}
