package disasm

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"

	"lbtune/internal/symbol"
)

// counter matches the numbers that tell apart a unit's strings and unnamed constants, and that
// change when another function gains one.
var counter = regexp.MustCompile(`^(\$str|\.str|__unnamed)[$._]\d+$`)

// plainName gives a symbol's name as it is in every build.
func plainName(name string) string {
	if m := counter.FindStringSubmatch(name); m != nil {
		return m[1]
	}
	// A callee that was copied into a kernel is "$kernel$callee".
	if parts := strings.Split(name, "$"); len(parts) == 3 && parts[0] == "" {
		name = parts[2]
	}
	return symbol.Unversioned(symbol.Signature(name))
}

// span is a named range of addresses.
type span struct {
	name        string
	start, size uint64
}

// spans are sorted by their starts.
type spans []span

// describe gives "name+0x10" for an address that a span holds, and else nothing.
func (s spans) describe(address uint64) string {
	i := sort.Search(len(s), func(i int) bool { return s[i].start > address }) - 1
	if i < 0 || address-s[i].start >= s[i].size {
		return ""
	}
	return fmt.Sprintf("%s+%#x", s[i].name, address-s[i].start)
}

func (s spans) sort() {
	slices.SortFunc(s, func(a, b span) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.name, a.name)) })
}

// relocated names the 8-byte slots that the relocations of a section fill with an address.
func relocated(relocations *elf.Section, symbols []elf.Symbol) (spans, error) {
	data, err := relocations.Data()
	size := 16
	if relocations.Type == elf.SHT_RELA { //nolint:misspell // ELF's name
		size = 24
	}
	var slots spans
	for ; len(data) >= size; data = data[size:] {
		// The elf package leaves out symbol 0.
		if i := int(elf.R_SYM64(le.Uint64(data[8:]))) - 1; i >= 0 && i < len(symbols) {
			name := "&" + plainName(symbols[i].Name)
			if size == 24 && le.Uint64(data[16:]) != 0 {
				name += fmt.Sprintf("[%#x]", le.Uint64(data[16:]))
			}
			slots = append(slots, span{name, le.Uint64(data), 8})
		}
	}
	return slots, err
}

var le = binary.LittleEndian
