package explain

import (
	"cmp"
	"fmt"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/spelling"
)

// Cure is where a change could help.
type Cure string

// The cures.
const (
	InSource Cure = "source"
	InBound  Cure = "bound"
	NoCure   Cure = "none" // registers are not what holds the kernel back, as far as can be told
)

// Transfers to uniform registers are worth a word when they are this many, and this share of the code.
const (
	manyTransfers     = 32
	manyTransferShare = 0.1
)

// advise gives its advice with the weightiest first, which also decides the cure.
func (e *Explanation) advise(k *compile.Kernel, arch gpu.Arch, launch gpu.Launch) {
	e.Advice = []string{}
	u, r := e.Uniform, k.Resources
	if e.Occupancy != nil {
		switch report := guard.Examine(guard.Case{Arch: arch, Launches: []gpu.Launch{launch}, Kernel: k}); report.Fatal() {
		case guard.LaunchError:
			e.say("", "It cannot launch: %s.", report.Problems[0].Detail)
		case guard.Unsafe:
			e.say(InBound, "It must not be launched: %s.", report.Problems[0].Detail)
		case guard.Ignored:
			e.say("", "Its bound is ignored: %s.", report.Problems[0].Detail)
		}
	}
	for _, remark := range k.Remarks {
		e.say("", "%s.", remark)
	}
	if u.Transfers >= manyTransfers && float64(u.Transfers) >= manyTransferShare*float64(u.Uniform+u.PerThread) {
		e.say(InSource, "The cure is in the source, not in a bound: values that %s needs in uniform registers, such as descriptors, "+
			"are kept for each thread and copied over %d times. Compute each where it is used, from values that are the same across the warp, "+
			"in plain C++ that the compiler can see through.", u.TransferLines[0].Line, u.TransferLines[0].Count)
	}
	if r.Spill() > 0 {
		e.adviseOnSpills(k, arch, launch)
	} else if less := e.lessScratch; less != nil {
		condition := ""
		if less.Bound.MaxThreads != launch.Block.Count() {
			condition = fmt.Sprintf(", for blocks of at most %d threads,", less.Bound.MaxThreads)
		}
		e.say(InBound, "The %d bytes of scratch memory hold local arrays, for which %s leaves no room. %s%s takes them to %d bytes, at %d registers.",
			r.StackBytes, e.RegisterLimit.Text, guard.Spell(k, less.Bound), condition, less.Resources.StackBytes, less.Resources.Registers)
	} else if r.StackBytes > 0 {
		e.say("", "The %d bytes of stack are not spills. They hold a local array that is indexed at run time, or what a call passes and saves, and more registers do not lessen them.", r.StackBytes)
		if e.callsOut {
			e.say("", "Inline the callee to be rid of what a call saves.")
		}
	}
	if e.callsOut && e.Peak != nil && 3*e.Peak.Live < 2*r.Registers {
		e.say(InSource, "Only %d of its %d registers are live at once: a call to a separately compiled function sets the rest aside. "+
			"Inline the callee, or link with -dlto.", e.Peak.Live, r.Registers)
	}
	if e.Occupancy == nil {
		e.say("", "Give --block to see what limits occupancy.")
	} else {
		e.adviseOnOccupancy(k, e.Occupancy)
	}
	e.Cure = cmp.Or(e.Cure, NoCure)
}

func (e *Explanation) say(cure Cure, format string, args ...any) {
	e.Cure = cmp.Or(e.Cure, cure)
	e.Advice = append(e.Advice, fmt.Sprintf(format, args...))
}

func (e *Explanation) adviseOnSpills(k *compile.Kernel, arch gpu.Arch, launch gpu.Launch) {
	if e.vendor == gpu.AMD && e.callsOut && k.Resources.Registers < e.RegisterLimit.Most {
		e.say(InSource, "It has registers to spare, so it spills only to keep values across a call, or in a callee that another kernel's "+
			"tighter bound holds to fewer. Inline the callee to be rid of them.")
		return
	}
	loosest := gpu.Bound{MaxThreads: launch.Block.Count()}
	if most := arch.RegisterCap(loosest); k.Resources.Registers < most {
		l, cause := e.RegisterLimit, ""
		if l.Most < most {
			cause = " because of " + l.Text
		}
		way := "`tune run` finds whether a looser bound is faster"
		if guard.TakesNoBound(k) != "" {
			way = "time it with a higher __maxnreg__, since no bound can stand beside __block_size__"
		}
		e.say(InBound, "It spills at %d registers%s, and the hardware has room for %d a thread: %s.", k.Resources.Registers, cause, most, way)
		if e.callsOut && k.Resources.Registers < l.Most {
			e.say("", "A separately compiled callee gets the tightest limit of the kernels that call it, so the bound to loosen may be another kernel's.")
		}
		return
	}
	e.say(InSource, "It spills at %d registers, and no bound gives this block more. The cure is in the source: hold fewer values at once%s.",
		k.Resources.Registers, e.culprit())
}

func (e *Explanation) adviseOnOccupancy(k *compile.Kernel, o *Occupancy) {
	switch next := o.Next; {
	case o.Limit == gpu.LimitMaxWaves && k.MaxResident > 0:
		e.say(InBound, "%s holds occupancy down by giving each thread %d registers: raise its second argument, or remove it.", guard.WavesAttribute(k), k.Resources.ReservedRegisters)
	case next == nil && o.Blocks == 0:
		e.say(InSource, "No bound gets a block of %s past the limit on %s.", o.Block, o.Limit)
	case next == nil:
		e.say("", "Fewer registers would add no block, since the limit is %s.", o.Limit)
	case e.Cure != "": // a tighter bound would only add to the trouble already named
	case guard.TakesNoBound(k) != "":
		e.say(InSource, "No bound reaches the next step, since %s. %s asks for it instead, and may spill.", next.Refused, spelling.Cap(next.Registers))
	case next.Refused != "":
		e.say(InSource, "No bound reaches the next step, so only the source can: hold %d fewer values at once%s.", e.Registers-next.Registers, e.culprit())
	case next.Spilled > 0:
		e.say(InSource, "A bound reaches the next step only by spilling %s. To reach it without, change the source to hold fewer values at once%s.",
			guard.SpillText(next.resources), e.culprit())
	default:
		e.say(InBound, "The bound %s reaches the next step without spills: `tune run` finds whether it is faster.", next.Bound)
	}
}

// culprit names the line that holds the most registers at the peak.
func (e *Explanation) culprit() string {
	if e.Peak == nil || e.Peak.Values[0].File == "" {
		return ""
	}
	return fmt.Sprintf(", starting with the %d from %s", e.Peak.Values[0].Count, e.Peak.Values[0].Line)
}
