package spell

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"lbtune/compile"
	"lbtune/gpu"
)

func TestSet(t *testing.T) {
	n := []compile.TemplateParam{{Name: "N"}}
	for _, c := range []struct {
		own, expanded string
		params        []compile.TemplateParam
		now, winner   string
		want          string
	}{
		{"256, 2, 4", "", nil, "256,2", "128", "128, 0, 4"},
		{"BS", "128", nil, "128", "128,3", "BS, BS == 128 ? 3 : 0"},
		{"BS, BS == 128 ? 3 : 0", "128", nil, "128,3", "128,5", "BS, BS == 128 ? 5 : 0"},
		{"BS, BS == 128 ? 3 : 0", "512", nil, "512", "512,2", "BS, BS == 512 ? 2 : BS == 128 ? 3 : 0"},
		{"BS, BS == 128 ? 3 : 0", "128", nil, "128,3", "128", "BS"},
		{"wide ? 512 : 256", "wide ? 512 : 256", nil, "256", "256,1", "wide ? 512 : 256, (wide ? 512 : 256) == 256 ? 1 : 0"},
		{"N * 32", "N * 32", n, "32", "32,8", "N * 32, N == 1 ? 8 : 0"},
		{"warps<N, 2>() * 32, 1", "warps<N, 2>() * 32", n, "64,1", "64,8", "warps<N, 2>() * 32, N == 1 ? 8 : 1"},
		{"N * WARP, 1", "N * 32", n, "32,1", "32,8", "N * WARP, N == 1 && N * WARP == 32 ? 8 : 1"},
		{"256, N == 2 ? 4 : N > 2 ? 2 : 1", "", n, "256,1", "256,8", "256, N == 1 ? 8 : N == 2 ? 4 : N > 2 ? 2 : 1"},
	} {
		k := Kernel{Declaration: compile.Declaration{TemplateParams: c.params, Bound: []string{c.expanded}}}
		if c.params != nil {
			k.Tests = []string{"N == 1"}
		}
		k.Now, _ = gpu.ParseBound(c.now)
		winner, _ := gpu.ParseBound(c.winner)
		a := Parse("__launch_bounds__("+c.own+")", c.params)
		a.Set(k, winner, "")
		if got := strings.Join(a.Lines(Layout{Kernel: "k"}), "\n"); got != "__launch_bounds__("+c.want+")" {
			t.Errorf("(%s) with the winner (%s) gives %s", c.own, c.winner, got)
		}
	}
}

func TestTestsThatAllCasesShareAreWrittenOnce(t *testing.T) {
	params := []compile.TemplateParam{{Name: "type"}, {Name: "columns"}, {Name: "T", IsType: true}, {Name: "fused"}, {Name: "small"}}
	set := func(text, kind, fused string, now, blocks int) string {
		a := Parse(text, params)
		tests := []string{"type == " + kind, "columns == 1", "std::is_same<T, float>::value", fused, "!small"}
		a.Set(Kernel{Declaration: compile.Declaration{TemplateParams: params}, Tests: tests, Now: gpu.Bound{MaxThreads: 128, MinResident: now}},
			gpu.Bound{MaxThreads: 128, MinResident: blocks}, fmt.Sprint(blocks, " is faster"))
		return strings.Join(a.Lines(Layout{Kernel: "k"}), "\n")
	}
	text := set(set("__launch_bounds__(128, 1)", "Q6", "fused", 1, 9), "Q4", "!fused", 1, 4)
	const want = `__launch_bounds__(
    128,
    columns != 1 || !std::is_same<T, float>::value || small ? 1 :
    type == Q4 && !fused ? 4 :  // 4 is faster
    type == Q4 && fused ? 2 :  // 2 is faster
    type == Q6 && fused ? 11 :  // 11 is faster
    1)`
	if text = set(set(text, "Q4", "fused", 1, 2), "Q6", "fused", 9, 11); text != want {
		t.Errorf("got:\n%s", text)
	}
	const own = "columns != 1 || small ? 2 : type == Q4 && std::is_same<T, float>::value && fused ? 3 : 1"
	if a := Parse("__launch_bounds__(128, "+own+")", params); a.Own[1] != own {
		t.Errorf("a source's own condition, whose two defaults differ, is read as %+v", a)
	}
}

// What is written reads back as the same attribute.
func FuzzParse(f *testing.F) {
	f.Add("// a\n#define K_TUNED (N == 1 && BS == 64)\n__launch_bounds__(K_TUNED ? 128 : BS, // b\n N == 2 ? 3 : K_TUNED ? 2 : 0, 4)\n#undef K_TUNED")
	f.Add("__launch_bounds__((LambdaBounds<F, (N > 1), 8, on_sm_90>::threads), LambdaBounds<F, (N > 1), 8, on_sm_90>::blocks)")
	f.Add("__launch_bounds__(((N) == 1u ? 128 : (256)), (")
	params := []compile.TemplateParam{{Name: "N"}}
	f.Fuzz(func(t *testing.T, text string) {
		a := Parse(text, params)
		lines := a.Lines(Layout{Kernel: "k"})
		if len(a.Arguments()) < 2 {
			t.Errorf("%q has the arguments %q", text, a.Arguments())
		}
		plain := func(arg string) bool { return strings.Trim(arg, "0123456789BSN") == "" }
		if len(a.Cases) < 2 && plain(strings.Join(a.Own, "")) && !strings.ContainsAny(text, `"'\<`) {
			if again := Parse(strings.Join(lines, "\n"), params); !slices.Equal(again.WithoutNotes().Lines(Layout{}), a.WithoutNotes().Lines(Layout{})) {
				t.Errorf("%q is written as %q, which reads as %+v", text, lines, again)
			}
		}
	})
}
