package check

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"lbtune/internal/fit"
	"lbtune/internal/jsonout"
	"lbtune/internal/order"
	"lbtune/internal/phrase"
)

// WriteText prints findings as a compiler would, then the drift, then a summary.
func (r *Report) WriteText(w io.Writer) error {
	var b bytes.Buffer
	if r.Build != "" {
		fmt.Fprintf(&b, "Using %s.\n", r.Build)
	}
	for _, line := range r.byLine() {
		line.write(&b, !r.Updated)
	}
	if r.Lock != "" {
		r.writeDrift(&b)
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(&b, "Warning: %s\n", warning)
	}
	r.writeSummary(&b)
	_, err := b.WriteTo(w)
	return err
}

// distinct lists the kernels with findings, once for a header's kernel that many units compile alike.
func (r *Report) distinct() []*Kernel {
	var kernels []*Kernel
	seen := map[string]bool{}
	for _, k := range r.Kernels {
		if key := fmt.Sprint(k.File, k.Line, k.Name, k.Arch, k.Findings); len(k.Findings) > 0 && !seen[key] {
			seen[key], kernels = true, append(kernels, k)
		}
	}
	return kernels
}

// nameKernels gives each kernel its title. Template arguments can run to thousands of characters, and JSON has them all.
func nameKernels(targets []*target) {
	kernels := slices.Concat(order.Map(targets, func(t *target) []*Kernel { return t.kernels })...)
	for i, name := range fit.Names(order.Map(kernels, func(k *Kernel) string { return cmp.Or(k.enumerated, k.Name) }), longestName) {
		kernels[i].title = fit.Text(name, longestName)
	}
}

// longestName is the most of a kernel's name that a line gives.
const longestName = 120

// subjectLine says what a finding is about, as in "gemm (256,1) on sm_90".
func (k *Kernel) subjectLine() string {
	if k.Bound == "none" {
		return fmt.Sprintf("%s, with no bound, on %s", k.title, k.Arch)
	}
	return fmt.Sprintf("%s %s on %s", k.title, k.Bound, k.Arch)
}

func (r *Report) writeDrift(w io.Writer) {
	const fewKernels = 20 // past this, those with nothing to say are only counted
	for _, k := range r.Kernels {
		d := k.Drift
		if d == nil || d.Verdict == Added && r.Updated || (d.Verdict == Unchanged || d.Verdict == Added) && len(r.Kernels) > fewKernels {
			continue
		}
		fmt.Fprintf(w, "%-9s  %s  %s  %s\n", d.Verdict, k.Arch, display(k.Source), k.title)
		if d.Verdict == Harmless || d.Verdict == Retune {
			fmt.Fprintf(w, "    %s\n", k.movement())
		}
		if d.Verdict == Retune && !r.Updated {
			fmt.Fprintf(w, "    %s:%d: %s; run: %s\n", display(k.File), k.Line, d.Reason, d.Command)
		}
	}
}

// movement gives the figures before and after.
func (k *Kernel) movement() string {
	old, unit := k.Drift.Before, "bytes"
	if strings.HasPrefix(k.Arch, "gfx") {
		unit = "registers"
	}
	text := fmt.Sprintf("registers %d -> %d, spills %d -> %d %s, resident blocks %d -> %d (occupancy %.0f%% -> %.0f%%)",
		old.Registers, k.Registers, old.Spilled, k.Spilled, unit, old.Blocks, k.Blocks, 100*old.Occupancy, 100*k.Occupancy)
	if old.Compiler != k.Compiler {
		text += fmt.Sprintf(", %s -> %s", old.Compiler, k.Compiler)
	}
	return text
}

func (r *Report) writeSummary(w io.Writer) {
	var checked, blockless, sharedUnknown, open, accepted int
	var archs []string
	verdicts := map[Verdict]int{}
	for _, k := range r.Kernels {
		archs = appendNew(archs, k.Arch)
		if k.Drift != nil {
			verdicts[k.Drift.Verdict]++
		}
		if k.SharedUnknown {
			sharedUnknown++
		}
		if k.State != nil {
			if checked++; k.mayNotLaunch {
				blockless++
			}
		}
	}
	for _, k := range r.distinct() {
		open, accepted = open+len(k.open()), accepted+len(k.Findings)-len(k.open())
	}
	parts := []string{phrase.Count(open, "finding")}
	if lines := len(r.byLine()); lines > 1 && lines < open {
		parts[0] += fmt.Sprintf(" at %d lines", lines)
	}
	if accepted > 0 {
		parts = append(parts, fmt.Sprintf("%d accepted", accepted))
	}
	for _, v := range []Verdict{Unchanged, Harmless, Retune, Added, Removed} {
		if verdicts[v] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", verdicts[v], v.phrase()))
		}
	}
	fmt.Fprintf(w, "Checked %s: %s.\n", phrase.Count(checked, "kernel build"), strings.Join(parts, ", "))
	if len(archs) > 1 {
		fmt.Fprintf(w, "The architectures were %s.\n", strings.Join(archs, ", "))
	}
	if blockless > 0 {
		fmt.Fprintf(w, "Give --block to check that a kernel with no bound can launch (%s).\n", phrase.Count(blockless, "such build"))
	}
	if sharedUnknown > 0 {
		fmt.Fprintf(w, "Give --shared-bytes for a kernel that uses dynamic shared memory, which was taken as 0 (%s).\n", phrase.Count(sharedUnknown, "such build"))
	}
	switch {
	case r.Incomplete:
		fmt.Fprintln(w, "The check is incomplete: some sources or architectures could not be checked.")
	case r.Updated:
		fmt.Fprintf(w, "Wrote %s, which accepts all of this.\n", r.Lock)
	case verdicts[Retune]+verdicts[Added]+verdicts[Removed] > 0:
		fmt.Fprintln(w, "To accept the code as it is, run the same command with --update.")
	}
}

func (v Verdict) phrase() string {
	switch v {
	case Harmless:
		return "changed harmlessly"
	case Retune:
		return "to retune"
	}
	return string(v)
}

// WriteJSON prints the report as docs/reference.md describes it.
func (r *Report) WriteJSON(w io.Writer) error {
	type placed struct {
		Kernel string `json:"kernel"`
		Arch   string `json:"arch"`
		Bound  string `json:"bound"`
		File   string `json:"file"`
		Line   int    `json:"line"`
		Kind   Kind   `json:"kind"`
		Detail string `json:"message"`
		Cure   string `json:"cure"`
	}
	findings := map[bool][]placed{false: {}, true: {}}
	for _, k := range r.distinct() {
		for _, f := range k.Findings {
			findings[f.Accepted] = append(findings[f.Accepted], placed{k.Name, k.Arch, k.Bound, display(k.File), k.Line, f.Kind, f.Detail, f.Cure})
		}
	}
	kernels := make([]Kernel, len(r.Kernels))
	for i, k := range r.Kernels {
		kernels[i] = *k
		kernels[i].Source = display(k.Source)
	}
	return jsonout.Write(w, struct {
		Schema   int      `json:"schema"`
		Complete bool     `json:"complete"`
		Findings []placed `json:"findings"`
		Accepted []placed `json:"accepted"`
		Kernels  []Kernel `json:"kernels"`
		Warnings []string `json:"warnings"`
	}{1, !r.Incomplete, findings[false], findings[true], kernels, append([]string{}, r.Warnings...)})
}
