package report

import (
	"fmt"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/phrase"
	"lbtune/results"
)

// verdict words the answer of a study, and where it comes from.
type verdict struct{ *view }

func (v verdict) headline() string {
	line := v.boundsHeadline()
	for _, g := range v.gains {
		line += fmt.Sprintf("; %s with %s", times(g.Speedup), leverWords[g.Lever].means)
	}
	return line
}

func (v verdict) boundsHeadline() string {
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
		line += interval(v.Verdict.SpeedupLow, v.Verdict.SpeedupHigh)
	}
	return line
}

// reasons are the sentences under the headline.
func (v verdict) reasons() []string {
	var lines []string
	switch {
	case v.Verdict == nil:
		lines = append(lines, v.progress())
	case v.Verdict.Text() != "" && v.Best(func(g results.Gain) bool { return g.Lever == results.MaxBlock }) != nil:
		lines = append(lines, "By launch bounds that keep the largest block: "+v.Verdict.Text())
	case v.Verdict.Text() != "" && len(v.gains) > 0:
		lines = append(lines, "By launch bounds alone: "+v.Verdict.Text())
	case v.Verdict.Text() != "":
		lines = append(lines, v.Verdict.Text())
	}
	if reason := valueOf(v.Verdict).Reason; !v.timed && (v.NotTimed != "" || v.Verdict != nil) {
		why := strings.TrimSuffix(v.NotTimed, ".")
		if !strings.Contains(strings.ToLower(reason), "nothing was timed") || !strings.Contains(reason, why) {
			lines = append(lines, join(": ", "Nothing was timed", why)+".")
		}
	}
	if why := valueOf(v.Application).NoReplay; why != "" {
		lines = append(lines, "It was timed only in the program, and not replayed: "+strings.TrimSuffix(why, ".")+".")
	}
	if both := v.bothFigures(); both != "" {
		lines = append(lines, "The best bound gave "+both+".")
	}
	if why := whyNoGain(v.Study); why != "" && v.timed {
		lines = append(lines, "No gain: "+why+".")
	}
	for _, g := range v.gains {
		lines = append(lines, g.sentences())
	}
	for _, refusal := range refusalsOf(v.Study) { // a library's line is given once, where it can be copied
		lines = append(lines, strings.Replace(refusal, "`"+oneLine(strings.Join(paste(v.Study), " "))+"`", "the line below", 1))
	}
	if v.rerunning() {
		lines = append(lines, "A later run of this study has not finished. This verdict stands until it does.")
	}
	if list := v.shortlist(); len(list) > 0 {
		lines = append(lines, "Shortlist, best first: "+strings.Join(list, ", "))
	}
	return lines
}

// asides are what was not tried or gained nothing, and what asks for nothing.
func (v verdict) asides() (lines []string) {
	if v.limit() != nil && !v.limitSaid {
		lines = append(lines, v.limitSentences(false))
	}
	for _, f := range fruitless(v.Study) {
		lines = append(lines, leverWords[f.Lever].topic+": "+f.Reason)
	}
	return append(lines, v.remarks...)
}

func (v verdict) progress() string {
	tried := phrase.Count(len(v.Candidates), "candidate")
	if v.Planned >= len(v.Candidates) && v.Planned > 0 {
		tried = fmt.Sprintf("%d of %d candidates", len(v.Candidates), v.Planned)
	}
	line := "No verdict yet, after " + tried + "."
	switch c := v.choice; {
	case c == nil:
	case c.Baseline:
		line += " Nothing beats the source as written so far."
	default:
		line += fmt.Sprintf(" Best so far, unconfirmed: %s.", join(", ", label(c), duration(c.TimeMS), v.speedup(c)))
	}
	return line
}

func (v verdict) shortlist() []string {
	var labels []string
	for _, id := range valueOf(v.Verdict).Shortlist {
		if c := v.Candidate(id); c != nil {
			labels = append(labels, label(c))
		}
	}
	return labels
}

// context says where and on what the study was made.
func (v verdict) context() string {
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
