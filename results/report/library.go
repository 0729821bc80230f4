package report

import (
	"fmt"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/guard"
	"lbtune/internal/order"
	"lbtune/internal/spelling"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// LibraryAdvice says how the user's own call can give a candidate's bound to a kernel of Kokkos, RAJA, Thrust or CUB.
// It is empty for any other kernel.
func LibraryAdvice(s *results.Study, c *results.Candidate) string {
	loop, isLoop := symbol.LoopOf(s.Symbol)
	b, where := c.Bound, callsOf(s)
	switch library := symbol.LibraryOf(s.Symbol); {
	case library == "" || library == symbol.CUTLASS || compiledAtRunTime(s):
		return ""
	case library == symbol.ThrustAndCUB:
		return fmt.Sprintf("They take their bounds from their own tuning policies, and a call has no way to set one. "+
			"To get the gain, do the work of %s in a kernel of your own, and tune that, starting from %s.", where, b)
	case !isLoop || loop.Internal:
		return "It runs the library's own work, for which no call of yours can set a bound."
	case c.MaxRegisters > 0:
		return library + " has no spelling for a cap on registers."
	case library == symbol.RAJA && (s.Vendor == gpu.AMD || b.IsZero()):
		return fmt.Sprintf("RAJA has no spelling for %s here: its policies make the block size the max-threads, and on AMD set no minimum.", b)
	case b.IsZero():
		return fmt.Sprintf("Take Kokkos::LaunchBounds out of the execution policy of %s.", where)
	}
	advice := fmt.Sprintf("Give %s a policy of its own with `%s`, and keep the policy's other arguments.", where, policyLine(s, c))
	if p := s.Blocks.Policy; p.Old != "" {
		advice = fmt.Sprintf("At %s, write `%s` in the place of `%s`.", site(s, p.At), oneLine(p.With(b)), oneLine(p.Old))
	}
	reach := "every GPU"
	if strings.Contains(loop.Body, "<") {
		reach += " and every instantiation of the call"
	}
	advice += fmt.Sprintf(" That holds for %s, and allows blocks of up to %d threads.", reach, b.MaxThreads)
	if loop.Library == symbol.RAJA {
		advice += " A build for another back end needs its own policy there."
	}
	switch timed := guard.Largest(s.Launches()).Block.Count(); {
	case loop.Call == "forall" && len(s.Workloads) > 0 && timed != b.MaxThreads:
		advice += fmt.Sprintf(" It also changes the block from the %d threads that were timed, so time it again.", timed)
	case strings.HasPrefix(loop.Policy, "Kokkos::RangePolicy"):
		advice += " Kokkos may choose another block under it, so time it again."
	}
	return advice
}

// policyLine gives the words for a bound in a call of Kokkos or RAJA, or nothing if there are none.
func policyLine(s *results.Study, c *results.Candidate) string {
	k := spelling.Kernel{Variant: c.Variant()}
	loop, ok := symbol.LoopOf(s.Symbol)
	switch {
	case !ok || loop.Internal || k.Bound.IsZero() || loop.Library == symbol.RAJA && s.Vendor == gpu.AMD:
		return ""
	case s.Blocks.Policy.Old != "":
		return s.Blocks.Policy.With(k.Bound)
	}
	return k.Policy(loop)
}

// callsOf names the user's call that launches a library's kernel, or the likeliest few.
func callsOf(s *results.Study) string {
	const most = 4
	places := s.Blocks.Sites[:min(len(s.Blocks.Sites), most)]
	if len(places) == 0 && s.Lambda.File != "" {
		return "the call that runs the lambda at " + site(s, s.Lambda)
	} else if len(places) == 0 {
		return "the call that runs it"
	}
	if len(places) == 1 {
		return "the call at " + site(s, places[0])
	}
	return "each call that runs it (see " + strings.Join(order.Map(places, func(at results.Place) string { return site(s, at) }), ", ") + ")"
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// editJSON gives the edit of a call's policy that writes the study's gain, or nil.
func editJSON(s *results.Study) object {
	p, g := s.Blocks.Policy, s.Written()
	if p.Old == "" || g == nil || policyLine(s, g.Candidate) == "" {
		return nil
	}
	return object{{"file", p.At.File}, {"line", p.At.Line}, {"column", p.Column}, {"old", p.Old}, {"new", p.With(g.Candidate.Bound)}}
}
