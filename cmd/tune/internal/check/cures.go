package check

import (
	"context"
	"fmt"
	"slices"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/phrase"
	"lbtune/results"
)

// cure is something to do about a finding.
type cure struct {
	text string
	// trial is the bound to write. It is nil for advice, which changes no bound and is taken as it stands.
	trial *compile.Trial
	// block is the block to launch in place of the kernel's own, or zero.
	block int
}

// search is the cures that are left to try for a kernel's finding, the best first.
type search struct {
	*subject
	finding *Finding
	left    []cure
}

// findCures gives each finding that lacks one the first cure that builds and removes it. Each round tries one cure of
// every kernel, so that they share their compiles.
func findCures(ctx context.Context, survey *compile.Survey, subjects []*subject) error {
	var searches []*search
	for _, s := range subjects {
		searches = append(searches, &search{subject: s})
	}
	for {
		if searches = slices.DeleteFunc(searches, func(s *search) bool { return !s.advance() }); len(searches) == 0 {
			return nil
		}
		var trials []*compile.Trial
		for _, s := range searches {
			if trial := s.left[0].trial; !s.builtAlready(trial) {
				trials = append(trials, trial)
			}
		}
		if err := survey.Try(ctx, trials); err != nil {
			return err
		}
		for _, s := range searches {
			if err := s.judge(s.left[0]); err != nil {
				return err
			}
			s.left = s.left[1:]
		}
	}
}

// advance reports whether there is a cure to build. It goes on to the next finding when one is settled.
func (s *search) advance() bool {
	for {
		if s.finding == nil || s.finding.Cure != "" {
			i := slices.IndexFunc(s.checked.Findings, func(f Finding) bool { return f.Cure == "" })
			if i < 0 {
				return false
			}
			s.finding = &s.checked.Findings[i]
			s.left = s.cures(s.finding.Kind)
		}
		if s.left[0].trial != nil {
			return true
		}
		s.finding.Cure = s.left[0].text
	}
}

// builtAlready fills in a trial of the one-argument form from the survey, which builds that for the whole unit at once.
func (s *search) builtAlready(trial *compile.Trial) bool {
	own := s.kernel.Bound
	if own.MinResident > 0 && trial.Bound == (gpu.Bound{MaxThreads: own.MaxThreads}) && s.registerLimit() == "" {
		trial.Built, _ = s.survey.OneArgument(s.kernel) // if another kernel spoils that build, the trial has one of its own
	}
	return trial.Built != nil
}

// judge takes a cure that removes the finding and brings no new fault, and gives it to each other finding that it removes.
func (s *search) judge(c cure) error {
	if c.trial.Built == nil {
		return nil
	}
	remaining, err := s.findingsAfter(c)
	isNew := func(kind Kind) bool {
		fault := !isRisk(kind) || kind == Kind(results.Unreachable)
		return fault && !slices.ContainsFunc(s.checked.Findings, func(f Finding) bool { return f.Kind == kind })
	}
	if err != nil || slices.Contains(remaining, s.finding.Kind) || slices.ContainsFunc(remaining, isNew) {
		return err
	}
	for i, f := range s.checked.Findings {
		if f.Cure == "" && !slices.Contains(remaining, f.Kind) {
			s.checked.Findings[i].Cure = c.text
		}
	}
	return nil
}

// findingsAfter judges the code that a cure gives against the builds that the kernel itself was judged against.
func (s *subject) findingsAfter(c cure) ([]Kind, error) {
	built := c.trial.Built
	after := guard.Case{Arch: s.arch, Launches: s.launches, Kernel: built}
	if c.block > 0 {
		after.Launches = []gpu.Launch{{Block: gpu.Dim{c.block}, SharedBytes: s.launch.SharedBytes}}
	}
	if alone := s.judged.OneArgument; alone != nil && built.Bound.MinResident > 0 && built.Bound.MaxThreads == alone.Bound.MaxThreads {
		after.OneArgument = alone
	}
	if spills := built.Resources.Spill() > 0 && !s.spillsByChoice(built); spills || dropsReallocation(built) {
		uncapped, err := s.other(s.survey.Uncapped)
		if err != nil {
			return nil, err
		}
		if spills && relieves(built, after.OneArgument) {
			after.Reference = withoutReallocation(after.OneArgument)
		} else if dropsReallocation(built) {
			after.Reference = uncapped
		} else if relieves(built, uncapped) {
			after.Reference = withoutReallocation(uncapped)
		}
	}
	var kinds []Kind
	for _, f := range guard.Judge(after).Findings {
		kinds = append(kinds, kindOf(f))
	}
	return kinds, nil
}

// orMeasure ends the cure of a finding that is a risk and not a fault.
const orMeasure = "; or accept it in a lock, if timing favours it"

