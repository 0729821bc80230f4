package amd

import (
	"strings"
	"testing"
)

const machineIR = `--- |
  @table = addrspace(1) global [1 x ptr] [ptr @leaf]
...
---
name:            leaf
stack:
  - { id: 0, name: '', type: spill-slot, offset: 0, size: 12,
      stack-id: default, callee-saved-register: '', callee-saved-restored: true }
  - { id: 1, name: '', type: spill-slot, offset: 12, size: 4,
      stack-id: default, callee-saved-register: '$vgpr40', callee-saved-restored: true }
  - { id: 2, name: '', type: default, offset: 16, size: 4,
      stack-id: default, callee-saved-register: '', callee-saved-restored: true }
body: |
    STORE :: (store (s64) into %stack.0, addrspace 5)
    STORE :: (store (s32) into %stack.0 + 8, addrspace 5)
    STORE :: (store (s32) into %stack.1, addrspace 5)
    STORE :: (store (s32) into %stack.2, addrspace 5)
    LOAD :: (load (s32) from %stack.0, addrspace 5)
    CALL @leaf
...
---
name:            direct
stack:
  - { id: 0, name: '', type: spill-slot, callee-saved-register: '' }
body: |
    STORE :: (store (s32) into %stack.0, addrspace 5)
    CALL @leaf
...
---
name:            indirect
body: ADDRESS target-flags(amdgpu-gotprel32-lo) @table
...
---
name:            alone
body: CALL @absent
`

// A kernel's own spills, saved registers and variables are left out, recursion counts once, and a table of pointers leads to its functions.
func FuzzCalleeSpills(f *testing.F) {
	f.Add("")
	f.Add("@other store (s99999999999999999999) into %stack.0")
	f.Fuzz(func(t *testing.T, after string) {
		symbols := readMachineIR(machineIR + "\n---\nname: other\n" + strings.ReplaceAll(after, "---", ""))
		for kernel, want := range map[string]int{"direct": 3, "indirect": 3, "alone": 0} {
			if got := calleeSpills(symbols, kernel); got != want {
				t.Errorf("%s: %d registers, want %d", kernel, got, want)
			}
		}
	})
}
