package explain

import (
	"cmp"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/inspecting/disasm"
	"lbtune/gpu"
	"lbtune/internal/fspath"
	"lbtune/internal/order"
)

// Line is a line of source. It is the zero value where the compiler recorded none.
type Line struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

// Share is how many registers or instructions a line accounts for.
type Share struct {
	Line
	Count int `json:"count"`
}

// Peak is the most registers that are live at once.
type Peak struct {
	Live int `json:"live"`
	// At counts the instructions at which the peak holds, and Values the registers then live by the line
	// that wrote them.
	At     []Share `json:"at"`
	Values []Share `json:"values"`
}

// Loop is the loop with the most instructions of its own, each level of nesting counting four times.
type Loop struct {
	Line
	Instructions int `json:"instructions"`
	Depth        int `json:"depth"`
	// These count the registers that are live from one turn to the next, by the line that wrote them: those
	// that it updates, those that it only reads, and those that it never touches. They are nil on AMD.
	Updated []Share `json:"updated"`
	Read    []Share `json:"read"`
	Idle    []Share `json:"idle"`
}

// Spill is what one line spills to the stack or to shared memory, inside loops or outside them.
type Spill struct {
	Line
	Stores int  `json:"stores"`
	Loads  int  `json:"loads"`
	InLoop bool `json:"in_loop"`
}

// Uniform divides the instructions into those that run once for a warp and those that run for each thread.
type Uniform struct {
	Uniform   int `json:"uniform_instructions"`
	PerThread int `json:"per_thread_instructions"`
	// Transfers copy a thread's register to a uniform one: R2UR, or v_readfirstlane on AMD.
	Transfers     int     `json:"transfers"`
	TransferLines []Share `json:"transfer_lines"`
}

// dialect is how a vendor spells the instructions that matter here.
type dialect struct {
	uniform, transfer, store, load *regexp.Regexp
}

var dialects = map[gpu.Vendor]dialect{
	gpu.NVIDIA: {
		uniform:  regexp.MustCompile(`^(U|LDCU$|S2UR$|CS2UR$|VOTEU$)`),
		transfer: regexp.MustCompile(`^R2UR$`),
		// A spill is addressed from the stack pointer, R1.
		store: regexp.MustCompile(`\bSTL\S* \[R1[+\]]`),
		load:  regexp.MustCompile(`\bLDL\S* \w+, \[R1[+\]]`),
	},
	gpu.AMD: {
		uniform:  regexp.MustCompile(`^s_`),
		transfer: regexp.MustCompile(`^v_readfirstlane`),
		store:    regexp.MustCompile(`\b(scratch_store\S* off,|buffer_store\S* \w+, off,)`),
		load:     regexp.MustCompile(`\b(scratch|buffer)_load\S* \S+, off,`),
	},
}

// program is a kernel and its callees, end to end.
type program struct {
	dialect
	code  []disasm.Instruction
	lines []Line
	loops []loop
	depth []int // how many loops hold each instruction
}

// llvm-objdump names only the innermost line, so an intrinsic of HIP goes with the instruction before it.
var hipIntrinsic = regexp.MustCompile(`/hip/amd_detail/|/__clang_hip_`)

func newProgram(functions []*disasm.Function, vendor gpu.Vendor, dir string) *program {
	p, known := &program{dialect: dialects[vendor]}, map[string]bool{}
	for _, f := range functions {
		base := len(p.code)
		for _, in := range f.Code {
			in.Targets, in.Live = slices.Clone(in.Targets), slices.Clone(in.Live)
			for i := range in.Targets {
				in.Targets[i] += base
			}
			line := sourceLine(in.Lines, dir, known)
			if hipIntrinsic.MatchString(line.File) && len(p.lines) > base {
				line = p.lines[len(p.lines)-1]
			}
			p.code, p.lines = append(p.code, in), append(p.lines, line)
		}
	}
	mendCalls(p.code)
	p.loops, p.depth = findLoops(p.code), make([]int, len(p.code))
	for _, l := range p.loops {
		for _, i := range l.body {
			p.depth[i]++
		}
	}
	return p
}

// sourceLine picks the innermost line that is not in the toolkit's own intrinsics, whose folders
// intrinsic remembers.
func sourceLine(frames []disasm.Position, dir string, intrinsic map[string]bool) (line Line) {
	for _, frame := range frames {
		line = Line{fspath.Resolve(dir, frame.File), frame.Line}
		folder := strings.TrimSuffix(filepath.Dir(line.File), "/crt")
		if _, ok := intrinsic[folder]; !ok {
			intrinsic[folder] = fspath.Exists(filepath.Join(folder, "cuda_runtime.h"))
		}
		if !intrinsic[folder] {
			break
		}
	}
	return line
}

