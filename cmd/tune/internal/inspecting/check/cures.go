package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/phrase"
	"lbtune/internal/spelling"
	"lbtune/internal/symbol"
)

// orMeasure ends the cure of a finding that is a risk and not a fault.
const orMeasure = "; or accept it in a lock, if timing favours it"

// cures lists what might cure a finding, the least change first. The last is advice.
func (s *subject) cures(kind Kind) []cure {
	if measured := s.measuredCure(); measured != "" && isRisk(kind) {
		return []cure{{text: measured}}
	}
	var cures []cure
	threads, own := s.largest.Block.Count(), min(s.kernel.Bound.MaxThreads, gpu.MaxBlockThreads)
	last := fmt.Sprintf("no bound that was built removes this. Its registers are limited by %s, and `tune explain` shows where they go",
		guard.RegisterLimit(s.arch, s.kernel).Text)
	switch kind {
	case guard.LaunchError:
		return s.curesForLaunch()
	case guard.Unsafe:
		if s.checked.Block == "" {
			return []cure{{text: "setmaxnreg needs a bound of its block size and one resident block: give --block, to have that built and checked"}}
		}
		cures = s.writing(", which gives the block the largest pool", s.arch.BoundForBlocks(threads, 1))
		last = "make the setmaxnreg counts of the warpgroups add up to no more than the pool"
	case guard.Ignored:
		// A bound ported from CUDA counts blocks where HIP counts waves.
		blocks := s.kernel.Bound.MinResident
		if meant := s.kernel.Dropped; !meant.IsZero() {
			bounds := []gpu.Bound{{MaxThreads: meant.MaxThreads}, {MaxThreads: threads}}
			if meant.MinResident > 0 {
				bounds = slices.Insert(bounds, 0, s.arch.BoundForBlocks(meant.MaxThreads, meant.MinResident))
			}
			attribute := guard.DroppedAttribute(s.kernel)
			cures = adding(" for HIP, in place of "+attribute, s.writing("", bounds...))
			last = "remove " + attribute + " for HIP, since no bound in its place both builds and launches"
			break
		}
		if cures = s.removing(""); own == 0 {
			break
		}
		if meant := s.arch.BoundForBlocks(own, blocks); meant.MinResident > blocks && s.arch.Ignored(meant) == "" {
			cures = append(cures, adding(fmt.Sprintf(" if it means %s, as in CUDA", phrase.Count(blocks, "block")), s.writing("; or drop the second argument", meant))...)
		}
		cures = append(cures, s.writing(", or let `tune run` choose the second argument", s.loosest(own)...)...)
	case guard.OutOfReach:
		if cures = s.removing(""); own > 0 {
			cures = append(cures, s.writing("", append(s.tightestReachable(), s.loosest(own)...)...)...)
		}
	case guard.OccupancyLoss:
		last = fmt.Sprintf("time it against %s with `tune app` or `tune run`, since either can be the faster; "+
			"a check then accepts the winner, and --lock FILE --update accepts it untimed", s.judged.OneArgument.Bound)
	case breaksBuild:
		cures = s.moreRegisters("")
	case guard.CompilerRemark:
		cures = s.moreRegisters(orMeasure)
		last = "no bound that was built removes this, so the cause is in the source or the flags (under -rdc, ptxas drops setmaxnreg)" + orMeasure
	default:
		cures = s.moreRegisters(orMeasure)
		if why := guard.TakesNoBound(s.kernel); why != "" {
			last = why + ", so only a smaller block gives it more registers" + orMeasure
		} else if s.sharesSpills {
			last = "no bound on this kernel alone removes this. A function that is not inlined is compiled once, under the tightest limit " +
				"of the kernels that call it: loosen the bounds of them all, or inline it" + orMeasure
		}
	}
	return append(cures, cure{text: last})
}

// loosest gives the two bounds that leave a block of that size the most registers. Under the first, the compiler may
// still choose to spill for another resident block.
func (s *subject) loosest(threads int) []gpu.Bound {
	return []gpu.Bound{{MaxThreads: threads}, s.arch.BoundForBlocks(threads, 1)}
}

