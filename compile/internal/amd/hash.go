package amd

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"
)

// hash covers a kernel's descriptor and instructions. A kernel that may call also takes in every function
// that is not a kernel, and one that reads constants takes in those of the file.
func (c *codeObject) hash(entry elf.Symbol, descriptor []byte, dynamicStack bool) string {
	h := sha256.New()
	fmt.Fprintf(h, "%s%s", descriptor[:16], descriptor[24:]) // between them lies the distance to the code
	reached := map[string]bool{}
	c.hashFunction(h, entry, reached)
	if dynamicStack || reached[".text"] || reached[".got"] {
		for _, s := range c.symbols {
			if _, kernel := c.byName[s.Name+".kd"]; elf.ST_TYPE(s.Info) == elf.STT_FUNC && !kernel {
				c.hashFunction(h, s, reached)
			}
		}
	}
	if reached[".rodata"] {
		c.hashConstants(h)
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// hashFunction writes a function's code with each distance to something else replaced by what lies there,
// since distances change with the size of the metadata and of other kernels. It notes the sections reached.
func (c *codeObject) hashFunction(h io.Writer, function elf.Symbol, reached map[string]bool) {
	code := slices.Clone(c.at(function.Value, function.Size))
	for i := 0; i+addressSequenceBytes <= len(code); i += 4 {
		distance, ok := relativeAddress(code[i:])
		target := function.Value + uint64(i) + 4 + distance
		if section := c.sectionAt(target); ok && section != nil && target-function.Value >= function.Size {
			reached[section.Name] = true
			fmt.Fprintln(h, i, c.describe(target, section))
			clear(code[i+8 : i+12])
			clear(code[i+16 : i+20])
		}
	}
	fmt.Fprintf(h, "%d\n%s", len(code), code)
}

const addressSequenceBytes = 20

// relativeAddress reads the compiler's way of taking an address, which gives the distance from its second
// instruction: s_getpc_b64 s[n:n+1]; s_add_u32 sn, sn, LOW; s_addc_u32 sn+1, sn+1, HIGH. The first
// opcode differs between generations, so only its format is checked.
func relativeAddress(code []byte) (distance uint64, ok bool) {
	const sop1, add, addCarry = 0xbe800000, 0x8000ff00, 0x8200ff00
	first := le.Uint32(code)
	n := first >> 16 & 0x7f
	ok = first&0xff8000ff == sop1 && le.Uint32(code[4:]) == add|n<<16|n && le.Uint32(code[12:]) == addCarry|(n+1)<<16|(n+1)
	return uint64(le.Uint32(code[16:]))<<32 | uint64(le.Uint32(code[8:])), ok
}

// describe names an address by the symbol that covers it, or else by its section.
func (c *codeObject) describe(address uint64, section *elf.Section) string {
	after := sort.Search(len(c.symbols), func(i int) bool { return c.symbols[i].Value > address })
	if after > 0 {
		if s := c.symbols[after-1]; address-s.Value < s.Size {
			name, _, _ := strings.Cut(s.Name, ".") // a suffix tells translation units apart
			return fmt.Sprintf("%s+%d", name, address-s.Value)
		}
	}
	return fmt.Sprintf("%s+%d", section.Name, address-section.Addr)
}

// hashConstants writes the read-only data, less the kernels' descriptors, which lie among it.
func (c *codeObject) hashConstants(h io.Writer) {
	for _, section := range c.sections {
		if section.Name != ".rodata" {
			continue
		}
		data := slices.Clone(c.at(section.Addr, section.Size))
		for _, s := range c.symbols {
			if at := s.Value - section.Addr; isDescriptor(s) && at < uint64(len(data)) {
				clear(data[at:min(at+descriptorBytes, uint64(len(data)))])
			}
		}
		fmt.Fprintf(h, "%s", data)
	}
}
