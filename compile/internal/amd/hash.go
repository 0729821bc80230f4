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
		c.hashCallees(h, reached)
	}
	if reached[".rodata"] {
		c.hashConstants(h)
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// hashCallees writes every function that is not a kernel, and gives their number.
func (c *codeObject) hashCallees(h io.Writer, reached map[string]bool) (n int) {
	for _, s := range c.symbols {
		if _, kernel := c.byName[s.Name+".kd"]; elf.ST_TYPE(s.Info) == elf.STT_FUNC && !kernel {
			c.hashFunction(h, s, reached)
			n++
		}
	}
	return n
}

// hashFunction writes a function's code with each distance to something else replaced by what lies there,
// since distances change with the size of the metadata and of other kernels. It notes the sections reached.
func (c *codeObject) hashFunction(h io.Writer, function elf.Symbol, reached map[string]bool) {
	code := c.withoutDistances(function, func(at int, target uint64, section *elf.Section) {
		reached[section.Name] = true
		fmt.Fprintln(h, at, c.describe(target, section))
	})
	fmt.Fprintf(h, "%d\n%s", len(code), code)
}

// withoutDistances gives a function's code with zeros for each distance to something else, of which it tells.
func (c *codeObject) withoutDistances(function elf.Symbol, tell func(at int, target uint64, section *elf.Section)) []byte {
	code := slices.Clone(c.at(function.Value, function.Size))
	for i := 0; i+4 <= len(code); i += 4 {
		distance, literals := relativeAddress(code[i:])
		if literals == nil {
			continue
		}
		target := function.Value + uint64(i) + 4 + distance
		if section := c.sectionAt(target); section != nil && target-function.Value >= function.Size {
			tell(i, target, section)
			for _, literal := range literals {
				clear(literal)
			}
		}
	}
	return code
}

// Instructions gives a kernel's descriptor and code, less all that depends on what else its code object holds. It is empty if
// there is no such kernel.
func Instructions(image []byte, symbol string) string {
	c, _, err := openCodeObject(image)
	if err != nil {
		return ""
	}
	descriptor := c.at(c.byName[symbol+".kd"].Value, descriptorBytes)
	if c.byName[symbol].Size == 0 || descriptor == nil {
		return ""
	}
	return string(slices.Concat(descriptor[:16], descriptor[24:], c.withoutDistances(c.byName[symbol], func(int, uint64, *elf.Section) {})))
}

// relativeAddress reads the compiler's way of taking an address. It gives the distance from the second word, and
// the parts of code that hold it, or none if code does not start so:
//
//	s_getpc_b64 s[n:n+1]; s_add_u32 sn, sn, LOW; s_addc_u32 sn+1, sn+1, HIGH
//
// gfx12 puts waits and a sign extension between these, and gfx125x adds all 64 bits at once. The first opcode
// differs between generations, so only its format is checked.
func relativeAddress(code []byte) (distance uint64, literals [][]byte) {
	const (
		sop1, wait, signExtend = 0xbe800000, 0xbf800000, 0xbe800f00
		add, addCarry, add64   = 0x8000ff00, 0x8200ff00, 0xa980fe00
		mostBytes              = 40
	)
	first := le.Uint32(code)
	low := first >> 16 & 0x7f * 0x10001 // sn as both destination and source
	high := low + 0x10001
	if first&0xff8000ff != sop1 {
		return 0, nil
	}
	for rest := code[4:min(len(code), mostBytes)]; len(rest) >= 8; {
		switch word := le.Uint32(rest); {
		case word&0xff800000 == wait, word == signExtend|high:
			rest = rest[4:]
		case word == add|low && literals == nil:
			distance, literals, rest = uint64(le.Uint32(rest[4:])), [][]byte{rest[4:8]}, rest[8:]
		case word == addCarry|high && literals != nil:
			return uint64(le.Uint32(rest[4:]))<<32 | distance, append(literals, rest[4:8])
		case word == add64|low && len(rest) >= 12:
			return le.Uint64(rest[4:]), [][]byte{rest[4:12]}
		default:
			return 0, nil
		}
	}
	return 0, nil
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
