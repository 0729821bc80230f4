package guard

import (
	"fmt"

	"lbtune/gpu"
	"lbtune/internal/code"
)

// Cause is what sets a limit.
type Cause string

// The causes.
const (
	ByHardware      Cause = "hardware"
	ByMaxThreads    Cause = "max-threads"    // the bound's first argument
	ByMinResident   Cause = "min-resident"   // its second
	ByAttribute     Cause = "attribute"      // __maxnreg__, amdgpu_num_vgpr or amdgpu_waves_per_eu
	ByFlag          Cause = "flag"           // -maxrregcount, --gpu-max-threads-per-block and the like
	ByRequiredBlock Cause = "required-block" // __block_size__, .reqntid or reqd_work_group_size
	ByDefaultBlock  Cause = "default-block"  // AMD's compiler makes room for the largest block where there is no bound
)

// Limit is the most of something that a kernel may have, and the one thing that decides it.
type Limit struct {
	Most  int
	Cause Cause
	// Text names that thing as the user wrote it, to follow "because of": "__maxnreg__(40)".
	Text string
}

// tighten keeps the first of equal limits.
func (l *Limit) tighten(most int, cause Cause, text string) {
	if most > 0 && most < l.Most {
		*l = Limit{most, cause, text}
	}
}

// BlockLimit gives the most threads that a block of k may have.
func BlockLimit(arch gpu.Arch, k *code.Kernel) Limit {
	l := Limit{gpu.MaxBlockThreads, ByHardware, "the limit of " + arch.Name()}
	if k.RequiredBlock != (gpu.Dim{}) {
		return Limit{k.RequiredBlock.Count(), ByRequiredBlock, "a required block of " + k.RequiredBlock.String()}
	}
	l.tighten(k.ThreadFlag.Limit, ByFlag, k.ThreadFlag.Text)
	if k.Bound.MaxThreads > 0 && k.Bound.MaxThreads <= l.Most {
		return Limit{k.Bound.MaxThreads, ByMaxThreads, writtenBound(k)}
	}
	return l
}

// RegisterLimit gives the most registers that the compiler allowed a thread of k.
func RegisterLimit(arch gpu.Arch, k *code.Kernel) Limit {
	l := Limit{arch.RegisterCap(gpu.Bound{MaxThreads: 1}), ByHardware, "the limit of " + arch.Name()}
	if block := BlockLimit(arch, k); block.Cause != ByHardware {
		l.tighten(arch.RegisterCap(gpu.Bound{MaxThreads: block.Most}), block.Cause, block.Text)
	} else {
		l.tighten(arch.RegisterCap(gpu.Bound{}), ByDefaultBlock, defaultBlock(block.Most))
	}
	if k.WavesApart {
		l.tighten(arch.RegisterCap(k.Bound), ByAttribute, WavesAttribute(k))
	} else if k.Bound.MinResident > 0 {
		l.tighten(arch.RegisterCap(k.Bound), ByMinResident, Spell(k, k.Bound))
	}
	if k.MaxRegisters > 0 {
		l.tighten(arch.RegisterCapFor(k.MaxRegisters), ByAttribute, registerAttribute(arch, k))
	}
	l.tighten(k.RegisterFlag.Limit, ByFlag, k.RegisterFlag.Text)
	return l
}

// Limits lists all that the source and the flags ask of k, as the user wrote it.
func Limits(arch gpu.Arch, k *code.Kernel) []string {
	var all []string
	for _, l := range []struct {
		present bool
		text    string
	}{
		{!k.Bound.IsZero() && !k.WavesAlone, writtenBound(k)},
		{k.RequiredBlock != gpu.Dim{}, "a required block of " + k.RequiredBlock.String()},
		{k.MaxRegisters > 0, registerAttribute(arch, k)},
		{k.MaxResident > 0 || k.WavesApart, WavesAttribute(k)},
		{k.ThreadFlag.Limit > 0, k.ThreadFlag.Text},
		{k.RegisterFlag.Limit > 0, k.RegisterFlag.Text},
	} {
		if l.present {
			all = append(all, l.text)
		}
	}
	return all
}

// Spell writes b as it would stand on k, which keeps its third argument.
func Spell(k *code.Kernel, b gpu.Bound) string {
	return k.Notation.Bound(b, k.MaxClusterBlocks, k.RequiredBlock)
}

// writtenBound names what gives k its max-threads.
func writtenBound(k *code.Kernel) string {
	switch {
	case k.WavesAlone:
		return defaultBlock(k.Bound.MaxThreads)
	case k.WavesApart:
		return Spell(k, gpu.Bound{MaxThreads: k.Bound.MaxThreads})
	}
	return Spell(k, k.Bound)
}

func defaultBlock(threads int) string {
	return fmt.Sprintf("the compiler's default of %d threads a block", threads)
}

// WavesAttribute writes the waves that k asks for.
func WavesAttribute(k *code.Kernel) string {
	return k.Notation.Waves(max(k.Bound.MinResident, 1), k.MaxResident)
}

// DroppedAttribute writes the bound that clang drops from k.
func DroppedAttribute(k *code.Kernel) string {
	return "__attribute__((launch_bounds(" + k.Dropped.Arguments() + ")))"
}

func registerAttribute(arch gpu.Arch, k *code.Kernel) string {
	return k.Notation.Cap(arch.Vendor(), k.MaxRegisters)
}

// TakesNoBound says why no bound can be written on k, or nothing if one can.
func TakesNoBound(k *code.Kernel) string {
	if k.RequiredBlock == (gpu.Dim{}) || k.Bound.MaxThreads > 0 { // PTX and IR state a required block as a bound
		return ""
	}
	return fmt.Sprintf("__block_size__ fixes its block at %s, and nvcc allows no __launch_bounds__ beside that", k.RequiredBlock)
}
