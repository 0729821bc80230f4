package export

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/spell"
	"lbtune/cmd/tune/internal/winners"
	"lbtune/gpu"
	"lbtune/internal/jsonout"
	"lbtune/internal/spelling"
	"lbtune/results"
)

// ecosystem is another compiler or framework, for which there are lines to paste.
type ecosystem struct {
	comment string
	// write gives the lines for a bound that is not zero. For a cap it gives nothing if the ecosystem has none.
	write func(spelling.Kernel) string
	// AMD's bounds have parts that some ecosystems have no word for.
	lacksWaves, lacksMinThreads bool
	// needs is the release that first has the spelling, where that is recent.
	needs map[gpu.Vendor]string
}

var ecosystems = map[Format]ecosystem{
	FormatPTX:  {comment: "//", write: spelling.Kernel.PTX},
	FormatLLVM: {comment: ";", write: spelling.Kernel.LLVM},
	FormatJulia: {comment: "#", write: spelling.Kernel.Julia, lacksWaves: true, lacksMinThreads: true,
		needs: map[gpu.Vendor]string{gpu.AMD: "an AMDGPU.jl later than 2.8.0, which has no maxthreads yet"}},
	FormatNumba:  {comment: "#", write: spelling.Kernel.Numba, needs: map[gpu.Vendor]string{gpu.NVIDIA: "numba-cuda 0.14 or later"}},
	FormatKokkos: {comment: "//", write: spelling.Kernel.Kokkos, lacksMinThreads: true},
}

const snippetsTitle = "Launch bounds from lbtune. A result from one compiler is only a starting point for another."

// snippets gives lines to paste, each under a comment that says where it came from and what it lacks.
func (s ecosystem) snippets(choices []winners.Choice) (text []byte, warnings []string) {
	var out bytes.Buffer
	remark := func(format string, args ...any) {
		fmt.Fprintln(&out, s.comment, spell.Comment(fmt.Sprintf(format, args...)))
	}
	remark(snippetsTitle)
	for _, c := range choices {
		b, name := c.Candidate.Bound, c.Study.Kernel+" on "+c.Study.Arch
		out.WriteString("\n")
		remark("%s: %s", name, c.Evidence())
		for _, lost := range s.lacks(c) {
			remark("Left out: %s.", lost)
			warnings = append(warnings, fmt.Sprintf("%s: the format cannot express %s, so the code may differ from the one recorded", name, lost))
		}
		if own := c.Study.Baseline(); own != nil && !own.Bound.IsZero() && own.Bound != b {
			warnings = append(warnings, fmt.Sprintf("%s: the format cannot keep the source's bound %s for other architectures, so use these lines for %s alone",
				name, own.Bound, c.Study.Arch))
		}
		if needs := s.needs[c.Study.Vendor]; needs != "" && !b.IsZero() {
			remark("This needs %s.", needs)
		}
		if most := c.Study.MostThreads(c.Candidate); most < gpu.MaxBlockThreads {
			remark("It allows blocks of up to %d threads.", most)
		}
		if g := betterCap(c); g != nil {
			remark("A cap of %d registers in the place of a bound was %.2fx faster than the source, and allows blocks of up to %d threads.",
				g.Candidate.MaxRegisters, g.Speedup, c.Study.MostThreads(g.Candidate))
			if line := s.write(spelling.Kernel{Variant: g.Candidate.Variant()}); line != "" {
				remark("For that, write %s instead.", line)
			}
		}
		if b.IsZero() {
			remark("Give it no bound.")
		} else {
			fmt.Fprintln(&out, s.write(spelling.Kernel{Variant: b.Variant(), Vendor: c.Study.Vendor, Symbol: c.Study.Symbol}))
		}
	}
	return out.Bytes(), warnings
}

func (s ecosystem) lacks(c winners.Choice) []string {
	var lost []string
	b := c.Candidate.Bound
	if s.lacksWaves && c.Study.Vendor == gpu.AMD && b.MinResident > 0 {
		lost = append(lost, fmt.Sprintf("min-waves %d", b.MinResident))
	}
	if s.lacksMinThreads && b.MinThreads > 1 {
		lost = append(lost, fmt.Sprintf("min-threads %d", b.MinThreads))
	}
	cluster := c.Study.ClusterBlocks
	if c.Kernel != nil {
		cluster = c.Kernel.MaxClusterBlocks
	}
	if cluster > 0 {
		lost = append(lost, fmt.Sprintf("the source's limit of %d blocks a cluster", cluster))
	}
	if len(c.Candidate.Params) > 0 {
		lost = append(lost, "the parameters "+c.Candidate.Params.String())
	}
	return lost
}

// betterCap gives the register cap that beats a choice, or nil.
func betterCap(c winners.Choice) *results.Gain {
	return c.Study.Best(func(g results.Gain) bool { return g.Lever == results.Registers && !c.Named && g.Speedup > c.Speedup() })
}

// jsonBound is one choice. What is absent, or belongs to the other vendor, is null.
type jsonBound struct {
	Kernel     string         `json:"kernel"`
	Symbol     string         `json:"symbol"`
	Arch       string         `json:"arch"`
	MaxThreads *int           `json:"max_threads"`
	MinBlocks  *int           `json:"min_blocks"`
	MinWaves   *int           `json:"min_waves"`
	MinThreads *int           `json:"min_threads"`
	Params     results.Params `json:"params"`
	Compiler   *string        `json:"compiler"`
	CodeHash   *string        `json:"code_hash"`
	Speedup    *float64       `json:"speedup"`
	Evidence   string         `json:"evidence"`
	// These tell of a cap that beats the bound above, and goes in its place.
	MaxRegisters *int     `json:"max_registers"`
	CapSpeedup   *float64 `json:"cap_speedup"`
}

func asJSON(choices []winners.Choice) ([]byte, error) {
	var bounds []jsonBound
	for _, c := range choices {
		s, b := c.Study, c.Candidate.Bound
		j := jsonBound{
			Kernel: s.Kernel, Symbol: s.Symbol, Arch: s.Arch, Params: results.Params{}, Evidence: c.Evidence(),
			MaxThreads: jsonout.OrNull(b.MaxThreads), MinBlocks: jsonout.OrNull(b.MinResident), MinThreads: jsonout.OrNull(b.MinThreads),
			Compiler: jsonout.OrNull(s.Build.CompilerVersion), CodeHash: jsonout.OrNull(c.Candidate.CodeHash),
		}
		if g := betterCap(c); g != nil && s.Obstacle(g.Candidate) != results.Lowers {
			j.MaxRegisters, j.CapSpeedup = &g.Candidate.MaxRegisters, &g.Speedup
		}
		if s.Vendor == gpu.AMD {
			j.MinBlocks, j.MinWaves = nil, j.MinBlocks
		}
		if c.Candidate.Params != nil {
			j.Params = c.Candidate.Params
		}
		if winner := s.Winner(); c.Gain != nil || winner != nil && winner.ID == c.Candidate.ID {
			j.Speedup = jsonout.OrNull(c.Speedup())
		}
		bounds = append(bounds, j)
	}
	slices.SortStableFunc(bounds, func(a, b jsonBound) int { return strings.Compare(a.Kernel+" "+a.Arch, b.Kernel+" "+b.Arch) })
	var out bytes.Buffer
	err := jsonout.Write(&out, struct {
		Schema int         `json:"schema"`
		Bounds []jsonBound `json:"bounds"`
	}{1, bounds})
	return out.Bytes(), err
}
