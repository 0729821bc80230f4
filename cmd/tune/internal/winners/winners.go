// Package winners reads stored verdicts and finds their kernels in the source again. It trusts no record: each
// kernel is compiled again, and refused unless the code is the one that was measured.
package winners

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"lbtune/cmd/tune/internal/project"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/progress"
	"lbtune/internal/spelling"
	"lbtune/internal/symbol"
	"lbtune/results"
	"lbtune/results/report"
	"lbtune/tuner"
)

// Choice is the candidate of a study that is to be exported.
type Choice struct {
	Study     *results.Study
	Candidate *results.Candidate
	// Unit and Kernel are the source as it is now. Reopen sets them, unless the study was unguarded.
	Unit   *compile.Unit
	Kernel *compile.Kernel
	// Gain is what was measured of the candidate's code. It is nil if the candidate is the source's own, or was named.
	Gain *results.Gain
	// Named is set where the user picked the candidate, and Shortlisted where it is the first of a shortlist, taken for want
	// of a winner.
	Named, Shortlisted bool
	// Passed is a faster gain that may not be written. Settle sets it.
	Passed *Passed
	// Relaunch is how the source gets the candidate's block, if it has one. Settle sets it.
	Relaunch *results.Relaunch

	// accepts picks the gains that the use has a spelling for.
	accepts func(results.Gain) bool
}

// Passed is a gain that is not written. Why ends the sentence "It is not written, since ...".
type Passed struct {
	results.Gain
	Why string
}

// IsBound accepts the gains that a launch bound alone gives.
func IsBound(g results.Gain) bool { return g.KeepsLaunches() && g.Candidate.MaxRegisters == 0 }

// Choose gives each study's fastest gain that a use accepts, or else the source's own, or its candidate with the given
// bound. A study that has none is left out with a warning, and it is an error if all are. A kernel that was skipped for want
// of a source, as a library's is, has nothing to change, and is named only where there is no other.
func Choose(studies []results.Study, bound *gpu.Bound, accepts func(results.Gain) bool) (choices []Choice, warnings []string, err error) {
	anySource := slices.ContainsFunc(studies, func(s results.Study) bool { return s.Build.Source != "" })
	for i := range studies {
		s := &studies[i]
		if anySource && s.Build.Source == "" {
			continue
		}
		c, problem := Choice{Study: s, Named: bound != nil, accepts: accepts}, ""
		if c.Named {
			c.Candidate, problem = byBound(s, *bound)
		} else if c.Gain = s.Best(accepts); c.Gain != nil {
			c.Candidate = c.Gain.Candidate
		} else {
			c.Candidate, problem = winner(s)
		}
		if c.Candidate == nil {
			warnings = append(warnings, fmt.Sprintf("%s on %s: %s", s.Kernel, s.Arch, problem))
		} else {
			choices = append(choices, c)
		}
	}
	if len(choices) == 0 || bound != nil && len(warnings) > 0 {
		return nil, nil, fault.Inputf("%s", strings.Join(warnings, "\n"))
	}
	for i := range warnings {
		warnings[i] = "left out " + warnings[i]
	}
	return choices, warnings, nil
}

func winner(s *results.Study) (*results.Candidate, string) {
	switch {
	case s.Verdict == nil:
		return nil, "the study is unfinished; run the same command again to finish it"
	case s.Winner() != nil:
		return s.Winner(), ""
	case len(s.Verdict.Shortlist) > 0:
		first := strings.Trim(s.Candidate(s.Verdict.Shortlist[0]).Bound.String(), "()")
		return nil, "nothing was timed, so there is no winner; time it on a GPU, or choose by hand, as in --bound " + first
	case s.Build.Source == "":
		return nil, "it was skipped: " + s.NotTimed
	}
	return nil, "the study has no winner"
}

