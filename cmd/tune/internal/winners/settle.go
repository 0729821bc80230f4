package winners

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/launches"
	"lbtune/cmd/tune/internal/policy"
	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/spell"
	"lbtune/cmd/tune/internal/units"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/symbol"
	"lbtune/results"
	"lbtune/results/report"
)

// Project is what decides what a study may become: the source as it is now, its build, and every study of it.
type Project struct {
	*launches.Build
	// Studies are all that the database has, replaced ones included.
	Studies []results.Study
	// Compiler takes the place of the recorded one.
	Compiler string
	// MaxBlock is the largest block that the user says there will be, or zero.
	MaxBlock int
	// Generated is set for a header or a rewritten file, which can reach kernels that no patch may.
	Generated bool
}

// NewProject knows the units of the studies.
func NewProject(pool *compile.Pool, studies []results.Study, compiler string) *Project {
	p := &Project{Build: &launches.Build{Pool: pool}, Studies: studies, Compiler: compiler}
	for i := range slices.Backward(studies) {
		s := &studies[i]
		if spec, err := Spec(s, nil, compiler); err == nil && s.Build.Source != "" && compile.LanguageOf(spec.Source) == compile.CXX && !hasParams(s) {
			p.Add(spec, s.Vendor)
			p.AddBeside(spec, s.Build.Others)
		}
	}
	return p
}

func hasParams(s *results.Study) bool { return s.Baseline() != nil && len(s.Baseline().Params) > 0 }

// DiscoverBuilds adds the units of the builds that are found beside the studies' own.
func (p *Project) DiscoverBuilds() {
	var folders []string
	for _, s := range p.Studies {
		if s.Build.Source != "" && compile.LanguageOf(s.Build.Source) == compile.CXX {
			folders = append(folders, s.Build.Dir, s.Build.Root)
		}
	}
	slices.Sort(folders)
	for _, db := range (units.Options{Compiler: p.Compiler}).Near(slices.Compact(folders)) {
		p.AddDatabase(db)
	}
}

// Describe records in a study where its kernel is written, and what decides which of its candidates may be written.
func (p *Project) Describe(ctx context.Context, s *results.Study, u *compile.Unit, k *compile.Kernel) error {
	s.Build.Root = project.Root(u.Source)
	if symbol.LibraryOf(k.Symbol) != "" && compile.LanguageOf(u.Source) == compile.CXX {
		policy.Describe(ctx, s, u, k)
	} else {
		s.Defined, s.Lambda = project.Places(ctx, u, k)
	}
	s.ClusterBlocks = k.MaxClusterBlocks
	if compile.LanguageOf(u.Source) == compile.Caught {
		s.NoPatch = "its program compiles it at run time"
		return nil
	}
	s.NoCap = whyNoCap(u, k)
	if s.NoPatch = project.WhyNotPatched(s, u.Spec); s.NoPatch != "" { // the user writes its line, and is told what that allows
		return nil
	}
	return p.describeBlocks(ctx, s, u, k, 0)
}

func (p *Project) describeBlocks(ctx context.Context, s *results.Study, u *compile.Unit, k *compile.Kernel, stated int) (err error) {
	// A job's workloads and --block are the user's word. What a program happened to launch is not.
	if stated = cmp.Or(p.MaxBlock, stated); s.Application == nil {
		stated = cmp.Or(stated, launches.Launched(s))
	}
	if hasParams(s) { // the block follows them
		return nil
	}
	kernel, seen := launches.Kernel{Unit: u, Kernel: k, Root: project.RootOf(s.Build)}, s.Blocks.Seen
	s.Blocks, err = p.Blocks(ctx, kernel, p.Studies)
	if s.Blocks.Stated, s.Blocks.Seen = stated, seen; launches.Launched(s) > s.Blocks.Largest {
		s.Blocks.Largest, s.Blocks.At, s.Blocks.Study = launches.Launched(s), results.Place{}, s.ID
	}
	s.Build.Others = nil
	for _, other := range p.Launchers(ctx, kernel) {
		if other.Vendor == u.Arch.Vendor() && other.Source != u.Source {
			s.Build.Others = append(s.Build.Others, results.LinkedUnit{Source: other.Source, Dir: other.Dir, Flags: other.Flags})
		}
	}
	return err
}

// Relaunch finds out how a patch can give a kernel's launches another block.
func (p *Project) Relaunch(ctx context.Context, s *results.Study, u *compile.Unit, k *compile.Kernel, from, to gpu.Dim) (*results.Relaunch, error) {
	var why string
	switch language := compile.LanguageOf(u.Source); {
	case language == compile.Caught:
		return nil, nil
	case language != compile.CXX:
		why = "its source has no launch"
	case hasParams(s):
		why = "its launches follow the job's parameters"
	default:
		why = project.WhyNotPatched(s, u.Spec)
	}
	if why != "" {
		return &results.Relaunch{From: from.Axes(), To: to.Axes(), Left: []results.LeftLaunch{{Why: why}}}, nil
	}
	return p.Build.Relaunch(ctx, launches.Kernel{Unit: u, Kernel: k, Root: project.RootOf(s.Build)}, from, to)
}