// tally counts instructions by their lines, the largest share first.
func (p *program) tally(indexes []int) []Share {
	shares := []Share{}
	for _, alike := range order.Groups(indexes, func(i int) Line { return p.lines[i] }) {
		shares = append(shares, Share{p.lines[alike[0]], len(alike)})
	}
	slices.SortFunc(shares, func(a, b Share) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.File, b.File), a.Line.Line-b.Line.Line)
	})
	return shares
}

func (p *program) use(i, register int) disasm.Use {
	if live := p.code[i].Live; register < len(live) {
		return live[register]
	}
	return disasm.Dead
}

// writer gives the instruction whose value a register holds at i. It goes back by address, which is the
// order of execution for all but the odd branch. A loop's own value is preferred to the one that it starts with.
func (p *program) writer(i, register int) int {
	writes := func(j int) bool { return p.use(j, register).Writes() }
	last := i
	for last > 0 && !writes(last) {
		last--
	}
	for _, l := range slices.Backward(p.loops) { // the innermost first
		if _, inside := slices.BinarySearch(l.body, i); inside && last < l.body[0] {
			for _, j := range slices.Backward(l.body) {
				if writes(j) {
					return j
				}
			}
		}
	}
	return last
}

func (p *program) liveAt(i int) (registers []int) {
	for register, use := range p.code[i].Live {
		if use != disasm.Dead {
			registers = append(registers, register)
		}
	}
	return registers
}

func (p *program) peak() *Peak {
	most, at := 0, []int(nil)
	for i := range p.code {
		if live := len(p.liveAt(i)); live > most {
			most, at = live, []int{i}
		} else if live == most {
			at = append(at, i)
		}
	}
	if most == 0 {
		return nil
	}
	var writers []int
	for _, register := range p.liveAt(at[0]) {
		writers = append(writers, p.writer(at[0], register))
	}
	return &Peak{most, p.tally(at), p.tally(writers)}
}

func (p *program) hottestLoop() *Loop {
	if len(p.loops) == 0 {
		return nil
	}
	weight := func(l loop) (w float64) {
		for _, i := range l.body {
			if p.depth[i] == p.depth[l.latch] {
				w += math.Pow(4, float64(p.depth[i]))
			}
		}
		return w
	}
	l := slices.MaxFunc(p.loops, func(a, b loop) int { return cmp.Compare(weight(a), weight(b)) })
	hottest := &Loop{Line: p.lines[l.latch], Instructions: len(l.body), Depth: p.depth[l.latch]}
	if p.code[l.latch].Live == nil {
		return hottest
	}
	var updated, read, idle []int
	for _, register := range p.liveAt(l.latch) {
		used := func(is func(disasm.Use) bool) bool {
			return slices.ContainsFunc(l.body, func(i int) bool { return is(p.use(i, register)) })
		}
		switch {
		case used(disasm.Use.Writes):
			updated = append(updated, p.writer(l.latch, register))
		case used(func(u disasm.Use) bool { return u == disasm.Read }):
			read = append(read, p.writer(l.latch, register))
		default:
			idle = append(idle, p.writer(l.latch, register))
		}
	}
	hottest.Updated, hottest.Read, hottest.Idle = p.tally(updated), p.tally(read), p.tally(idle)
	return hottest
}

// spills lists stack traffic only where the compiler reports spills, since a local array looks the same.
func (p *program) spills(r gpu.Resources) []Spill {
	spills := []Spill{}
	if r.Spill() == 0 {
		return spills
	}
	for i, in := range p.code {
		store, load := p.store.MatchString(in.Text) || in.Spill && in.Opcode == "STS", p.load.MatchString(in.Text) || in.Spill && in.Opcode == "LDS"
		if !store && !load {
			continue
		}
		at := slices.IndexFunc(spills, func(s Spill) bool { return s.Line == p.lines[i] && s.InLoop == (p.depth[i] > 0) })
		if at < 0 {
			at, spills = len(spills), append(spills, Spill{Line: p.lines[i], InLoop: p.depth[i] > 0})
		}
		if store {
			spills[at].Stores++
		} else {
			spills[at].Loads++
		}
	}
	// Those in loops come first, and then the busiest.
	slices.SortStableFunc(spills, func(a, b Spill) int {
		return cmp.Or(order.FalseFirst(b.InLoop, a.InLoop), cmp.Compare(b.Stores+b.Loads, a.Stores+a.Loads))
	})
	return spills
}

func (p *program) uniform() Uniform {
	var u Uniform
	var transfers []int
	for i, in := range p.code {
		if p.dialect.uniform.MatchString(in.Opcode) {
			u.Uniform++
			continue
		}
		if u.PerThread++; p.transfer.MatchString(in.Opcode) {
			transfers = append(transfers, i)
		}
	}
	u.Transfers, u.TransferLines = len(transfers), p.tally(transfers)
	return u
}
