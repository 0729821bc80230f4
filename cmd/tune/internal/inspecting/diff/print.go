package diff

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"lbtune/internal/jsonout"
)

// shownOpcodes is how many changes to the instruction mix the text gives.
const shownOpcodes = 8

// WriteText prints each kernel that differs, a count of the verdicts, and what to time again.
func (r *Report) WriteText(w io.Writer) error {
	const fewKernels = 20 // past this, identical ones are only counted
	var b bytes.Buffer
	counts := map[Verdict]int{}
	for _, d := range r.Kernels {
		counts[d.Verdict]++
		if d.Verdict != Identical || len(r.Kernels) <= fewKernels {
			d.write(&b)
		}
	}
	var summary []string
	for _, v := range []Verdict{Identical, OffsetsOnly, Changed, Added, Removed} {
		if counts[v] > 0 {
			summary = append(summary, fmt.Sprintf("%d %s", counts[v], v))
		}
	}
	fmt.Fprintf(&b, "\n%s -> %s: %s.\n", r.Before, r.After, strings.Join(summary, ", "))
	retime := r.Retime()
	if len(retime) == 0 {
		b.WriteString("Nothing needs timing again.\n")
	} else {
		b.WriteString("Worth timing again:\n")
	}
	for _, d := range retime {
		fmt.Fprintf(&b, "  %s  %s\n", d.Arch, d.Kernel)
	}
	_, err := b.WriteTo(w)
	return err
}

func (d Difference) write(w io.Writer) {
	fmt.Fprintf(w, "%-12s  %s  %s\n", d.Verdict, d.Arch, d.Kernel)
	var resources, mix []string
	for _, c := range d.Resources {
		resources = append(resources, fmt.Sprintf("%s %d -> %d", strings.ReplaceAll(c.Name, "_", " "), c.Before, c.After))
	}
	for _, c := range d.Mix[:min(len(d.Mix), shownOpcodes)] {
		mix = append(mix, fmt.Sprintf("%s %+d", c.Name, c.After-c.Before))
	}
	if len(d.Mix) > shownOpcodes {
		mix = append(mix, "...")
	}
	for _, line := range append([]string{strings.Join(resources, ", "), strings.Join(mix, ", ")}, d.Excerpt...) {
		if line != "" {
			fmt.Fprintf(w, "    %s\n", line)
		}
	}
}

// WriteJSON prints the report as docs/reference.md describes it.
func (r *Report) WriteJSON(w io.Writer) error {
	type name struct {
		Kernel string `json:"kernel"`
		Arch   string `json:"arch"`
	}
	retime := []name{}
	for _, d := range r.Retime() {
		retime = append(retime, name{d.Kernel, d.Arch})
	}
	return jsonout.Write(w, struct {
		Schema  int          `json:"schema"`
		Before  string       `json:"before"`
		After   string       `json:"after"`
		Kernels []Difference `json:"kernels"`
		Retime  []name       `json:"retime"`
	}{1, r.Before, r.After, r.Kernels, retime})
}
