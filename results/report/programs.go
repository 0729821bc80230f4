package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/phrase"
	"lbtune/results"
)

// program is a command whose kernels were tuned on one architecture.
type program struct {
	command []string
	arch    string
	// Program is the record of the run that wrote last. It is zero if no study has one.
	results.Program
	// studies are indices into the list that programsOf was given.
	studies []int
}

// ranOn ignores the variant, since one program may have Triton's kernels for sm_90a and a library's for sm_90.
func (p *program) ranOn(arch string) bool { return gpu.Chip(arch) == gpu.Chip(p.arch) }

func programsOf(studies []results.Study) []*program {
	var programs []*program
	latest := map[*program]*results.Study{}
	for i := range studies {
		s := &studies[i]
		if s.Application == nil {
			continue
		}
		at := slices.IndexFunc(programs, func(p *program) bool { return p.ranOn(s.Arch) && slices.Equal(p.command, s.Application.Command) })
		if at < 0 {
			at, programs = len(programs), append(programs, &program{command: s.Application.Command, arch: s.Arch})
		}
		p := programs[at]
		p.studies = append(p.studies, i)
		if s.Application.Program != nil && (latest[p] == nil || !s.Updated.Before(latest[p].Updated)) {
			p.Program, latest[p] = *s.Application.Program, s
		}
	}
	return programs
}

// withKernelsLeftOut adds a stand-in, which has no ID, for each hot kernel of a program that has no study.
func withKernelsLeftOut(studies []results.Study) []results.Study {
	all := slices.Clip(studies)
	for _, p := range programsOf(studies) {
		for _, k := range p.Kernels {
			if slices.ContainsFunc(studies, func(s results.Study) bool { return p.ranOn(s.Arch) && isStudyOf(&s, k) }) {
				continue
			}
			s := results.Study{Kernel: k.Kernel, Symbol: k.Symbol, Arch: p.arch, Application: &results.Application{Command: p.command, Share: k.Share}}
			if k.Skipped != "" {
				s.NotTimed, s.Verdict = k.Skipped, &results.Verdict{Kind: results.Failed}
			}
			all = append(all, s)
		}
	}
	return all
}

func isStudyOf(s *results.Study, k results.HotKernel) bool {
	if k.Symbol == "" {
		return s.Kernel == k.Kernel
	}
	return s.Symbol == k.Symbol
}

func (p *program) name() string {
	return shorten(clean(cmp.Or(strings.Join(p.command, " "), "the program")), 60)
}

// total says what the winners save in the program, and how that is known. views are the program's.
func (p *program) total(views []*view) []string {
	var savedMS, savedShare, pendingShare float64
	var pending, replayed, timed int
	var earlier []*view
	for _, v := range latestOfEachKernel(views) {
		a := v.Application
		if v.Verdict == nil || v.is(results.Open) {
			pending, pendingShare = pending+1, pendingShare+a.Share
		}
		if v.timed {
			timed++
		}
		if saved := v.savedMS(); saved > 0 {
			savedMS, savedShare = savedMS+saved, savedShare+a.Share*saved/a.TotalMS
			if capped, _ := v.Gain(results.Registers); a.InProgram == nil && valueOf(capped).Runs == 0 {
				replayed++
			}
			if a.Program == nil || a.Program.GPU != p.GPU {
				earlier = append(earlier, v)
			}
		}
	}
	var lines []string
	const unmeasured = "The program has not run with all its winners, so that is "
	switch {
	case savedMS > 0 && p.GPU.AfterMS > 0:
		saved := p.GPU.BeforeMS - p.GPU.AfterMS
		lines = append(lines, p.saving(saved, saved/p.GPU.BeforeMS), "Measured in the program: "+join("; ", beforeAndAfter("GPU time", p.GPU), beforeAndAfter("whole run", p.Wall))+".")
		if len(earlier) > 0 {
			lines = append(lines, "That leaves out what earlier runs gained on "+nameList(earlier)+".")
		}
		if rest := p.Wall.BeforeMS - p.Wall.AfterMS - saved; p.Wall.AfterMS > 0 && math.Abs(rest) > math.Abs(saved) {
			lines = append(lines, "The GPU time does not explain the change in the whole run. Start-up, host code or overlap between kernels may: time the patched program.")
		}
	case replayed > 0:
		lines = append(lines, p.saving(savedMS, savedShare), unmeasured+"a figure from replays of single kernels.")
	case savedMS > 0:
		lines = append(lines, p.saving(savedMS, savedShare), unmeasured+"the sum of the kernels' gains.")
	case timed > 0 && pending == 0:
		lines = append(lines, p.saving(0, 0))
	}
	if pending > 0 {
		lines = append(lines, fmt.Sprintf("Still undecided: %s, with %s of the GPU time.", phrase.Count(pending, "kernel"), percent(pendingShare)))
	}
	return lines
}

func (p *program) saving(ms, share float64) string {
	if ms <= 0 {
		return fmt.Sprintf("No GPU time saved in %s.", p.name())
	}
	return fmt.Sprintf("Total GPU time saved in %s: %s (%s), on this input.", p.name(), duration(ms), percent(share))
}

func beforeAndAfter(what string, c results.Change) string {
	if c.AfterMS == 0 {
		return ""
	}
	scale := unitFor(c.BeforeMS)
	return what + " " + scale.format(c.BeforeMS) + " -> " + scale.format(c.AfterMS)
}

// latestOfEachKernel drops the studies that a later one replaced, so that no gain is counted twice.
func latestOfEachKernel(views []*view) []*view {
	return slices.DeleteFunc(slices.Clone(views), func(v *view) bool {
		return slices.ContainsFunc(views, func(o *view) bool {
			return o.ID > v.ID && o.Symbol == v.Symbol && o.Kernel == v.Kernel && o.Build.Source == v.Build.Source
		})
	})
}

// savedMS is what the kernel saves in its program with the bound or the cap that won.
func (v *view) savedMS() float64 {
	if f, _ := v.Gain(results.Registers); f != nil {
		return v.savedBy(f.Speedup)
	}
	if !v.is(results.Improved) {
		return 0
	}
	return v.savedBy(v.Verdict.Speedup)
}

// trial is what the best bound gained in the program, or nil.
func (v *view) trial() *results.Trial { return valueOf(v.Application).InProgram }

// replayedAndTried reports whether the candidates' times are a replay's while the verdict is the program's.
func (v *view) replayedAndTried() bool { return v.trial() != nil && v.Application.ReplaySpeedup > 0 }

// bothFigures gives the speed-ups of the replay and the trial, if they differ by enough to matter or to change the verdict.
func (v *view) bothFigures() string {
	const leastDifference = 0.03
	if !v.replayedAndTried() {
		return ""
	}
	replay, trial := v.Application.ReplaySpeedup, v.trial().Speedup
	if math.Abs(replay-trial) < leastDifference && (v.is(results.Improved) || replay < 1+leastChange) {
		return ""
	}
	return fmt.Sprintf("%s in a replay, %s in the program", times(replay), times(trial))
}
