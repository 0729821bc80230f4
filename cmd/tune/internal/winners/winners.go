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
	"sync"

	"golang.org/x/sync/errgroup"

	"lbtune/cmd/tune/internal/project"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/symbol"
	"lbtune/results"
	"lbtune/tuner"
)

// Choice is the candidate of a study that is to be exported.
type Choice struct {
	Study     *results.Study
	Candidate *results.Candidate
	// Unit and Kernel are the source as it is now. Reopen sets them, unless the study was unguarded.
	Unit   *compile.Unit
	Kernel *compile.Kernel
	// Shortlisted is set where the candidate is the first of a shortlist, taken for want of a winner.
	Shortlisted bool
	// CapLeftOut says why a register cap that won gave way to the best bound. Reopen sets it.
	CapLeftOut string
	// bestBound is the verdict's winner, where the candidate is a cap that beat it.
	bestBound *results.Candidate
}

// Choose gives each study's winner, which is a register cap where one beat the best bound, or its candidate with the given
// bound. Another block is never chosen, since that is the launch's to change. A study that has neither is
// left out with a warning, and it is an error if all are. A kernel that was skipped for want of a source, as a library's
// is, has nothing to change, and is named only where there is no other.
func Choose(studies []results.Study, bound *gpu.Bound) (choices []Choice, warnings []string, err error) {
	anySource := slices.ContainsFunc(studies, func(s results.Study) bool { return s.Build.Source != "" })
	for i := range studies {
		s := &studies[i]
		if anySource && s.Build.Source == "" {
			continue
		}
		c, problem := winner(s)
		if bound != nil {
			c, problem = byBound(s, *bound)
		}
		if c == nil {
			warnings = append(warnings, fmt.Sprintf("%s on %s: %s", s.Kernel, s.Arch, problem))
		} else if _, capped := s.Gain(results.Registers); capped != nil && bound == nil {
			choices = append(choices, Choice{Study: s, Candidate: capped, bestBound: c})
		} else {
			choices = append(choices, Choice{Study: s, Candidate: c})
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
	return cmp.Or(ReopenEach(ctx, pool, choices, compiler)...)
}

// ReopenEach is Reopen with an error, or nil, for each choice.
func ReopenEach(ctx context.Context, pool *compile.Pool, choices []Choice, compiler string) []error {
	var units sync.Map // the kernels of one source share its unit
	reopen := func(c *Choice) error {
		spec, err := Spec(c.Study, c.Candidate.Params, compiler)
		if err != nil {
			return err
		}
		if _, err := os.Stat(spec.Source); err != nil {
			return fault.Inputf("its source %s is not here; if the project has moved, name its folder with --root", spec.Source)
		}
		open, _ := units.LoadOrStore(fmt.Sprintf("%#v", spec), sync.OnceValues(func() (*compile.Unit, error) { return pool.Open(ctx, spec) }))
		if c.Unit, err = open.(func() (*compile.Unit, error))(); err != nil {
			if fault.IsInput(err) && missingHeader.MatchString(err.Error()) {
				return fmt.Errorf("a header is missing here, so install its library, or build the project first if that makes it: %w", err)
			}
			return err
		}
		if c.Kernel = c.Unit.Baseline.Kernel(symbol.Signature(c.Study.Symbol)); c.Kernel == nil {
			// Parameters can be template arguments, and so change the name.
			c.Kernel, err = c.Unit.Find(symbol.Family(c.Study.Symbol))
		}
		if err != nil {
			return err
		}
		return c.settleCap(ctx)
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
	for i, c := range choices {
		group.Go(func() error { return f(ctx, i, c) })
	}
	return group.Wait()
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
// code: it moves the line number of an assert, and a lambda's wrapper can change the order of instructions.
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
	case c.capGain() != nil:
		return c.capGain().Speedup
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
	case won && s.Verdict.Kind == results.Improved, c.capGain() != nil:
		return fmt.Sprintf("%.2fx faster (%s)", c.Speedup(), where)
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

// Warnings tell where the build will carry the bound beyond the GPU that it was tuned on.
func (c Choice) Warnings() []string {
	if c.Unit == nil {
		return []string{c.Study.Kernel + " was tuned without its source, so its macro could not be checked by compiling"}
	}
	out := c.capWarnings()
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