// writing gives a cure for each bound that changes something, with the ending for its text.
func (s *subject) writing(ending string, bounds ...gpu.Bound) []cure {
	var cures []cure
	for i, b := range bounds {
		if b == s.kernel.Bound && s.replaced() == "" || b.MaxThreads == 0 || slices.Contains(bounds[:i], b) || guard.TakesNoBound(s.kernel) != "" {
			continue
		}
		text, alone := s.change(b)
		cures = append(cures, cure{text: text, alone: alone, ending: ending, attempt: &compile.Attempt{Kernel: s.kernel, Bound: b}})
	}
	return cures
}

// change says what to write for the kernel to have b. A template's line serves its other instantiations too, so b is
// for the kernel alone unless it keeps their max-threads.
func (s *subject) change(b gpu.Bound) (text string, alone bool) {
	own := s.kernel.Bound
	text, replaced := "write "+guard.Spell(s.kernel, b), s.replaced()
	switch loop, isLoop := symbol.LoopOf(s.kernel.Symbol); {
	case isLoop:
		text = "give the call's policy " + spelling.Kernel{Variant: b.Variant()}.Policy(loop)
	case s.kernel.Notation != spelling.InCXX:
		if own.MinResident > 0 && b.MinResident == 0 && !s.kernel.WavesApart && s.kernel.MaxResident == 0 { // it is written apart, and would stay
			replaced = strings.TrimSuffix(guard.Spell(s.kernel, own)+" and "+replaced, " and ")
		}
	case !symbol.IsInstantiation(s.kernel.Symbol):
	case b.MaxThreads != own.MaxThreads || b.MinResident > 1 && s.references.ThreadsExpression(s.kernel) != "":
		alone = true
	default:
		threads := strconv.Itoa(b.MaxThreads)
		text = strings.Replace(text, threads, cmp.Or(s.references.ThreadsExpression(s.kernel), threads), 1)
	}
	if own.MinThreads > 1 && s.kernel.Notation == spelling.InCXX { // which __launch_bounds__ cannot say
		replaced = strings.TrimSuffix(fmt.Sprintf("amdgpu_flat_work_group_size(%d, %d) and %s", own.MinThreads, own.MaxThreads, replaced), " and ")
	}
	if replaced != "" {
		text += " in place of " + replaced
	}
	return text, alone
}

// adding puts words after each cure's change, which stay even where its cost takes the place of its ending.
func adding(words string, cures []cure) []cure {
	for i := range cures {
		cures[i].text += words
	}
	return cures
}

// removing gives the cure, if there is one, that takes off the attributes other than a bound.
func (s *subject) removing(ending string) []cure {
	k := s.kernel
	if s.replaced() == "" || k.Bound.MinResident > 0 && !k.WavesApart {
		return nil
	}
	left := gpu.Bound{MaxThreads: k.Bound.MaxThreads}
	if k.WavesAlone {
		left = gpu.Bound{}
	}
	return []cure{{text: "remove " + s.replaced(), ending: ending, attempt: &compile.Attempt{Kernel: k, Bound: left}}}
}

// replaced spells the kernel's attributes that go when a bound is written.
func (s *subject) replaced() string {
	attributes := guard.Limits(s.arch, &compile.Kernel{MaxRegisters: s.kernel.MaxRegisters, Notation: s.kernel.Notation})
	if k := s.kernel; k.MaxResident > 0 || k.WavesApart {
		attributes = append(attributes, guard.WavesAttribute(k))
	}
	return strings.Join(attributes, " and ")
}

