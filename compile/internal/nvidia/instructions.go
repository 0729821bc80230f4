package nvidia

import (
	"lbtune/internal/code"
	"lbtune/internal/elfimage"
)

// From sm_70 on an instruction has 16 bytes, and its low 9 bits name the operation.
const (
	instructionBytes = 16
	opcodeMask       = 0x1ff
	opStoreShared    = 0x188 // STS
	opSetMaxNReg     = 0x1c8 // USETMAXREG, from sm_90 on
)

// reallocation reads the setmaxnreg instructions of a kernel and its callees. It gives nil if there are none.
// Only from CUDA 12.5 on does a cubin also record them in an attribute.
func (c *cubin) reallocation(kernel uint32) *code.Reallocation {
	const claims = 2 // TRY_ALLOC, in bits 72 and 73
	var r code.Reallocation
	for _, function := range c.reach(kernel) {
		for text := c.data(".text." + function); c.capability >= 90 && len(text) >= instructionBytes; text = text[instructionBytes:] {
			switch registers := int(le.Uint16(text[4:])); {
			case le.Uint16(text)&opcodeMask != opSetMaxNReg:
			case text[9]&3 == claims:
				r.Claim = max(r.Claim, registers)
			default:
				r.Release = max(r.Release, registers)
			}
		}
	}
	if r == (code.Reallocation{}) {
		return nil
	}
	return &r
}

// sharedSpillBytes counts the stores by which a kernel spills to shared memory, which ptxas leaves out of its report.
func (c *cubin) sharedSpillBytes(kernel string) (bytes int) {
	text := c.data(".text." + kernel)
	for at := range elfimage.SpillOffsets(c.data(".nv.info." + kernel)) {
		if c.capability >= 70 && at+instructionBytes <= len(text) && le.Uint16(text[at:])&opcodeMask == opStoreShared {
			bytes += [8]int{1, 1, 2, 2, 4, 8, 16}[text[at+9]>>1&7] // the width is in bits 73 to 75
		}
	}
	return bytes
}
