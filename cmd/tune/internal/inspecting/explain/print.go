package explain

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lbtune/gpu"
	"lbtune/internal/fit"
	"lbtune/internal/guard"
	"lbtune/internal/jsonout"
)

// shownLines is how many lines each part of the text lists. JSON has them all.
const shownLines = 4

// String gives "gemm.cu:12".
func (l Line) String() string {
	if l.File == "" || l.Line == 0 {
		return "(no line)"
	}
	return fmt.Sprintf("%s:%d", filepath.Base(l.File), l.Line)
}

// WriteJSON prints explanations as docs/reference.md describes them.
func WriteJSON(explanations []*Explanation, w io.Writer) error {
	return jsonout.Write(w, struct {
		Schema  int            `json:"schema"`
		Kernels []*Explanation `json:"kernels"`
	}{1, explanations})
}

// WriteText prints explanations, with the text of each line that they point at.
func WriteText(explanations []*Explanation, w io.Writer) error {
	p := printer{sources: map[string][]string{}}
	for i, e := range explanations {
		if i > 0 {
			p.WriteByte('\n')
		}
		p.heading(e)
		p.registers(e)
		p.spills(e)
		p.uniform(e)
		p.occupancy(e.Occupancy)
		p.WriteByte('\n')
		for _, advice := range e.Advice {
			fmt.Fprintln(&p, advice)
		}
	}
	_, err := p.WriteTo(w)
	return err
}

type printer struct {
	bytes.Buffer
	sources map[string][]string
}

func (p *printer) heading(e *Explanation) {
	r := e.resources
	registers := fmt.Sprintf("%d registers", r.Registers)
	if e.vendor == gpu.AMD {
		registers = fmt.Sprintf("%d VGPRs (%d of them AGPRs), %d SGPRs", r.Registers, r.AccumulatorRegisters, r.ScalarRegisters)
	}
	fmt.Fprintf(p, "%s on %s, bound %s: %s, %d bytes of shared memory, spills %s\n", e.Kernel, e.Arch, e.Bound, registers, r.SharedBytes, guard.SpillText(r))
	if l := e.RegisterLimit; l.Cause != guard.ByHardware {
		fmt.Fprintf(p, "A thread may have %d registers, because of %s.", l.Most, l.Text)
		if others := slices.DeleteFunc(slices.Clone(e.Limits), func(text string) bool { return text == l.Text }); len(others) > 0 {
			fmt.Fprintf(p, " It also has %s.", strings.Join(others, " and "))
		}
		p.WriteByte('\n')
	}
}

func (p *printer) registers(e *Explanation) {
	if e.Peak != nil {
		var at []string
		for _, share := range e.Peak.At[:min(len(e.Peak.At), shownLines)] {
			at = append(at, share.String())
		}
		fmt.Fprintf(p, "\nPeak: %d live registers at %s, written by\n", e.Peak.Live, strings.Join(at, ", "))
		p.shares(e.Peak.Values)
	}
	l := e.Loop
	if l == nil {
		return
	}
	fmt.Fprintf(p, "\nHottest loop: %s, %d instructions at depth %d\n", l.Line, l.Instructions, l.Depth)
	for _, kind := range []struct {
		what   string
		shares []Share
	}{{"updates", l.Updated}, {"only reads", l.Read}, {"holds and never touches", l.Idle}} {
		if n := total(kind.shares); n > 0 {
			fmt.Fprintf(p, "  live across it, it %s %d:\n", kind.what, n)
			p.shares(kind.shares)
		}
	}
}

func total(shares []Share) (n int) {
	for _, s := range shares {
		n += s.Count
	}
	return n
}

func (p *printer) shares(shares []Share) {
	for _, s := range shares[:min(len(shares), shownLines)] {
		fmt.Fprintf(p, "  %5d  %s\n", s.Count, p.quote(s.Line))
	}
	if len(shares) > shownLines {
		fmt.Fprintf(p, "  %5d  elsewhere\n", total(shares[shownLines:]))
	}
}

func (p *printer) spills(e *Explanation) {
	if n := e.resources.SpilledScalarRegisters; n > 0 {
		fmt.Fprintf(p, "\n%d SGPRs are spilled into lanes of VGPRs.\n", n)
	}
	if len(e.Spills) > 0 {
		p.WriteString("\nSpills:\n  stores  loads\n")
	}
	for i, s := range e.Spills {
		if i == 2*shownLines {
			fmt.Fprintf(p, "  and %d more lines\n", len(e.Spills)-i)
			break
		}
		where := "once"
		if s.InLoop {
			where = "in a loop"
		}
		fmt.Fprintf(p, "  %6d  %5d  %-9s  %s\n", s.Stores, s.Loads, where, p.quote(s.Line))
	}
}

func (p *printer) uniform(e *Explanation) {
	uniform, transfer := "uniform", "R2UR"
	if e.vendor == gpu.AMD {
		uniform, transfer = "scalar", "v_readfirstlane"
	}
	u := e.Uniform
	fmt.Fprintf(p, "\nInstructions: %d %s, %d per thread, of which %d %s\n", u.Uniform, uniform, u.PerThread, u.Transfers, transfer)
	p.shares(u.TransferLines)
}

func (p *printer) occupancy(o *Occupancy) {
	if o == nil {
		return
	}
	fmt.Fprintf(p, "\nOccupancy: %.0f%% at a block of %s, with %d resident, limited by %s\n", 100*o.Fraction, o.Block, o.Blocks, o.Limit)
	if next := o.Next; next != nil {
		outcome := "spills " + guard.SpillText(next.resources)
		if next.Refused != "" {
			outcome = "fails: " + next.Refused
		}
		fmt.Fprintf(p, "  %d resident need %d registers or fewer; the bound %s %s\n", next.Blocks, next.Registers, next.Bound, outcome)
	}
}

// quote gives a line's name and then its text, if the file can be read.
func (p *printer) quote(l Line) string {
	if _, ok := p.sources[l.File]; !ok {
		text, _ := os.ReadFile(l.File)
		p.sources[l.File] = strings.Split(string(text), "\n")
	}
	lines := p.sources[l.File]
	if l.Line < 1 || l.Line > len(lines) {
		return l.String()
	}
	const most = 80
	return l.String() + "  " + fit.Text(strings.Join(strings.Fields(lines[l.Line-1]), " "), most)
}