// Settle finds each choice's kernel in the source as it is now, and gives it the best that may be written there. It
// gives an error, or nil, for each choice.
func (p *Project) Settle(ctx context.Context, choices []Choice) []error {
	errs := p.ReopenEach(ctx, choices)
	_ = Each(ctx, choices, func(ctx context.Context, i int, c Choice) error {
		if errs[i] == nil && c.Unit != nil {
			errs[i] = p.settle(ctx, &choices[i])
		}
		return nil
	})
	return errs
}

// settle takes the fastest gain that nothing stands against. Where one lowers the largest block too far, it first looks
// for the same code under a bound that does not.
func (p *Project) settle(ctx context.Context, c *Choice) error {
	gains := slices.DeleteFunc(c.Study.Gains(), func(g results.Gain) bool { return !c.accepts(g) })
	if c.Named {
		gains = []results.Gain{{Candidate: c.Candidate}}
	}
	if len(gains) == 0 || compile.LanguageOf(c.Unit.Source) == compile.Caught {
		return nil
	}
	now, err := p.now(ctx, c, gains)
	if err != nil {
		return err
	}
	for _, g := range gains {
		written, why := g.Candidate, p.measuredAgainst(c, g)
		switch obstacle := now.Obstacle(written); {
		case why != "":
		case obstacle == results.Lowers && !c.Named:
			if written, err = c.sameCodeUnlowered(ctx, now, g.Candidate); err != nil {
				return err
			}
			if written == nil {
				why = report.WhyNotWritten(now, g.Candidate)
			}
		case obstacle != results.NoObstacle:
			why = report.WhyNotWritten(now, written)
		}
		if why == "" {
			if c.Candidate, c.Relaunch = written, now.Relaunch(written); !c.Named {
				c.Gain = &g
			}
			return nil
		}
		if c.Passed == nil {
			c.Passed = &Passed{g, why}
		}
	}
	c.Candidate, c.Gain = c.Study.Baseline(), nil
	return nil
}

// now gives a copy of the study that describes the source as it is now, as far as that matters to the gains.
func (p *Project) now(ctx context.Context, c *Choice, gains []results.Gain) (_ *results.Study, err error) {
	s := *c.Study
	s.Blocks, s.NoCap = results.Blocks{Seen: s.Blocks.Seen}, ""
	if slices.ContainsFunc(gains, func(g results.Gain) bool { return g.Candidate.Lever() == results.Registers && !g.Candidate.Baseline }) {
		s.NoCap = whyNoCap(c.Unit, c.Kernel)
	}
	s.Further = slices.Clone(s.Further)
	if f, winner := s.Gain(results.Block); slices.ContainsFunc(gains, func(g results.Gain) bool { return g.Candidate == winner }) {
		if f.Relaunch, err = p.Relaunch(ctx, &s, c.Unit, c.Kernel, f.FromBlock, winner.Block); err != nil {
			return nil, err
		}
	}
	// The source may allow more or less than it did, by an earlier patch or by hand.
	s.Candidates = slices.Clone(s.Candidates)
	own := s.Baseline()
	if own == nil {
		return &s, nil
	}
	own.Bound, own.Resources = c.Kernel.Bound, &c.Kernel.Resources
	if !slices.ContainsFunc(gains, func(g results.Gain) bool { return s.MostThreads(g.Candidate) < s.MostThreads(own) }) ||
		project.WhyNotPatched(&s, c.Unit.Spec) != "" && !p.Generated {
		return &s, nil
	}
	s.Blocks, err = p.BlocksOf(ctx, *c)
	return &s, err
}

// BlocksOf finds out how a choice's kernel is launched in the source as it is now. To name a bound is to state its blocks.
func (p *Project) BlocksOf(ctx context.Context, c Choice) (results.Blocks, error) {
	s, stated := *c.Study, c.Study.Blocks.Stated
	if c.Named {
		stated = s.MostThreads(c.Candidate)
	}
	s.Blocks = results.Blocks{Seen: s.Blocks.Seen}
	err := p.describeBlocks(ctx, &s, c.Unit, c.Kernel, stated)
	return s.Blocks, err
}

