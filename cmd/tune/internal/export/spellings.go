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
	"lbtune/results"
)

// spelling writes a bound as another ecosystem does.
type spelling struct {
	comment string
	// write gives the lines for a bound that is not zero.
	write func(c winners.Choice, b gpu.Bound) string
	// AMD's bounds have parts that some ecosystems have no word for.
	lacksWaves, lacksMinThreads bool
	// needs is the release that first has the spelling, where that is recent.
	needs map[gpu.Vendor]string
	// capped writes a register cap, where the ecosystem has one.
	capped string
}

var spellings = map[Format]spelling{
	FormatPTX:  {comment: "//", write: spellPTX, capped: ".maxnreg %d"},
	FormatLLVM: {comment: ";", write: spellLLVM, capped: `"nvvm.maxnreg"="%d"`},
	FormatJulia: {comment: "#", write: spellJulia, capped: "@cuda maxregs=%d", lacksWaves: true, lacksMinThreads: true,
		needs: map[gpu.Vendor]string{gpu.AMD: "an AMDGPU.jl later than 2.8.0, which has no maxthreads yet"}},
	FormatNumba:  {comment: "#", write: spellNumba, capped: "@cuda.jit(max_registers=%d)", needs: map[gpu.Vendor]string{gpu.NVIDIA: "numba-cuda 0.14 or later"}},
	FormatKokkos: {comment: "//", write: spellKokkos, lacksMinThreads: true},
}

const snippetsTitle = "Launch bounds from lbtune. A result from one compiler is only a starting point for another."

// snippets gives lines to paste, each under a comment that says where it came from and what it lacks.
func (s spelling) snippets(choices []winners.Choice) (text []byte, warnings []string) {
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
		if f, capped := c.Study.Gain(results.Registers); f != nil && !c.Named && f.Speedup > c.Speedup() {
			remark("A cap of %d registers in the place of a bound was %.2fx faster than the source.", capped.MaxRegisters, f.Speedup)
			if s.capped != "" {
				remark("For that, write "+s.capped+" instead.", capped.MaxRegisters)
			}
		}
		if most := c.Study.MostThreads(c.Candidate); most < gpu.MaxBlockThreads {
			remark("It allows blocks of up to %d threads.", most)
		}
		if b.IsZero() {
			remark("Give it no bound.")
		} else {
			fmt.Fprintln(&out, s.write(c, b))
		}
	}
	return out.Bytes(), warnings
}

func (s spelling) lacks(c winners.Choice) []string {
	var lost []string
	b := c.Candidate.Bound
	if s.lacksWaves && c.Study.Vendor == gpu.AMD && b.MinResident > 0 {
		lost = append(lost, fmt.Sprintf("min-waves %d", b.MinResident))
	}
	if s.lacksMinThreads && b.MinThreads > 1 {
		lost = append(lost, fmt.Sprintf("min-threads %d", b.MinThreads))
	}
	if c.Kernel != nil && c.Kernel.MaxClusterBlocks > 0 {
		lost = append(lost, fmt.Sprintf("the source's limit of %d blocks a cluster", c.Kernel.MaxClusterBlocks))
	}
	if len(c.Candidate.Params) > 0 {
		lost = append(lost, "the parameters "+c.Candidate.Params.String())
	}
	return lost
}

// second gives the format filled with the bound's second argument, or nothing in the one-argument form.
func second(format string, b gpu.Bound) string {
	if b.MinResident == 0 {
		return ""
	}
	return fmt.Sprintf(format, b.MinResident)
}

func spellPTX(_ winners.Choice, b gpu.Bound) string {
	return fmt.Sprintf(".maxntid %d, 1, 1", b.MaxThreads) + second("\n.minnctapersm %d", b)
}

func spellLLVM(c winners.Choice, b gpu.Bound) string {
	if c.Study.Vendor == gpu.AMD {
		return fmt.Sprintf(`"amdgpu-flat-work-group-size"="%d,%d"`, max(b.MinThreads, 1), b.MaxThreads) + second(` "amdgpu-waves-per-eu"="%d"`, b)
	}
	return strings.Join([]string{
		"; Function attributes, for LLVM 21 and later:",
		fmt.Sprintf(`"nvvm.maxntid"="%d"`, b.MaxThreads) + second(` "nvvm.minctasm"="%d"`, b),
		"; A node of !nvvm.annotations, for earlier versions:",
		fmt.Sprintf(`!{ptr @%q, !"maxntidx", i32 %d%s}`, c.Study.Symbol, b.MaxThreads, second(`, !"minctasm", i32 %d`, b)),
	}, "\n")
}

func spellJulia(c winners.Choice, b gpu.Bound) string {
	if c.Study.Vendor == gpu.AMD {
		return fmt.Sprintf("@roc maxthreads=%d", b.MaxThreads)
	}
	return fmt.Sprintf("@cuda maxthreads=%d", b.MaxThreads) + second(" blocks_per_sm=%d", b)
}

func spellNumba(_ winners.Choice, b gpu.Bound) string {
	if b.MinResident == 0 {
		return fmt.Sprintf("@cuda.jit(launch_bounds=%d)", b.MaxThreads)
	}
	return "@cuda.jit(launch_bounds=(" + b.Arguments() + "))"
}

// Kokkos passes its second argument to HIP unconverted, so there it is waves, as recorded.
func spellKokkos(_ winners.Choice, b gpu.Bound) string {
	return "Kokkos::LaunchBounds<" + b.Arguments() + ">"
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
		if f, capped := s.Gain(results.Registers); f != nil && !c.Named && s.Obstacle(capped) != results.Lowers {
			j.MaxRegisters, j.CapSpeedup = &capped.MaxRegisters, &f.Speedup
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
