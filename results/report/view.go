package report

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/compilation"
	"lbtune/internal/phrase"
	"lbtune/internal/spelling"
	"lbtune/results"
)

// view is a study as people read it. Its methods give sentences and grids, and leave layout and
// escaping to each format.
type view struct {
	*results.Study
	baseline, winner *results.Candidate
	// codes is every row, best first, and shown those that a table has room for.
	codes, shown []*code
	// timed is whether any candidate has a time.
	timed bool
	// name and place are the kernel's, or those of the lambda that it runs.
	name, place string
	// warnings are those that the summary has not given.
	warnings []string
	// standIn marks a program's kernel that has no study.
	standIn bool
	// anchor identifies the study's section, if it has one.
	anchor string
	speller
}

func viewsOf(studies []results.Study) []*view {
	views := make([]*view, len(studies))
	for i := range studies {
		s := &studies[i]
		v := &view{Study: s, baseline: s.Baseline(), winner: s.Winner(), timed: s.Timed(), speller: newSpeller(s)}
		v.codes = codesOf(s, v.winner)
		v.shown = best(v.codes, v.baseline, v.winner)
		v.warnings = slices.Clone(s.Warnings)
		views[i] = v
	}
	nameViews(views)
	return views
}

// tone is how a piece of a report should strike the eye.
type tone string

const (
	neutral tone = ""
	strong  tone = "strong"
	good    tone = "good"
	caution tone = "caution"
	bad     tone = "bad"
	quiet   tone = "quiet"
)

func (v *view) is(kind results.Kind) bool { return v.Verdict != nil && v.Verdict.Kind == kind }

// cannotLaunch reports whether other bounds were timed although the source as written does not run.
// There is then no speed-up over the source, and no time saved.
func (v *view) cannotLaunch() bool {
	return v.timed && v.baseline != nil && v.baseline.TimeMS == 0 && v.baseline.Status != results.OK
}

func (v *view) kind() string {
	if v.Verdict == nil && v.standIn {
		return "not started"
	}
	if v.Verdict == nil {
		return "unfinished"
	}
	if v.skipped() {
		return "skipped"
	}
	return string(v.Verdict.Kind)
}

func (v *view) tone() tone {
	switch {
	case v.Verdict == nil, v.is(results.Open):
		return caution
	case v.skipped():
		return quiet
	case v.is(results.Improved), len(gainsOf(v.Study)) > 0:
		return good
	case v.is(results.Failed):
		return bad
	}
	return neutral
}

// fullName names the kernel where no column gives its place.
func (v *view) fullName() string {
	if v.Lambda.File != "" {
		return v.name + " (" + v.place + ")"
	}
	return v.name
}

func (v *view) headline() string {
	line := v.boundsHeadline()
	for _, g := range gainsOf(v.Study) {
		line += fmt.Sprintf("; %s with %s", times(g.Speedup), map[results.Lever]string{results.Registers: "a register cap", results.Block: "another block"}[g.Lever])
	}
	return line
}

func (v *view) boundsHeadline() string {
	line := join(" on ", v.fullName(), v.Arch) + ": " + v.kind()
	if v.cannotLaunch() {
		return line + ", and the source as written cannot launch"
	}
	if v.is(results.Open) && v.Verdict.SpeedupHigh > 0 {
		return line + ", a gain of up to " + times(v.Verdict.SpeedupHigh) + " is not ruled out"
	}
	if !v.is(results.Improved) || v.Verdict.Speedup == 0 {
		return line
	}
	line += ", " + times(v.Verdict.Speedup)
	if v.trial() != nil {
		line += " in the program"
	} else if v.Application != nil {
		line += " in a replay"
	}
	if v.Verdict.SpeedupHigh > 0 {
		line += fmt.Sprintf(" (95%% interval %.2f to %.2f)", v.Verdict.SpeedupLow, v.Verdict.SpeedupHigh)
	}
	return line
}

