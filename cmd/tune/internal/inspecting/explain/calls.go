package explain

import "lbtune/cmd/tune/internal/inspecting/disasm"

// mendCalls takes nvdisasm's worst case out of the live ranges. It supposes that every call writes half of
// the registers and that every callee holds the other half, which would put the peak at each division.
func mendCalls(code []disasm.Instruction) {
	predecessors := predecessorsOf(code)
	var calls []int
	for i, in := range code {
		switch in.Opcode {
		case "RET":
			dropUntouched(code, reaching([]int{i}, -1, predecessors))
		case "CALL":
			calls = append(calls, i)
			for register, use := range in.Live {
				if use.Writes() {
					in.Live[register] = disasm.Dead
				}
			}
		}
	}
	for _, call := range calls {
		if call+1 == len(code) {
			continue
		}
		for register, use := range code[call+1].Live {
			if use != disasm.Dead && use != disasm.Written {
				holdUntil(code, call, register, predecessors)
			}
		}
	}
}

// dropUntouched clears the registers that no instruction of a callee reads or writes.
func dropUntouched(code []disasm.Instruction, callee []int) {
	touched := map[int]bool{}
	for _, i := range callee {
		for register, use := range code[i].Live {
			if use != disasm.Dead && use != disasm.Held {
				touched[register] = true
			}
		}
	}
	for _, i := range callee {
		for register := range code[i].Live {
			if !touched[register] {
				code[i].Live[register] = disasm.Dead
			}
		}
	}
}

// holdUntil makes a register live on every path to an instruction, from where it was last named.
func holdUntil(code []disasm.Instruction, last, register int, predecessors [][]int) {
	for work := []int{last}; len(work) > 0; {
		i := work[len(work)-1]
		if work = work[:len(work)-1]; register < len(code[i].Live) && code[i].Live[register] == disasm.Dead {
			code[i].Live[register], work = disasm.Held, append(work, predecessors[i]...)
		}
	}
}
