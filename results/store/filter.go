package store

import (
	"cmp"
	"slices"
	"strings"

	"lbtune/results"
)

// Filter picks studies. The zero Filter picks the current study of each kernel and architecture:
// the one saved last, except that an untimed or failed study does not hide a timed verdict on the
// same source and flags.
type Filter struct {
	// IDs picks these studies, current or not.
	IDs []int64
	// Kernel is a readable name or a symbol. Namespaces and template and function arguments may be left out.
	Kernel string
	Arch   []string
	// All includes the studies that later ones have replaced.
	All bool
	// Relocate, if set, may change each study's paths before the current ones are chosen, so that studies
	// made in two checkouts count as being about one file. The study has no workloads or candidates yet.
	Relocate func(*results.Study)
}

// pick takes studies in the order they were saved, and gives its choice in the order of their IDs.
func (f Filter) pick(studies []results.Study) []results.Study {
	for i := 0; f.Relocate != nil && i < len(studies); i++ {
		f.Relocate(&studies[i])
	}
	if !f.All && len(f.IDs) == 0 {
		studies = current(studies)
	}
	studies = slices.DeleteFunc(studies, func(s results.Study) bool { return !f.matches(&s) })
	slices.SortFunc(studies, func(a, b results.Study) int { return cmp.Compare(a.ID, b.ID) })
	return studies
}

func (f Filter) matches(s *results.Study) bool {
	isArch := func(arch string) bool { return strings.EqualFold(strings.TrimSpace(arch), s.Arch) }
	return (len(f.IDs) == 0 || slices.Contains(f.IDs, s.ID)) &&
		(len(f.Arch) == 0 || slices.ContainsFunc(f.Arch, isArch)) &&
		(f.Kernel == "" || f.Kernel == s.Symbol || isCalled(s.Kernel, f.Kernel))
}

// isCalled reports whether short is name, less any leading namespaces and trailing arguments.
func isCalled(name, short string) bool {
	name, short = strings.ReplaceAll(name, " ", ""), strings.ReplaceAll(short, " ", "")
	for {
		if rest, ok := strings.CutPrefix(name, short); ok && (rest == "" || rest[0] == '<' || rest[0] == '(') {
			return true
		}
		scope, rest, ok := strings.Cut(name, "::")
		if !ok || strings.Contains(scope, "<") {
			return false
		}
		name = rest
	}
}

// subject is what a study is about. Without a symbol or a source, as under a command workload, the names must do.
type subject struct{ source, symbol, arch, kernel, job string }

func subjectOf(s *results.Study) subject {
	if s.Symbol == "" || s.Build.Source == "" {
		return subject{source: s.Build.Source, arch: s.Arch, kernel: s.Kernel, job: s.Job}
	}
	return subject{source: s.Build.Source, symbol: s.Symbol, arch: s.Arch}
}

func current(studies []results.Study) []results.Study {
	chosen := map[subject]int{}
	var out []results.Study
	for _, s := range slices.Backward(studies) {
		i, seen := chosen[subjectOf(&s)]
		switch {
		case !seen:
			chosen[subjectOf(&s)] = len(out)
			out = append(out, s)
		case outranks(&s, &out[i]):
			out[i] = s
		}
	}
	return out
}

// outranks reports whether an earlier study says more than a later one about the same code.
func outranks(earlier, later *results.Study) bool {
	measures := func(s *results.Study) bool {
		return s.Device != nil && (s.Verdict == nil || s.Verdict.Kind != results.Failed && s.Verdict.Kind != results.Shortlist)
	}
	return !measures(later) && measures(earlier) && earlier.Verdict != nil &&
		earlier.Build.SourceHash == later.Build.SourceHash && slices.Equal(earlier.Build.Flags, later.Build.Flags)
}
