package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/symbol"
	"lbtune/results"
)

// Filter picks studies. The zero Filter picks the current study of each kernel and architecture:
// the one saved last, except that an untimed, failed, unfinished or open study does not hide a timed
// verdict on the same source and flags.
type Filter struct {
	// IDs picks these studies, current or not.
	IDs []int64
	// Kernel is a symbol, or any name that a report prints or the source spells. Namespaces and template and function
	// arguments may be left out. A lambda also goes by the function that it is written in.
	Kernel string
	// Arch picks sm_90a for sm_90, unless the kernel has a study of sm_90 itself.
	Arch []string
	// All includes the studies that later ones have replaced.
	All bool
	// Latest picks the study saved last even if it says less than an earlier one, as a view of a run's progress needs.
	Latest bool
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
		studies = f.current(studies)
	}
	studies = slices.DeleteFunc(studies, func(s results.Study) bool { return len(f.IDs) > 0 && !slices.Contains(f.IDs, s.ID) })
	studies = f.pickArchs(f.pickKernel(studies))
	slices.SortFunc(studies, func(a, b results.Study) int { return cmp.Compare(a.ID, b.ID) })
	return studies
}

func (f Filter) pickKernel(studies []results.Study) []results.Study {
	if f.Kernel == "" {
		return studies
	}
	if _, at := symbol.CutPlace(f.Kernel); at != "" {
		studies = slices.DeleteFunc(studies, func(s results.Study) bool {
			written := cmp.Or(s.Lambda, s.Defined)
			return !strings.HasSuffix(fmt.Sprintf("/%s:%d", written.File, written.Line), "/"+at)
		})
	}
	return symbol.Pick(studies, f.Kernel, func(s results.Study) (string, []string) { return s.Symbol, []string{s.Kernel} })
}

func (f Filter) pickArchs(studies []results.Study) []results.Study {
	if len(f.Arch) == 0 {
		return studies
	}
	wanted := func(arch string) bool {
		return slices.ContainsFunc(f.Arch, func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), arch) })
	}
	stored := map[subject]bool{}
	for i := range studies {
		stored[subjectOf(&studies[i])] = true
	}
	return slices.DeleteFunc(studies, func(s results.Study) bool {
		plain := subjectOf(&s)
		plain.arch = gpu.Chip(s.Arch)
		return !wanted(s.Arch) && (!wanted(plain.arch) || stored[plain])
	})
}

// subject is what a study is about. The signature, unlike the symbol, is the same in every checkout and after a
// lambda is patched. Without a symbol or a source, as under a command workload, the names must do.
type subject struct{ source, signature, arch, kernel, job string }

func subjectOf(s *results.Study) subject {
	if s.Symbol == "" || s.Build.Source == "" {
		return subject{source: s.Build.Source, arch: s.Arch, kernel: s.Kernel, job: s.Job}
	}
	return subject{source: s.Build.Source, signature: symbol.Signature(s.Symbol), arch: s.Arch}
}

func (f Filter) current(studies []results.Study) []results.Study {
	chosen := map[subject]int{}
	var out []results.Study
	for _, s := range slices.Backward(studies) {
		about := subjectOf(&s)
		i, seen := chosen[about]
		switch {
		case !seen:
			chosen[about] = len(out)
			out = append(out, s)
		case !f.Latest && outranks(&s, &out[i]):
			out[i] = s
		}
	}
	return out
}

// outranks reports whether an earlier study says more than a later one about the same code.
func outranks(earlier, later *results.Study) bool {
	return certaintyOf(earlier) > certaintyOf(later) &&
		earlier.Build.SourceHash == later.Build.SourceHash && slices.Equal(earlier.Build.Flags, later.Build.Flags)
}

// certainty is how much a study says about a kernel's speed.
type certainty int

const (
	unknown certainty = iota
	bounded
	decided
)

func certaintyOf(s *results.Study) certainty {
	switch {
	case s.Device == nil || s.Verdict == nil || s.Verdict.Kind == results.Failed || s.Verdict.Kind == results.Shortlist:
		return unknown
	case s.Verdict.Kind == results.Open || s.AwaitsTrial():
		return bounded
	}
	return decided
}
