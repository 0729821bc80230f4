package apply

import (
	"fmt"
	"regexp"
	"strings"

	"lbtune/cmd/tune/internal/project"
	"lbtune/cmd/tune/internal/source"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/internal/spelling"
	"lbtune/internal/symbol"
	"lbtune/results/report"
)

// notOwn refuses a file that is not the project's to edit, and says where else the gain can be had.
func (c *change) notOwn(path string) *refusal {
	if project.IsSystemHeader(path, c.Unit.Spec) {
		r := c.refuse("it is declared in a system header")
		r.advice = c.execAdvice()
		return r
	}
	foreign := project.NotOwn(project.RootOf(c.Study.Build), path)
	if foreign == nil {
		return nil
	}
	r := c.refuse("%s", foreign.Why)
	if r.advice = c.execAdvice(); foreign.Template != "" && len(c.lambdas) == 0 {
		r.advice = fmt.Sprintf("By hand, %s in %s, from which that file is made.", c.byHand(), foreign.Template)
	}
	return r
}

func (c *change) byHand() string {
	switch {
	case c.Capped():
		return "give it " + c.Label() + " in the place of any bound"
	case c.Candidate.Bound.IsZero():
		return "take its bound off"
	}
	return "give it " + spelling.CXX(c.Candidate, c.Study.ClusterBlocks)
}

func (c *change) execAdvice() string {
	if a := c.Study.Application; a != nil && a.InProgram != nil {
		return "Run the program under `tune exec`, which swaps this winner in."
	}
	return "To get the gain with no edit, tune the program with `tune app`, and run it under `tune exec`."
}

// inCUTLASS refuses the kernel that runs CUTLASS's operators, which takes its bound from two members of each.
func (c *change) inCUTLASS() *refusal {
	r, b := c.refuse("the kernel belongs to CUTLASS"), c.Candidate.Bound
	if r.advice = c.execAdvice(); c.Capped() || b.IsZero() || !strings.Contains(strings.Join(c.home.Bound, ","), "MinBlocksPerMultiprocessor") {
		return r
	}
	members := fmt.Sprintf("MaxThreadsPerBlock = %d and MinBlocksPerMultiprocessor = %d", b.MaxThreads, b.MinResident)
	advice := "Launch it with a struct of your own that derives from the operator and has " + members + "."
	if place := c.operatorsPlace(); place != "" {
		r.place, advice = place, "Give this operator "+members+"."
	}
	if b.MaxThreads != c.Kernel.Bound.MaxThreads {
		advice += " An operator may take its block from MaxThreadsPerBlock, so check that the launch stays the same."
	}
	r.advice = advice + " That holds for every target."
	return r
}

var operatorName = regexp.MustCompile(`<(?:(?:\w+|\(anonymous namespace\))::)*(\w+)`)

// operatorsPlace gives the line of the project's own files that defines the kernel's first template argument, if one does.
func (c *change) operatorsPlace() string {
	name := operatorName.FindStringSubmatch(c.Kernel.Name)
	if name == nil {
		return ""
	}
	definition := regexp.MustCompile(`\b(?:struct|class)\s+` + name[1] + `\b[^;{]*\{`)
	for _, path := range c.Unit.Files() {
		f, err := source.Read(path)
		if err != nil || project.IsLibraryFile(path) {
			continue
		}
		if at := definition.FindStringIndex(f.Code); at != nil && c.notOwn(path) == nil {
			return fmt.Sprintf("%s:%d", path, 1+strings.Count(f.Text[:at[0]], "\n"))
		}
	}
	return ""
}

// inLibrary refuses a kernel of Kokkos, RAJA, Thrust or CUB, with the user's own call and what to write there. It gives nil
// for any other. The study must have been described, and the source is not compiled.
func (c *change) inLibrary() *refusal {
	s := c.Study
	r := c.refuse("the kernel belongs to %s", symbol.LibraryOf(s.Symbol))
	if r.advice = report.LibraryAdvice(s, c.Candidate); r.advice == "" {
		return nil
	}
	if s.Application != nil && s.Application.InProgram != nil {
		r.advice += " Or run the program under `tune exec`, which swaps this winner in."
	}
	if at := s.UsersPlace(); at.File != "" {
		r.place = fmt.Sprintf("%s:%d", at.File, at.Line)
	}
	return r
}

// settledByStudy takes a library's winner whose study says all that there is to say, and reports whether it was one.
func (p *Plan) settledByStudy(choice winners.Choice) bool {
	c := &change{Choice: choice}
	refused := c.inLibrary()
	if refused == nil || c.Study.NoPatch == "" {
		return false
	}
	edit := c.Study.Blocks.Policy
	if f, err := source.Read(edit.At.File); err == nil && f.HasAt(edit.At.Line, edit.Column, edit.With(c.Candidate.Bound)) {
		p.Notes = append(p.Notes, fmt.Sprintf("%s on %s has %s in its call's policy already.", nameOf(c.Study), c.Study.Arch, c.Label()))
	} else {
		p.leaveOut(c, refused)
	}
	return true
}
