// Package export is the workflow of `tune export`, which writes stored verdicts in the forms that builds use.
package export

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/header"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/compile"
	"lbtune/gpu"
	"lbtune/internal/fault"
	"lbtune/internal/outfile"
	"lbtune/internal/progress"
	"lbtune/results"
)

// Format is a form of export.
type Format string

// The formats.
const (
	FormatHeader Format = "header"
	FormatJSON   Format = "json"
	FormatPTX    Format = "ptx"
	FormatLLVM   Format = "llvm"
	FormatJulia  Format = "julia"
	FormatNumba  Format = "numba"
	FormatKokkos Format = "kokkos"
)

// ParseFormat finds a format by name, in any letter case.
func ParseFormat(name string) (Format, error) {
	f := Format(strings.ToLower(name))
	if _, spelled := ecosystems[f]; spelled || f == FormatHeader || f == FormatJSON {
		return f, nil
	}
	return "", fault.Inputf("choose among header, json, ptx, llvm, julia, numba, kokkos")
}

// rewritten is the language whose sources a format gives back whole, with the bounds written in.
var rewritten = map[Format]compile.Language{FormatPTX: compile.PTX, FormatLLVM: compile.LLVM}

// Request is one export.
type Request struct {
	Format Format
	// Bound picks a candidate by hand, or is nil.
	Bound *gpu.Bound
	// Output is the file to write, if any. Force lets it be one that is no earlier export in the format.
	Output string
	Force  bool
}

// Run writes the studies' choices in the request's format, to its output or else to stdout. It gives those choices, and a
// warning for all that it leaves out.
func Run(ctx context.Context, p *winners.Project, studies []results.Study, r Request, stdout io.Writer) (choices []winners.Choice, warnings []string, err error) {
	if err := r.checkOutput(studies); err != nil {
		return nil, nil, err
	}
	defer progress.Begin(ctx, "exporting").End()
	if choices, warnings, err = r.settle(ctx, p, studies); err != nil {
		return nil, nil, err
	}
	text := func(old []byte) ([]byte, error) {
		text, more, err := r.text(ctx, p.Pool, choices, old)
		warnings = append(warnings, more...)
		return text, cmp.Or(err, ctx.Err())
	}
	if r.Output != "" {
		err = outfile.File{Path: r.Output, Kind: r.Format.kind(), Force: r.Force}.Update(ctx, text)
		return choices, warnings, err
	}
	whole, err := text(nil)
	if err == nil {
		_, err = stdout.Write(whole)
	}
	return choices, warnings, err
}

// settle chooses what is to be written. A line to paste is the user's to write, so it is always given.
func (r Request) settle(ctx context.Context, p *winners.Project, studies []results.Study) ([]winners.Choice, []string, error) {
	studies, warnings, err := r.Format.expressible(studies)
	if err != nil {
		return nil, nil, err
	}
	needsSource := r.Format.rewrites(studies[0]) || r.Format == FormatHeader
	choices, more, err := r.choose(studies, needsSource)
	if err != nil {
		return nil, nil, err
	}
	if p.Generated = true; !needsSource && r.Format != FormatJSON {
		p.ReopenEach(ctx, choices) // where the source is at hand, it tells what else its bound holds
		return choices, append(warnings, more...), nil
	}
	if err := cmp.Or(p.Settle(ctx, choices)...); err != nil && needsSource {
		return nil, nil, err
	}
	for _, c := range choices {
		switch {
		case c.Passed != nil && c.Named:
			return nil, nil, fault.Inputf("%s", c.PassedOver())
		case c.Passed != nil && r.Format != FormatHeader: // a header has its own warnings
			more = append(more, c.PassedOver())
		}
	}
	return choices, append(warnings, more...), nil
}

// text gives the export. old is the earlier one that it replaces, if any.
func (r Request) text(ctx context.Context, pool *compile.Pool, choices []winners.Choice, old []byte) (text []byte, warnings []string, err error) {
	switch {
	case r.Format.rewrites(*choices[0].Study):
		text, err = rewrite(ctx, choices)
		return r.Format.marked(text), nil, err
	case r.Format == FormatHeader:
		return header.Verified(ctx, pool, choices, r.Output, old)
	case r.Format == FormatJSON:
		text, err = asJSON(choices)
		return text, nil, err
	}
	text, warnings = ecosystems[r.Format].snippets(choices)
	return text, warnings, nil
}

// rewrittenMark is the comment that opens a PTX or IR file with its bounds written in.
const rewrittenMark = " Written by `tune export`, with tuned launch bounds.\n"

func (f Format) marked(text []byte) []byte {
	mark := []byte(ecosystems[f].comment + rewrittenMark)
	return append(mark, bytes.TrimPrefix(text, mark)...)
}

