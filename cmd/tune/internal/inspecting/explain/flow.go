package explain

import (
	"maps"
	"slices"
	"strings"

	"lbtune/cmd/tune/internal/inspecting/disasm"
)

// loop is a natural loop of the machine code. A loop that was unrolled in full is not one.
type loop struct {
	// body is the indexes of its instructions, in order, and latch that of its last branch back.
	body  []int
	latch int
}

func successors(code []disasm.Instruction, i int) []int {
	next := slices.DeleteFunc(slices.Clone(code[i].Targets), func(target int) bool { return target >= len(code) })
	if !code[i].Ends && i+1 < len(code) {
		next = append(next, i+1)
	}
	return next
}

func predecessorsOf(code []disasm.Instruction) [][]int {
	predecessors := make([][]int, len(code))
	for i := range code {
		for _, next := range successors(code, i) {
			predecessors[next] = append(predecessors[next], i)
		}
	}
	return predecessors
}

// findLoops takes as loops the branches to an instruction that a depth-first walk is still inside. A branch
// backwards is not enough, since compilers put rare paths after the exit and jump back from there.
func findLoops(code []disasm.Instruction) []loop {
	const unseen, open, done = 0, 1, 2
	state, predecessors := make([]byte, len(code)), predecessorsOf(code)
	latches := map[int][]int{} // by the loop's first instruction
	var walk func(i int)
	walk = func(i int) {
		state[i] = open
		for _, next := range successors(code, i) {
			switch {
			case state[next] == unseen:
				walk(next)
			case state[next] == open && next != i && !repeatsForLanes(code[i]):
				latches[next] = append(latches[next], i)
			}
		}
		state[i] = done
	}
	for i := range code {
		if state[i] == unseen {
			walk(i)
		}
	}
	var loops []loop
	for _, head := range slices.Sorted(maps.Keys(latches)) {
		loops = append(loops, loop{reaching(append(latches[head], head), head, predecessors), slices.Max(latches[head])})
	}
	return loops
}

// repeatsForLanes tells the tiny loop that ptxas puts around an instruction that one lane issues at a time.
func repeatsForLanes(in disasm.Instruction) bool { return strings.Contains(in.Text, "BRA.U.ANY") }

// reaching gives, in order, the ends and all that leads to one of them without passing through stop.
func reaching(ends []int, stop int, predecessors [][]int) []int {
	inside := map[int]bool{}
	for work := slices.Clone(ends); len(work) > 0; {
		i := work[len(work)-1]
		if work = work[:len(work)-1]; !inside[i] && i != stop {
			work = append(work, predecessors[i]...)
		}
		inside[i] = true
	}
	return slices.Sorted(maps.Keys(inside))
}