// byBound gives the fastest usable candidate with that bound; there are several where parameters were searched.
func byBound(s *results.Study, b gpu.Bound) (best *results.Candidate, problem string) {
	problem = fmt.Sprintf("%s was not tried; run it with --max-threads %d and its second argument", b, b.MaxThreads)
	for i := range s.Candidates {
		c := &s.Candidates[i]
		switch {
		case c.Bound.MaxThreads != b.MaxThreads || c.Bound.MinResident != b.MinResident || b.MinThreads > 0 && c.Bound.MinThreads != b.MinThreads:
		case c.Status != results.OK:
			problem = fmt.Sprintf("%s is %s and cannot be exported: %s", b, c.Status, c.Detail)
		case best == nil || c.TimeMS > 0 && (best.TimeMS == 0 || c.TimeMS < best.TimeMS):
			best = c
		}
	}
	return best, problem
}

// Spec says how a study's source is compiled for a candidate's parameters. A compiler or a host compiler that
// has since moved, as on another machine, gives way to the usual one.
func Spec(s *results.Study, params results.Params, compiler string) (compile.Spec, error) {
	arch, err := gpu.Lookup(s.Arch)
	b := s.Build
	spec := compile.Spec{Input: compile.Input{Source: b.Source, Flags: project.WithHostCompilerHere(b.Flags), Dir: b.Dir}, Arch: arch, Compiler: compiler}
	if _, err := os.Stat(b.Compiler); compiler == "" && err == nil {
		spec.Compiler = b.Compiler
	}
	for _, l := range b.Link {
		spec.Link = append(spec.Link, compile.Input{Source: l.Source, Flags: project.WithHostCompilerHere(l.Flags), Dir: l.Dir})
	}
	return tuner.WithParams(spec, params), fault.Input(err)
}

// Reopen compiles each choice's source as it is now, with the named compiler or else the recorded one.
func Reopen(ctx context.Context, pool *compile.Pool, choices []Choice, compiler string) error {
	return cmp.Or(NewProject(pool, nil, compiler).ReopenEach(ctx, choices)...)
}

// ReopenEach is Reopen with an error, or nil, for each choice.
func (p *Project) ReopenEach(ctx context.Context, choices []Choice) []error {
	reopen := func(c *Choice) error {
		spec, err := Spec(c.Study, c.Candidate.Params, p.Compiler)
		if err != nil {
			return err
		}
		if _, err := os.Stat(spec.Source); err != nil {
			return fault.Inputf("its source %s is not here; if the project has moved, name its folder with --root", spec.Source)
		}
		read, err := p.Read(ctx, spec)
		if err == nil {
			c.Unit, err = read.Open(ctx)
		}
		if err != nil {
			if fault.IsInput(err) && missingHeader.MatchString(err.Error()) {
				return fmt.Errorf("a header is missing here, so install its library, or build the project first if that makes it: %w", err)
			}
			return err
		}
		if c.Kernel = c.Unit.Baseline.Kernel(symbol.Signature(c.Study.Symbol)); c.Kernel == nil {
			// Parameters can be template arguments, and so change the name.
			c.Kernel, err = c.Unit.Find(symbol.Family(c.Study.Symbol))
		}
		return err
	}
	errs := make([]error, len(choices))
	_ = Each(ctx, choices, func(_ context.Context, i int, c Choice) error {
		if c.Study.Build.Source != "" {
			errs[i] = reopen(&choices[i])
		}
		return nil
	})
	return errs
}

var missingHeader = regexp.MustCompile(`No such file or directory|file not found`)

// Each calls f for all the choices at once.
func Each(ctx context.Context, choices []Choice, f func(context.Context, int, Choice) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	step := progress.Count(ctx, "going through the kernels", len(choices))
	defer step.End()
	for i, c := range choices {
		group.Go(func() error { defer step.Advance(); return f(ctx, i, c) })
	}
	return group.Wait()
}

// Capped reports whether the choice is a register cap.
func (c Choice) Capped() bool { return c.Candidate.MaxRegisters > 0 }

// Label names the choice in a message: "(256,2)" or "__maxnreg__(72)".
func (c Choice) Label() string { return spelling.Label(c.Candidate.Variant().Code()) }

