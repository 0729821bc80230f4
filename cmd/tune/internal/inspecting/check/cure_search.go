package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/phrase"
	"lbtune/internal/progress"
)

// cure is something to do about a finding.
type cure struct {
	// text is the change, and ending what follows it in the sentence. Where the change brings spills, instead goes before it.
	text, ending, instead string
	// attempt is the bound to write. It is nil for advice, which changes no bound and is taken as it stands.
	attempt *compile.Attempt
	// block is the block to launch in place of the kernel's own, or zero.
	block int
	// alone is set if a template's other instantiations must not get the bound.
	alone bool
}

// search is the cures that are left to try for a kernel's finding, the best first.
type search struct {
	*subject
	finding *Finding
	left    []cure
	// leaving and bringing word the first cures that work, but leave spills or bring more. They go after one that does neither.
	leaving, bringing string
}

func either(cures ...string) string {
	return strings.Join(slices.DeleteFunc(cures, func(text string) bool { return text == "" }), "; or ")
}

// findCures gives each finding that lacks one the first cure that builds and removes it. Each round tries one cure of
// every kernel, so that they share their compiles.
func findCures(ctx context.Context, references *compile.References, subjects []*subject) error {
	var searches []*search
	for _, s := range subjects {
		searches = append(searches, &search{subject: s})
	}
	step := progress.Begin(ctx, "trying cures")
	defer step.End()
	for {
		if searches = slices.DeleteFunc(searches, func(s *search) bool { return !s.advance() }); len(searches) == 0 {
			return nil
		}
		step.Set(fmt.Sprintf("trying cures, %s left", phrase.Count(len(searches), "kernel")))
		groups := [][]*compile.Attempt{nil}
		for _, s := range searches {
			if attempt := s.left[0].attempt; s.sharesSpills { // beside another kernel's cure, it could seem to work
				groups = append(groups, []*compile.Attempt{attempt})
			} else if !s.builtAlready(attempt) {
				groups[0] = append(groups[0], attempt)
			}
		}
		for _, attempts := range groups {
			if err := references.Try(ctx, attempts); err != nil {
				return err
			}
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
			i := slices.IndexFunc(s.checked.Findings, Finding.needsCure)
			if i < 0 {
				return false
			}
			s.finding = &s.checked.Findings[i]
			s.left, s.leaving, s.bringing = s.cures(s.finding.Kind), "", ""
		}
		if s.left[0].attempt != nil {
			return true
		}
		s.finding.Cure = cmp.Or(either(s.leaving, s.bringing), s.left[0].text)
	}
}

// builtAlready fills in an attempt of the one-argument form from the references, which have that for the whole unit at once.
func (s *search) builtAlready(attempt *compile.Attempt) bool {
	own := s.kernel.Bound
	if own.MinResident > 0 && attempt.Bound == (gpu.Bound{MaxThreads: own.MaxThreads}) && s.replaced() == "" && s.refused == "" {
		attempt.Built, _ = s.references.OneArgument(s.kernel) // if another kernel spoils that build, the attempt has one of its own
	}
	return attempt.Built != nil
}

// judge takes a cure that removes the finding, launches and brings no new fault, and gives it to each other finding that it removes.
func (s *search) judge(c cure) error {
	if c.attempt.Built == nil {
		return nil
	}
	remaining, err := s.findingsAfter(c)
	rulesOut := func(kind Kind) bool {
		isNew := !slices.ContainsFunc(s.checked.Findings, func(f Finding) bool { return f.Kind == kind })
		return kind == s.finding.Kind || kind == guard.LaunchError || kind.Fatal() && isNew
	}
	if err != nil || slices.ContainsFunc(remaining, rulesOut) {
		return err
	}
	if c.alone {
		c.text += " for this instantiation"
	}
	allowed := cmp.Or(s.kernel.Dropped.MaxThreads, s.mostThreads(s.kernel))
	if most := s.mostThreads(c.attempt.Built); c.block == 0 && !s.largestKnown && most < allowed {
		c.text += fmt.Sprintf(" if no block has more than %d threads", most)
	}
	if cost := s.cost(c.attempt.Built); cost != "" {
		s.bringing = cmp.Or(s.bringing, either(c.instead, c.text+", which "+cost))
		return nil
	}
	if slices.Contains(remaining, guard.Spills) {
		s.leaving = cmp.Or(s.leaving, c.text+", which still "+s.overflow(c.attempt.Built.Resources, gpu.Resources{}))
		return nil
	}
	if s.finding.Cure = c.text + c.ending; c.instead == "" {
		s.finding.Cure = either(s.finding.Cure, s.leaving, s.bringing)
	}
	for i, f := range s.checked.Findings {
		if f.Cure == "" && !slices.Contains(remaining, f.Kind) {
			s.checked.Findings[i].Cure = c.text + c.ending
		}
	}
	return nil
}

// cost says what a cure's code keeps in memory, if that is more than the kernel does now.
func (s *subject) cost(built *compile.Kernel) string {
	if s.relieves(s.kernel, built) || s.spillsByChoice(built) {
		return ""
	}
	return s.overflow(built.Resources, s.kernel.Resources)
}

// overflow says what a code keeps in memory, if that is more than another does.
func (s *subject) overflow(r, than gpu.Resources) string {
	switch {
	case r.Spill() > than.Spill():
		return "spills " + guard.SpillText(r)
	case guard.MoreScratch(s.arch, r, than):
		return fmt.Sprintf("keeps %d bytes a thread in scratch memory", r.StackBytes)
	}
	return ""
}

// findingsAfter judges the code that a cure gives against the builds that the kernel itself was judged against.
func (s *subject) findingsAfter(c cure) ([]Kind, error) {
	built := c.attempt.Built
	after := guard.Case{Arch: s.arch, Launches: s.launches, Kernel: built}
	if s.largest != s.launch {
		after.Launches = []gpu.Launch{s.largest}
	}
	if c.block > 0 {
		after.Launches = []gpu.Launch{{Block: gpu.Dim{c.block}, SharedBytes: s.launch.SharedBytes}}
	}
	if alone := s.judged.OneArgument; alone != nil && built.Bound.MinResident > 0 && built.Bound.MaxThreads == alone.Bound.MaxThreads {
		after.OneArgument = alone
	}
	var err error
	if after.Reference, err = s.reference(built, after.OneArgument); err != nil {
		return nil, err
	}
	var kinds []Kind
	for _, p := range problems(after) {
		kinds = append(kinds, p.Kind)
	}
	// A bound that allows every register is not blamed for spills, but it has cured none that it leaves.
	if s.sharesSpills && built.Resources.Spill() >= s.kernel.Resources.Spill() {
		kinds = append(kinds, guard.Spills, guard.OverConstrained)
	}
	return kinds, nil
}
