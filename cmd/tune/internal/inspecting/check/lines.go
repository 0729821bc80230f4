package check

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"lbtune/internal/order"
	"lbtune/internal/phrase"
)

// sourceLine is the kernels whose bound is written on one line: a template's instantiations, for each architecture.
type sourceLine []*Kernel

// byLine groups the kernels with open findings, in the order of each line's first kernel.
func (r *Report) byLine() []sourceLine {
	return groupByLine(slices.DeleteFunc(r.distinct(), func(k *Kernel) bool { return len(k.open()) == 0 }))
}

func groupByLine(kernels sourceLine) []sourceLine {
	return order.Groups(kernels, func(k *Kernel) string { return fmt.Sprint(k.File, ":", k.Line) })
}

// write gives one kernel in full for each set of findings and cures, and names the others that have the same.
func (line sourceLine) write(w io.Writer, withCures bool) {
	for _, alike := range order.Groups(line, func(k *Kernel) (key string) {
		for _, f := range k.open() {
			key += string(f.Kind) + " " + f.Cure + "\n"
		}
		return key
	}) {
		k, open := alike[0], alike[0].open()
		for i, f := range open {
			fmt.Fprintf(w, "%s:%d: %s: %s: %s\n", display(k.File), k.Line, f.Kind, k.subjectLine(), f.Detail)
			if withCures && (i+1 == len(open) || open[i+1].Cure != f.Cure) {
				fmt.Fprintf(w, "    cure: %s\n", f.Cure)
			}
		}
		if len(alike) > 1 {
			fmt.Fprintf(w, "    the same for %s: %s\n", phrase.Count(len(alike)-1, "more build"), alike[1:].names())
		}
	}
	if withCures {
		fmt.Fprintln(w)
	}
}

func (line sourceLine) names() string {
	const most = 3
	var names []string
	for _, k := range line[:min(len(line), most)] {
		names = append(names, k.title+" on "+k.Arch)
	}
	if len(line) > most {
		names = append(names, "and the rest in --format json")
	}
	return strings.Join(names, "; ")
}
