package amd

import (
	"strings"
	"testing"
)

const assembly = `leaf:
	scratch_store_dwordx2 off, v[0:1], s32 ; 8-byte Folded Spill
.LBB0_1:
	scratch_store_dword off, v2, s32 offset:8 ; 4-byte Folded Spill
	scratch_load_dword v2, off, s32 offset:8 ; 4-byte Folded Reload
	s_add_u32 s4, s4, leaf@rel32@lo+4
direct:
direct$local:
	scratch_store_dword off, v2, s32 ; 4-byte Folded Spill
	s_add_u32 s4, s4, leaf@rel32@lo+4
indirect:
	s_add_u32 s4, s4, table@gotpcrel32@lo+4
alone:
	s_add_u32 s4, s4, absent@rel32@lo+4
table:
	.quad	leaf
`

// A kernel's own spills are left out, recursion counts once, and a table of pointers leads to its functions.
func FuzzCalleeSpills(f *testing.F) {
	f.Add("")
	f.Add("other:\n\t.quad other\n; 99999999999999999999-byte Folded Spill")
	f.Fuzz(func(t *testing.T, before string) {
		symbols := readAssembly(before + "\n" + assembly)
		for kernel, want := range map[string]int{"direct": 3, "indirect": 3, "alone": 0} {
			if got := calleeSpills(symbols, kernel); got != want && !strings.Contains(before, "absent") {
				t.Errorf("%s: %d registers, want %d", kernel, got, want)
			}
		}
	})
}