// kind tells an earlier export in the format from any other file, such as a source that has lines pasted into it.
func (f Format) kind() outfile.Kind {
	pattern := `\A\{\s*"schema": 1,\s*"bounds":`
	if f == FormatHeader {
		return header.Kind
	} else if s, ok := ecosystems[f]; ok {
		pattern = `\A` + s.comment + regexp.QuoteMeta(rewrittenMark) + `|\A` + s.comment + ` ` + regexp.QuoteMeta(snippetsTitle) +
			`(?:\n(?:(?:` + s.comment + ` |\.m|"|!\{|@|Kokkos::LaunchBounds<).*)?)*\z`
	}
	return outfile.Kind{Name: "an export in the format " + string(f), Pattern: regexp.MustCompile(pattern)}
}

// checkOutput keeps a slip in -o from costing a source that is itself an earlier export.
func (r Request) checkOutput(studies []results.Study) error {
	output, err := os.Stat(r.Output)
	for _, s := range studies {
		if source, missing := os.Stat(s.Build.Source); !r.Force && err == nil && missing == nil && os.SameFile(source, output) {
			return fault.Inputf("%s is the source of %s and would be lost: name another file, or add --force to replace it", r.Output, s.Kernel)
		}
	}
	return nil
}

func (f Format) rewrites(s results.Study) bool {
	return rewritten[f] == compile.LanguageOf(s.Build.Source)
}

// expressible leaves out the studies that the format has no words for. It is an error if that is all of them.
func (f Format) expressible(studies []results.Study) (kept []results.Study, warnings []string, err error) {
	whole := slices.ContainsFunc(studies, f.rewrites)
	for _, s := range studies {
		var problem string
		switch language := compile.LanguageOf(s.Build.Source); {
		case (f == FormatHeader || rewritten[f] != "") && language == compile.Caught:
			problem = "it is compiled at run time; its verdict in `tune report` says what to write, and `tune exec` needs no edit"
		case f == FormatHeader && language == compile.PTX:
			problem = "its source is PTX, which takes no header; use --format ptx"
		case f == FormatHeader && language == compile.LLVM:
			problem = "its source is LLVM IR, which takes no header; use --format llvm"
		case (f == FormatPTX || f == FormatNumba) && s.Vendor != gpu.NVIDIA:
			problem = fmt.Sprintf("--format %s is for NVIDIA alone; choose another", f)
		case whole && !f.rewrites(s):
			problem = fmt.Sprintf("its source is not the %s being written; export it alone, with --study %d", rewritten[f], s.ID)
		default:
			kept = append(kept, s)
			continue
		}
		warnings = append(warnings, fmt.Sprintf("left out %s on %s: %s", s.Kernel, s.Arch, problem))
	}
	if len(kept) == 0 {
		return nil, nil, fault.Inputf("%s", cmp.Or(strings.Join(warnings, "\n"), "there is no study to export"))
	}
	return kept, warnings, nil
}

// choose is winners.Choose, except that a line for another compiler is only a starting point however it was
// found, so the head of an untimed study's shortlist will do for one.
func (r Request) choose(studies []results.Study, takesCaps bool) (choices []winners.Choice, warnings []string, err error) {
	if takesCaps {
		return winners.Choose(studies, r.Bound, results.Gain.KeepsLaunches)
	}
	if r.Format == FormatJSON || r.Bound != nil {
		return winners.Choose(studies, r.Bound, winners.IsBound)
	}
	var others []results.Study
	for i := range studies {
		if s := &studies[i]; s.Verdict != nil && s.Winner() == nil && len(s.Verdict.Shortlist) > 0 {
			choices = append(choices, winners.Choice{Study: s, Candidate: s.Candidate(s.Verdict.Shortlist[0]), Shortlisted: true})
			warnings = append(warnings, fmt.Sprintf("%s on %s was not timed, so this is the first of its shortlist", s.Kernel, s.Arch))
		} else {
			others = append(others, *s)
		}
	}
	if len(others) == 0 {
		return choices, warnings, nil
	}
	winners, more, err := winners.Choose(others, nil, winners.IsBound)
	if err != nil && len(choices) > 0 {
		more, err = []string{"left out " + err.Error()}, nil
	}
	return append(winners, choices...), append(warnings, more...), err
}

// rewrite gives one PTX or IR file with its kernels' bounds written in, once that gives the recorded code.
func rewrite(ctx context.Context, choices []winners.Choice) ([]byte, error) {
	unit := choices[0].Unit
	bounds := compile.Variants{}
	for _, c := range choices {
		k := unit.Baseline.Kernel(c.Kernel.Signature)
		if _, twice := bounds[k]; twice || c.Unit.SourceHash != unit.SourceHash {
			return nil, fault.Inputf("one file holds the bounds of one source, built one way for one architecture, and studies %d and %d differ: "+
				"choose with --arch, --kernel or --study", choices[0].Study.ID, c.Study.ID)
		}
		bounds[k] = c.Candidate.Variant()
	}
	text, m, err := unit.Rewrite(ctx, bounds)
	for _, c := range choices {
		if err == nil {
			err = c.Confirm(m)
		}
	}
	return text, err
}
