package ir

import (
	"strings"
	"testing"

	"lbtune/compile/internal/draft"
	"lbtune/gpu"
)

func FuzzEdits(f *testing.F) {
	f.Add(`define void @"\61"(ptr align(4) %p) local_unnamed_addr #0 "note"="{; #0" { ret void }
attributes #0 = { nounwind "amdgpu-flat-work-group-size"="1,2" }
!0 = !{ptr @a, !"maxntidx", i32 1}`)
	f.Fuzz(func(t *testing.T, src string) {
		whole := draft.NewText([]byte(src))
		m := Parse(whole.Bytes)
		for _, function := range m.Functions {
			if edited := whole.With(m.SetAMD(function, gpu.Bound{MaxThreads: 77, MinResident: 3})...).Bytes(); !strings.Contains(string(edited), `,77"`) {
				t.Errorf("no bound in:\n%s", edited)
			}
		}
	})
}