func (s *subject) curesForLaunch() []cure {
	k, threads := s.kernel, s.largest.Block.Count()
	withoutRegisters := k.Resources
	withoutRegisters.Registers, withoutRegisters.ReservedRegisters = 0, 0
	if k.RequiredBlock != (gpu.Dim{}) && k.RequiredBlock != s.launch.Block.Axes() {
		return []cure{{text: "launch it with a block of " + k.RequiredBlock.String()}}
	}
	if fit := s.arch.Occupancy(withoutRegisters, s.launch); fit.Limit == gpu.LimitDepth {
		return []cure{{text: "move threads from the block's z to its x or y"}}
	} else if fit.Blocks == 0 && fit.Limit != gpu.LimitMaxWaves {
		return []cure{{text: fmt.Sprintf("give a block less %s", fit.Limit)}}
	}
	change := "change the block"
	if most := s.largestBlock(); most > 0 {
		change = fmt.Sprintf("launch at most %d threads", most)
	}
	if threads < k.Bound.MinThreads {
		change = fmt.Sprintf("launch at least %d threads", k.Bound.MinThreads)
	}
	cures := s.writing(", or "+change, s.loosest(threads)...)
	for i := range cures {
		cures[i].instead = change
	}
	return append(cures, cure{text: fmt.Sprintf("%s, since no bound for %d threads both builds and launches", change, threads)})
}

// largestBlock gives the most threads, in whole warps, that the kernel's present code launches with.
func (s *subject) largestBlock() int {
	threads := s.launch.Block.Count() / s.arch.WarpSize() * s.arch.WarpSize()
	for ; threads > 0; threads -= s.arch.WarpSize() {
		launch := gpu.Launch{Block: gpu.Dim{threads}, SharedBytes: s.launch.SharedBytes}
		if guard.Examine(guard.Case{Arch: s.arch, Launches: []gpu.Launch{launch}, Kernel: s.kernel}).Fatal() != guard.LaunchError {
			break
		}
	}
	return threads
}

// tightestReachable gives the bound, if any, that asks for the most blocks that fit.
func (s *subject) tightestReachable() []gpu.Bound {
	for _, b := range slices.Backward(s.arch.Bounds(s.kernel.Bound.MaxThreads)) {
		if guard.Unreachable(s.arch, b, s.kernel.Resources, s.launches) == "" {
			return []gpu.Bound{b}
		}
	}
	return nil
}

// moreRegisters loosens the bound, then fits it to the block, and last makes the block smaller. It leaves out bounds
// that cannot give the kernel more registers.
func (s *subject) moreRegisters(ending string) []cure {
	k, threads, warp := s.kernel, s.largest.Block.Count(), s.arch.WarpSize()
	room := func(threads int) int { return s.arch.RegisterCap(gpu.Bound{MaxThreads: threads}) }
	have := min(k.Resources.Registers, guard.RegisterLimit(s.arch, k).Most)
	cures := s.removing(ending)
	if own := k.Bound.MaxThreads; own > 0 && own <= gpu.MaxBlockThreads && room(own) > have {
		cures = append(cures, s.writing(ending, s.loosest(own)...)...)
	}
	if s.largestKnown && threads != k.Bound.MaxThreads && room(threads) > have {
		cures = append(cures, s.writing(fmt.Sprintf(", which allows %d registers", room(threads))+ending, s.loosest(threads)...)...)
	}
	roomiest, _ := s.references.Uncapped(k) // without it, the reference is the most that is known
	if roomiest == nil {
		roomiest = s.judged.Reference
	}
	if roomiest == nil || k.RequiredBlock != (gpu.Dim{}) {
		return cures
	}
	largest := gpu.MaxBlockThreads
	for largest > warp && room(largest) < roomiest.Resources.Registers {
		largest -= warp
	}
	// Where the registers only just fit, the compiler may still spill, so the block with the most room comes after.
	smallest := largest
	for smallest > warp && room(smallest) < room(warp) {
		smallest -= warp
	}
	for _, block := range slices.Compact([]int{largest, smallest}) {
		fitted := s.writing(ending, s.loosest(block)...)
		if block < threads {
			for _, c := range adding(fmt.Sprintf(" and launch at most %d threads", block), fitted) {
				c.block, c.ending = block, fmt.Sprintf(", since %d leave each only %d registers", threads, room(threads))+ending
				cures = append(cures, c)
			}
		} else if !s.largestKnown {
			cures = append(cures, fitted...)
		}
	}
	return cures
}