// Build compiles the choice's unit, which must have been reopened, with its bound or its cap.
func (c Choice) Build(ctx context.Context) (compile.Build, error) {
	return c.Unit.Build(ctx, c.Kernel, c.Candidate)
}

// Confirm refuses a build in which the choice's kernel is not the recorded code under the recorded bound.
func (c Choice) Confirm(m *compile.Module) error {
	k, want := m.Kernel(c.Kernel.Signature), c.Candidate
	if k != nil && k.CodeHash == want.CodeHash && SameMaxThreads(c.Unit, k.Bound, want.Bound) {
		return nil
	}
	cause := "the source or a header has changed since"
	switch recorded := c.Study.Build; {
	case recorded.CompilerVersion != c.Unit.CompilerVersion:
		cause = fmt.Sprintf("it was tuned with %s, and this is %s", recorded.CompilerVersion, c.Unit.CompilerVersion)
	case k != nil && k.Bound != want.Bound:
		cause = fmt.Sprintf("it gets the bound %s, so something else in the source sets one", k.Bound)
	}
	return fault.Inputf("%s on %s under %s is not the code that was recorded: %s; tune it again", c.Study.Kernel, c.Study.Arch, c.Label(), cause)
}

// SameResources reports whether k has a candidate's bound, registers and spills. A patch can give that and still other
// code: it moves the line number of an assert, and an earlier patch's wrapper of a lambda can change the order of instructions.
func SameResources(k *compile.Kernel, want *results.Candidate) bool {
	return want.Resources != nil && k.Bound == want.Bound && k.Resources.Registers == want.Resources.Registers && k.Resources.Spill() == want.Resources.Spill()
}

// SameMaxThreads allows for AMD, where an expression cannot say "no bound" but can say what that means.
func SameMaxThreads(u *compile.Unit, a, b gpu.Bound) bool {
	return a.MaxThreads == b.MaxThreads || cmp.Or(a.MaxThreads, u.DefaultThreads()) == cmp.Or(b.MaxThreads, u.DefaultThreads())
}

// Speedup gives the baseline's time over the choice's, or zero if it was not timed.
func (c Choice) Speedup() float64 {
	s := c.Study
	switch {
	case c.Gain != nil:
		return c.Gain.Speedup
	case s.Winner() != nil && s.Winner().ID == c.Candidate.ID:
		return s.Verdict.Speedup
	case c.Candidate.TimeMS > 0 && s.Baseline() != nil:
		return s.Baseline().TimeMS / c.Candidate.TimeMS
	}
	return 0
}

// Evidence says in one line what is known of the choice's speed.
func (c Choice) Evidence() string {
	s, where := c.Study, c.Study.Build.CompilerVersion
	if s.Device != nil {
		where = strings.TrimSuffix(s.Device.Name+", "+where, ", ")
	}
	switch won := s.Winner() != nil && s.Winner().ID == c.Candidate.ID; {
	case c.Gain != nil && !c.Gain.KeepsLaunches():
		return fmt.Sprintf("%.2fx faster in blocks of %s (%s)", c.Speedup(), c.Candidate.Block, where)
	case won && s.Verdict.Kind == results.Improved, c.Gain != nil:
		return fmt.Sprintf("%.2fx faster (%s)", c.Speedup(), where)
	case c.Passed != nil:
		return fmt.Sprintf("kept, as what was faster may not be written (%s)", where)
	case won && s.Verdict.Kind == results.NoEffect:
		return fmt.Sprintf("kept, as every bound gave one code (%s)", where)
	case won && s.Verdict.Kind == results.Open:
		return fmt.Sprintf("kept, as the samples ran out before a gain was shown (%s)", where)
	case won:
		return fmt.Sprintf("kept, as nothing was faster (%s)", where)
	case c.Shortlisted:
		return fmt.Sprintf("first of the shortlist, not timed (%s)", where)
	case c.Speedup() > 0:
		return fmt.Sprintf("chosen by hand, %.2fx the baseline's speed (%s)", c.Speedup(), where)
	}
	return fmt.Sprintf("chosen by hand, not timed (%s)", where)
}

