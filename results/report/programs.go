package report

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"lbtune/gpu"
	"lbtune/internal/fit"
	"lbtune/internal/order"
	"lbtune/results"
)

// program is a command whose kernels were tuned on one architecture.
type program struct {
	command []string
	arch    string
	// Program is the record of the run that wrote last, at the time updated. It is zero if no study has one.
	results.Program
	updated time.Time
}

// ranOn ignores the variant, since one program may have Triton's kernels for sm_90a and a library's for sm_90.
func (p *program) ranOn(arch string) bool { return gpu.Chip(arch) == gpu.Chip(p.arch) }

func (p *program) has(s *results.Study) bool {
	return s.Application != nil && p.ranOn(s.Arch) && slices.Equal(p.command, s.Application.Command)
}

func programsOf(studies []results.Study) (programs []*program) {
	for _, s := range studies {
		if s.Application == nil {
			continue
		}
		at := slices.IndexFunc(programs, func(p *program) bool { return p.has(&s) })
		if at < 0 {
			at, programs = len(programs), append(programs, &program{command: s.Application.Command, arch: s.Arch})
		}
		if p := programs[at]; s.Application.Program != nil && !s.Updated.Before(p.updated) {
			p.Program, p.updated = *s.Application.Program, s.Updated
		}
	}
	return programs
}

// withKernelsLeftOut adds a stand-in, which has no ID, for each hot kernel of a program that has no study.
func withKernelsLeftOut(studies []results.Study) []results.Study {
	all := slices.Clip(studies)
	for _, p := range programsOf(studies) {
		for _, k := range p.Kernels {
			if slices.ContainsFunc(studies, func(s results.Study) bool { return p.ranOn(s.Arch) && isStudyOf(&s, k) }) {
				continue
			}
			s := results.Study{Kernel: k.Kernel, Symbol: k.Symbol, Arch: p.arch, Application: &results.Application{Command: p.command, Share: k.Share}}
			if k.Skipped != "" {
				s.NotTimed, s.Verdict = k.Skipped, &results.Verdict{Kind: results.Failed}
			}
			all = append(all, s)
		}
	}
	return all
}

// libraryOf names the library whose own a program's kernel is, or gives nothing.
func libraryOf(s *results.Study, programs []*program) string {
	for _, p := range programs {
		if i := slices.IndexFunc(p.Kernels, func(k results.HotKernel) bool { return k.Library != "" && isStudyOf(s, k) }); i >= 0 && p.has(s) {
			return p.Kernels[i].Library
		}
	}
	return ""
}

func isStudyOf(s *results.Study, k results.HotKernel) bool {
	if k.Symbol == "" {
		return s.Kernel == k.Kernel
	}
	return s.Symbol == k.Symbol
}

func (p *program) name() string {
	const longest = 60
	words := order.Map(p.command, clean)
	if fit.Width(strings.Join(words, " ")) > longest {
		words = order.Map(words, filepath.Base)
	}
	return fit.Text(cmp.Or(strings.Join(words, " "), "the program"), longest)
}