// label names a candidate by its bound and parameters.
func label(c *results.Candidate) string { return join(" ", c.Bound.String(), c.Params.String()) }

// reasons are the sentences under the headline.
func (v *view) reasons() []string {
	var lines []string
	switch {
	case v.Verdict == nil:
		lines = append(lines, v.progress())
	case v.Verdict.Reason != "" && len(gainsOf(v.Study)) > 0:
		lines = append(lines, "By launch bounds alone: "+v.Verdict.Reason)
	case v.Verdict.Reason != "":
		lines = append(lines, v.Verdict.Reason)
	}
	if reason := valueOf(v.Verdict).Reason; !v.timed && (v.NotTimed != "" || v.Verdict != nil) {
		why := strings.TrimSuffix(v.NotTimed, ".")
		if !strings.Contains(strings.ToLower(reason), "nothing was timed") || !strings.Contains(reason, why) {
			lines = append(lines, join(": ", "Nothing was timed", why)+".")
		}
	}
	if both := v.bothFigures(); both != "" {
		lines = append(lines, "The best bound gave "+both+".")
	}
	if why := whyNoGain(v.Study); why != "" && v.timed {
		lines = append(lines, "No gain: "+why+".")
	}
	lines = append(lines, v.leverLines()...)
	if v.rerunning() {
		lines = append(lines, "A later run of this study has not finished. This verdict stands until it does.")
	}
	if list := v.shortlist(); len(list) > 0 {
		lines = append(lines, "Shortlist, best first: "+strings.Join(list, ", "))
	}
	return lines
}

func (v *view) progress() string {
	tried := phrase.Count(len(v.Candidates), "candidate")
	if v.Planned >= len(v.Candidates) && v.Planned > 0 {
		tried = fmt.Sprintf("%d of %d candidates", len(v.Candidates), v.Planned)
	}
	line := "No verdict yet, after " + tried + "."
	switch c := v.leader(); {
	case c == nil:
	case c.Baseline:
		line += " Nothing beats the source as written so far."
	default:
		line += fmt.Sprintf(" Best so far, unconfirmed: %s.", join(", ", label(c), duration(c.TimeMS), v.speedup(c)))
	}
	return line
}

// leader is the fastest usable candidate so far, or the baseline if that is as fast. It is nil before any timing.
func (v *view) leader() *results.Candidate {
	if len(v.codes) == 0 || v.codes[0].Status != results.OK || v.codes[0].TimeMS == 0 {
		return nil
	}
	if v.speedup(v.codes[0].Candidate) == "~" {
		return v.baseline
	}
	return v.codes[0].Candidate
}

func (v *view) shortlist() []string {
	var labels []string
	for _, id := range valueOf(v.Verdict).Shortlist {
		if c := v.Candidate(id); c != nil {
			labels = append(labels, label(c))
		}
	}
	return labels
}

// paste is the lines that put the winner into the source, in the source's language.
func (v *view) paste() []string {
	if v.compiledAtRunTime() { // its verdict has its framework's spelling
		return nil
	}
	if _, c := v.Gain(results.Registers); c != nil {
		return v.pasteCap(c)
	}
	if !v.is(results.Improved) || v.winner == nil {
		return nil
	}
	b, lines := v.winner.Bound, defines(v.winner.Params)
	switch extension := strings.ToLower(filepath.Ext(v.Build.Source)); {
	case extension == ".ll" || extension == ".bc":
		return []string{"tune export --format llvm"} // the spelling depends on LLVM's version
	case v.Lambda.File != "": // the kernel is shared with other lambdas, so the bound must not go on it
		return []string{fmt.Sprintf("tune apply --study %d   # the patch that gives this lambda alone %s", v.ID, b)}
	case b.IsZero():
		return append(lines, "// no launch bounds")
	case extension == ".ptx":
		return []string{directives(valueOf(v.baseline).Bound, b)}
	}
	return append(lines, spelling.CXX(b, v.ClusterBlocks))
}