// ArchFlag is the flag that makes a compiler build for an architecture.
func ArchFlag(arch gpu.Arch) string {
	if arch.Vendor() == gpu.AMD {
		return "--offload-arch=" + arch.Name()
	}
	return "-arch=" + arch.Name()
}

// PassedOver tells of the faster gain that may not be written.
func (c Choice) PassedOver() string {
	passed := Choice{Candidate: c.Passed.Candidate}
	if !c.Passed.KeepsLaunches() {
		return fmt.Sprintf("%.100s on %s gains %.2fx with a block of %s, which is not written, since %s. %s", c.Study.Kernel, c.Study.Arch, c.Passed.Speedup,
			c.Passed.Candidate.Block, c.Passed.Why, strings.TrimSuffix(report.BlockAdvice(c.Study), "."))
	}
	if c.Named {
		return fmt.Sprintf("%.100s on %s does not get %s, since %s", c.Study.Kernel, c.Study.Arch, passed.Label(), c.Passed.Why)
	}
	return fmt.Sprintf("%.100s on %s gains %.2fx with %s, which is not written, since %s", c.Study.Kernel, c.Study.Arch, c.Passed.Speedup, passed.Label(), c.Passed.Why)
}

// Warnings tell where the build will carry the bound beyond the GPU that it was tuned on.
func (c Choice) Warnings() []string {
	if c.Unit == nil {
		return []string{c.Study.Kernel + " was tuned without its source, so its macro could not be checked by compiling"}
	}
	var out []string
	if c.Passed != nil {
		out = append(out, c.PassedOver())
	}
	if c.Capped() && len(symbol.TemplateArgs(c.Kernel.Symbol)) > 0 {
		out = append(out, fmt.Sprintf("%.100s is its template's only instantiation, and any that is added gets %s too", c.Study.Kernel, c.Label()))
	}
	if _, built := c.Unit.Read.Target(); !built && !c.Candidate.Baseline && c.Study.Application != nil {
		out = append(out, fmt.Sprintf("%s: the bound takes effect only in a build with %s, and the flags that it was tuned with have no such target", filepath.Base(c.Unit.Source), ArchFlag(c.Unit.Arch)))
	}
	if least := c.Candidate.Bound.MinThreads; least > 1 {
		out = append(out, fmt.Sprintf("%s: __launch_bounds__ cannot express the source's min-threads of %d, so the macro leaves it out", c.Study.Kernel, least))
	}
	if flag := c.Kernel.ThreadFlag; flag.Limit > 0 && c.Study.Vendor == gpu.AMD && len(symbol.TemplateArgs(c.Kernel.Symbol)) > 0 {
		out = append(out, fmt.Sprintf("%s: its other instantiations get the max-threads of %s as a number, since C++ cannot read that flag; "+
			"if you change the flag, change that number too", symbol.Family(c.Kernel.Symbol), flag.Text))
	}
	virtual, source := c.Unit.VirtualArch, filepath.Base(c.Unit.Source)
	if virtual != "" && strings.TrimPrefix(virtual, "compute_") != strings.TrimPrefix(c.Study.Arch, "sm_") {
		out = append(out, fmt.Sprintf("%s: the build makes %s code from %s, so every GPU that uses %[3]s gets its bounds; add %[2]s to the build and tune again",
			source, c.Study.Arch, virtual))
	}
	if others := c.Unit.OtherTargets(); len(others) > 0 && !c.Candidate.Baseline {
		out = append(out, fmt.Sprintf("%s: the build also makes %s from %s, which carries its bounds to GPUs that they were not tuned on",
			source, strings.Join(others, " and "), virtual))
	}
	return out
}

// Warnings gives those of all the choices, each once.
func Warnings(choices []Choice) (all []string) {
	for _, c := range choices {
		for _, warning := range c.Warnings() {
			if !slices.Contains(all, warning) {
				all = append(all, warning)
			}
		}
	}
	return all
}
