package cxx

import (
	"slices"
	"strings"
	"testing"

	"lbtune/compile/internal/draft"
)

const preprocessed = `# 1 "k.cu"
const char* decoy = R"x(__attribute__((global)) void no();{ )x", c = '"';
template <class T, int N = (1 > 2), class... Rest>
# 7 "a b.cuh" 3
__attribute__((global)) void __attribute__((launch_bounds(P<1, 2>::n,
# 9 "a b.cuh"
 1'000 < N ? 2 : 4))) k(const T* __restrict__ in, float out[], Pair<int, T> = {});
#pragma unroll
extern "C" __attribute__((used, global)) void k(int) {}
`

func TestSitesOfPreprocessedText(t *testing.T) {
	sites := FindSites([]byte(preprocessed))
	if len(sites) != 2 {
		t.Fatalf("%d sites", len(sites))
	}
	first, second := sites[0], sites[1]
	if at := first.Place("/src"); at != (Place{"/src/a b.cuh", 7, 7, 9}) || first.Defines || !slices.Equal(first.Attributes[1].Args, []string{"P<1, 2>::n", "1'000 < N ? 2 : 4"}) ||
		!slices.Equal(first.TemplateParameters(), []Parameter{{"class", "T"}, {"int", "N"}, {"class...", "Rest"}}) || len(first.Parameters("k")) != 3 {
		t.Errorf("the template: %+v at %+v", first, at)
	}
	if second.Place("/src").Line != 11 || !second.Defines || len(second.Attributes) != 2 {
		t.Errorf("the definition: %+v", second)
	}
}

// Whatever the text, every site can be described and given a bound.
func FuzzSites(f *testing.F) {
	f.Add(preprocessed)
	f.Add("__attribute__((global,launch_bounds(1,2,3),maxnreg(4)))k<>(<[)#\n;")
	f.Fuzz(func(t *testing.T, src string) {
		whole := draft.NewText([]byte(src))
		var edits []draft.Edit
		sites := FindSites(whole.Bytes)
		for _, s := range sites {
			if at := s.Place("/"); at.FirstLine > at.Line || at.Line > at.LastLine {
				t.Errorf("%+v", at)
			}
			s.Parameters("k")
			s.TemplateParameters()
			edits = append(edits, s.Replace(func(a Attribute) bool { return a.Name == "launch_bounds" }, "BOUND")...)
		}
		if edited := string(whole.With(edits...).Bytes()); strings.Count(edited, "BOUND") < len(sites) {
			t.Errorf("a site has no bound in:\n%s", edited)
		}
	})
}
