package shape

import (
	"strings"
	"testing"
)

const places = "{ mov.u32 %c, %ctaid.x; mov.u32 %n, %ntid.x; mov.u32 %t, %tid.x; mul.lo.s32 %base, %c, %n;\n"

// bodies are what a compiler seldom writes, by whether they depend on x.
var bodies = map[string]bool{
	"bra B; A: st.global.u32 [%i], 1; ret; B: add.s32 %i, %base, %t; bra A;":                              false,
	"add.s32 %i, %base, %t; @%p mov.u32 %i, %t; st.global.u32 [%i], 1;":                                   true,
	"@%p add.s32 %i, %t, 0; add.s32 %j, %i, %base; mov.u32 %i, 0; st.global.u32 [%j], 1;":                 true,
	"A: add.s32 %sum, %sum, %t; @%p bra A; st.global.u32 [%a], %sum;":                                     true,
	"cvt.u16.u32 %h, %base; add.s32 %i, %h, %t; st.global.u32 [%i], 1;":                                   true,
	"add.sat.s32 %i, %base, %t; st.global.u32 [%i], 1;":                                                   true,
	"mov.v4.u32 {%a, %b, %d, %e}, %tid;":                                                                  true,
	"mov.u32 %v.x, %t; mov.u32 %v.y, 0; st.global.v2.u32 [%a], %v;":                                       true,
	"ld.global.u32 %w, [%a]; mul.lo.s32 %x, %base, %w; mad.lo.s32 %i, %t, %w, %x; st.global.u32 [%i], 1;": false,
	// The two halves of the index are scaled by the values of different rounds.
	"A: ld.global.u32 %w, [%a]; @%p mul.lo.s32 %x, %base, %w; mad.lo.s32 %i, %t, %w, %x; st.global.u32 [%i], 1; @%q bra A;": true,
	"unheard.of %a;": true,
}

func TestHandWrittenCode(t *testing.T) {
	for body, depends := range bodies {
		if why := Dependence("", places+body+"}", nil); (why[0] != "") != depends {
			t.Errorf("%s: got %q", body, why)
		}
	}
}

func FuzzDependence(f *testing.F) {
	for body := range bodies {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		why := Dependence("", places+body+";\nst.global.u32 [%a], %tid.y; }", map[string]string{"f": body})
		if why[1] == "" && !strings.Contains(body, "tid") {
			t.Errorf("a stored threadIdx.y went unseen after %q", body)
		}
	})
}