// cures lists what might cure a finding, the least change first. The last is advice.
func (s *subject) cures(kind Kind) []cure {
	if measured := s.measuredCure(); measured != "" && isRisk(kind) {
		return []cure{{text: measured}}
	}
	var cures []cure
	threads, own := s.launch.Block.Count(), min(s.kernel.Bound.MaxThreads, gpu.MaxBlockThreads)
	last := "no bound that was built removes this: `tune explain` shows where the kernel's registers go"
	switch kind {
	case Kind(results.LaunchError):
		return s.curesForLaunch()
	case Kind(results.Unsafe):
		cures = s.writing(", which gives the block the largest pool", s.arch.BoundForBlocks(threads, 1))
		last = "make the setmaxnreg counts of the warpgroups add up to no more than the pool"
	case Kind(results.Ignored):
		// A bound ported from CUDA counts blocks where HIP counts waves.
		blocks := s.kernel.Bound.MinResident
		if meant := s.arch.BoundForBlocks(own, blocks); meant.MinResident > blocks && s.arch.Ignored(meant) == "" {
			cures = s.writing(fmt.Sprintf(" if it means %s, as in CUDA; or drop the second argument", phrase.Count(blocks, "block")), meant)
		}
		cures = append(cures, s.writing(", or let `tune run` choose the second argument", s.loosest(own)...)...)
	case Kind(results.Unreachable):
		cures = s.writing("", append(s.tightestReachable(), s.loosest(own)...)...)
	case Kind(results.OccupancyLoss):
		last = fmt.Sprintf("time it against %s with `tune app` or `tune run`, since either can be the faster; "+
			"a check then accepts the winner, and --lock FILE --update accepts it untimed", s.judged.OneArgument.Bound)
	default:
		cures = s.curesForSpills()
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
		if (b != s.kernel.Bound || s.registerLimit() != "") && !slices.Contains(bounds[:i], b) {
			cures = append(cures, cure{text: s.write(b) + ending, trial: &compile.Trial{Kernel: s.kernel, Bound: b}})
		}
	}
	return cures
}

// write says how to give the kernel a bound.
func (s *subject) write(b gpu.Bound) string {
	text := "write __launch_bounds__(" + b.Arguments() + ")"
	if limit := s.registerLimit(); limit != "" {
		text += " in place of " + limit
	}
	return text
}

// registerLimit spells the attribute that limits the kernel's registers, if it has one.
func (s *subject) registerLimit() string {
	switch n := s.kernel.MaxRegisters; {
	case n == 0:
		return ""
	case s.arch.Vendor() == gpu.AMD:
		return fmt.Sprintf("amdgpu_num_vgpr(%d)", n)
	default:
		return fmt.Sprintf("__maxnreg__(%d)", n)
	}
}

func (s *subject) curesForLaunch() []cure {
	k, threads := s.kernel, s.launch.Block.Count()
	withoutRegisters := k.Resources
	withoutRegisters.Registers = 0
	if k.RequiredBlock != (gpu.Dim{}) && k.RequiredBlock != s.launch.Block.Axes() {
		return []cure{{text: "launch it with a block of " + k.RequiredBlock.String()}}
	}
	if fit := s.arch.Occupancy(withoutRegisters, s.launch); fit.Blocks == 0 {
		return []cure{{text: fmt.Sprintf("give a block less %s", fit.Limit)}}
	}
	change := "change the block"
	if most := s.largestBlock(); most > 0 {
		change = fmt.Sprintf("launch at most %d threads", most)
	}
	if threads < k.Bound.MinThreads {
		change = fmt.Sprintf("launch at least %d threads", k.Bound.MinThreads)
	}
	return append(s.writing(", or "+change, s.loosest(threads)...),
		cure{text: fmt.Sprintf("%s, since no bound for %d threads both builds and launches", change, threads)})
}

// largestBlock gives the most threads, in whole warps, that the kernel's present code launches with.
func (s *subject) largestBlock() int {
	threads := s.launch.Block.Count() / s.arch.WarpSize() * s.arch.WarpSize()
	for ; threads > 0; threads -= s.arch.WarpSize() {
		launch := gpu.Launch{Block: gpu.Dim{threads}, SharedBytes: s.launch.SharedBytes}
		if guard.Judge(guard.Case{Arch: s.arch, Launches: []gpu.Launch{launch}, Kernel: s.kernel}).Status != results.LaunchError {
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

// curesForSpills loosens the bound, then fits it to the block, and last makes the block smaller. It leaves out bounds
// that cannot give the kernel more registers.
func (s *subject) curesForSpills() []cure {
	k, threads, warp := s.kernel, s.launch.Block.Count(), s.arch.WarpSize()
	room := func(threads int) int { return s.arch.RegisterCap(gpu.Bound{MaxThreads: threads}) }
	var cures []cure
	if own := k.Bound.MaxThreads; own > 0 && own <= gpu.MaxBlockThreads && room(own) > k.Resources.Registers {
		cures = s.writing(orMeasure, s.loosest(own)...)
	}
	blockKnown := s.checked.Block != ""
	if blockKnown && threads != k.Bound.MaxThreads && room(threads) > k.Resources.Registers {
		cures = append(cures, s.writing(fmt.Sprintf(", which allows %d registers", room(threads))+orMeasure, s.loosest(threads)...)...)
	}
	roomiest, _ := s.survey.Uncapped(k) // without it, the reference is the most that is known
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
		ending := fmt.Sprintf(", or a smaller one, if no block has more than %d threads", block)
		if blockKnown {
			ending = fmt.Sprintf(" and launch at most %d threads, since %d leave each only %d registers", block, threads, room(threads))
		}
		for _, c := range s.writing(ending+orMeasure, s.loosest(block)...) {
			if c.block = block; !blockKnown || block < threads {
				cures = append(cures, c)
			}
		}
	}
	return cures
}