func (v *view) compiledAtRunTime() bool { return filepath.Ext(v.Build.Source) == compilation.Extension }

func defines(params results.Params) (lines []string) {
	for pair := range strings.FieldsSeq(params.String()) {
		lines = append(lines, "#define "+strings.Replace(pair, "=", " ", 1))
	}
	return lines
}

func (v *view) pasteCap(c *results.Candidate) []string {
	switch {
	case strings.EqualFold(filepath.Ext(v.Build.Source), ".ptx"):
		return []string{fmt.Sprintf(".maxnreg %d // no .maxntid or .minnctapersm", c.MaxRegisters)}
	case v.Lambda.File != "":
		return []string{fmt.Sprintf("tune apply --study %d   # the patch for this lambda alone", v.ID)}
	}
	return append(defines(c.Params), fmt.Sprintf("__maxnreg__(%d)", c.MaxRegisters))
}

// directives is the PTX that turns one bound into another. It leaves out a max-threads that stays, which
// may come from .reqntid, and .maxntid may not stand beside that.
func directives(from, to gpu.Bound) string {
	var threads, blocks string
	if to.MaxThreads != from.MaxThreads {
		threads = fmt.Sprintf(".maxntid %d", to.MaxThreads)
	}
	if to.MinResident > 0 {
		blocks = fmt.Sprintf(".minnctapersm %d", to.MinResident)
	} else if from.MinResident > 0 {
		blocks = "// no .minnctapersm"
	}
	return join(" ", threads, blocks)
}

// context says where and on what the study was made.
func (v *view) context() string {
	const mostWorkloads = 4
	parts := []string{valueOf(v.Device).Name, v.Build.CompilerVersion}
	if v.Lambda.File == "" {
		parts = append(parts, v.place)
	}
	for _, w := range v.Workloads[:min(len(v.Workloads), mostWorkloads)] {
		parts = append(parts, describeWorkload(w, len(v.Workloads) > 1))
	}
	if more := len(v.Workloads) - mostWorkloads; more > 0 {
		parts = append(parts, phrase.Count(more, "more workload"))
	}
	if a := v.Application; a != nil {
		parts = append(parts, fmt.Sprintf("%s of GPU time (%s, launches: %d)", percent(a.Share), duration(a.TotalMS), a.Launches))
	}
	if v.ID != 0 {
		parts = append(parts, fmt.Sprintf("study %d", v.ID))
	}
	return join("; ", parts...)
}

func describeWorkload(w results.Workload, weighted bool) string {
	var facts []string
	if w.Launch.Block != (gpu.Dim{}) {
		facts = append(facts, "block "+w.Launch.Block.String())
	}
	if w.Launch.Grid != (gpu.Dim{}) {
		facts = append(facts, "grid "+w.Launch.Grid.String())
	}
	if w.Launch.SharedBytes > 0 {
		facts = append(facts, fmt.Sprintf("%d B dynamic shared", w.Launch.SharedBytes))
	}
	if weighted {
		facts = append(facts, "weight "+percent(w.Weight))
	}
	return join(": ", w.Name, strings.Join(facts, ", "))
}

// speedup is c's gain over the baseline, "~" if that is noise, and nothing if c cannot be compared.
func (v *view) speedup(c *results.Candidate) string {
	switch {
	case v.cannotLaunch():
		return ""
	case c == v.winner && v.is(results.Improved) && v.replayedAndTried():
		return times(v.Application.ReplaySpeedup) // like the times beside it
	case c == v.winner && v.is(results.Improved) && v.Verdict.Speedup > 0:
		return times(v.Verdict.Speedup) // from fresh samples
	case c.Status != results.OK || c.TimeMS == 0 || v.baseline == nil || v.baseline.TimeMS == 0:
		return ""
	case c == v.baseline:
		return times(1)
	case differs(c, v.baseline):
		return times(v.baseline.TimeMS / c.TimeMS)
	}
	return "~"
}