// sameCodeUnlowered gives a candidate with the winner's code that may be written, or nil. If the study has none, it
// builds the likeliest.
func (c *Choice) sameCodeUnlowered(ctx context.Context, now *results.Study, winner *results.Candidate) (best *results.Candidate, err error) {
	for i := range c.Study.Candidates {
		twin := &c.Study.Candidates[i]
		if winner.Lever() == results.Block {
			twin = new(*twin)
			twin.Baseline, twin.Block = false, winner.Block
		}
		if twin.CodeHash == winner.CodeHash && twin.Status == results.OK && !twin.Baseline && twin.Params.String() == winner.Params.String() &&
			now.Obstacle(twin) == results.NoObstacle && (best == nil || now.MostThreads(twin) > now.MostThreads(best)) {
			best = twin
		}
	}
	if best != nil || winner.Resources == nil {
		return best, nil
	}
	twin, arch := *winner, c.Unit.Arch
	twin.MaxRegisters, twin.Bound = 0, gpu.Bound{MaxThreads: now.LeastBlock(winner)}
	for _, b := range arch.Bounds(twin.Bound.MaxThreads) {
		if (winner.Bound.MinResident > 0 || winner.MaxRegisters > 0) && arch.RegisterCap(b) >= winner.Resources.Registers &&
			(twin.Bound.MinResident == 0 || arch.RegisterCap(b) >= arch.RegisterCap(winner.Bound)) {
			twin.Bound = b
		}
	}
	if now.Obstacle(&twin) != results.NoObstacle {
		return nil, nil
	}
	built, err := c.Unit.Build(ctx, c.Kernel, twin.Bound)
	if errors.As(err, new(*compile.Error)) {
		return nil, nil
	}
	if err != nil || built.Kernel.CodeHash != winner.CodeHash {
		return nil, err
	}
	return &twin, nil
}

// measuredAgainst says what another study has against a gain's code, or nothing. The user's --bound overrules a time.
func (p *Project) measuredAgainst(c *Choice, g results.Gain) string {
	const leastLoss = 1.01
	// The latest study on each GPU model and of each unit counts.
	where := func(s *results.Study) [2]string {
		return [2]string{cmp.Or(s.Device, &results.Device{}).Name, s.Build.Source}
	}
	seen := map[[2]string]bool{where(c.Study): true}
	others := launches.StudiesOf(launches.Kernel{Unit: c.Unit, Kernel: c.Kernel}, p.Studies)
	for _, s := range slices.Backward(others) {
		if s.ID == c.Study.ID || s.Device == nil || spell.TargetOf(s) != spell.TargetOf(c.Study) || s.Baseline().CodeHash == g.Candidate.CodeHash && g.KeepsLaunches() {
			continue
		}
		for _, same := range slices.Concat(s.Candidates, s.FurtherCandidates) {
			alike := same.Variant() == g.Candidate.Variant() && !same.Baseline && s.Build.SourceHash == c.Study.Build.SourceHash || same.CodeHash == g.Candidate.CodeHash && same.Block == gpu.Dim{}
			switch own := s.Baseline(); {
			case !alike || c.Named:
			case same.Status == results.WrongOutput || same.Status == results.Crashed && !same.Has(results.Transient):
				return fmt.Sprintf("its code was %s in study %d%s", same.Status, s.ID, overruling(g))
			case seen[where(s)] || own.TimeMS == 0:
			case same.TimeMS > leastLoss*own.TimeMS && same.LowMS > own.HighMS:
				return fmt.Sprintf("it had %.2fx the source's speed on the %s in %s (study %d), which would get it too%s",
					own.TimeMS/same.TimeMS, s.Device.Name, filepath.Base(s.Build.Source), s.ID, overruling(g))
			}
		}
		seen[where(s)] = seen[where(s)] || s.Timed()
	}
	return ""
}

func overruling(g results.Gain) string {
	if !g.KeepsLaunches() {
		return ""
	}
	return ". To write it all the same, add --bound " + strings.Trim(g.Candidate.Bound.String(), "()")
}

// whyNoCap allows for a cap's having no value that means none, so that no condition can spare what was not tuned.
func whyNoCap(u *compile.Unit, k *compile.Kernel) string {
	sibling := func(other *compile.Kernel) bool {
		return other != k && symbol.Family(other.Symbol) == symbol.Family(k.Symbol)
	}
	declarations := u.Namesakes(k)
	switch why := u.TakesNoCap(k); {
	case why != "" || len(declarations) == 0:
		return why
	case len(symbol.Lambdas(k.Symbol)) > 0:
		return "a lambda cannot carry a cap. By hand, launch it from a kernel of its own that has the cap"
	case len(symbol.TemplateArgs(k.Symbol)) > 0 && (spell.Home(declarations).File != u.Source || slices.ContainsFunc(u.Baseline.Kernels, sibling)):
		return "a cap on its template would reach every instantiation. By hand, give this one a kernel of its own that has the cap"
	case slices.ContainsFunc(declarations, func(d compile.Declaration) bool { return d.BoundLine > 0 && spell.HasNamedBound(d) }):
		return "its own bound is an expression that another build may give other values, which a cap cannot follow. " +
			"By hand, put the cap in the bound's place if the block never changes"
	}
	return ""
}
