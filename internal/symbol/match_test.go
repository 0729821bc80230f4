package symbol

import (
	"slices"
	"testing"
)

func TestAKernelGoesByWhatReportsPrintAndSourcesSpell(t *testing.T) {
	kernels := []string{
		"fill<float, 4>", "fill<int, 4>", "ns::scan<unsigned long, true, (ns::Kind)2>", "scan", "pair<1>", "pair<1, 2>",
		"sum<std::array<__half, 3ul>, Tile<8, 8> >", "Force<Cells<Kokkos::CudaSpace> >/Full<true>",
	}
	for name, want := range map[string][]int{
		"fill<float>": {0}, "fill": {0, 1}, "fill<>": {0, 1}, "fill<float,4>": {0}, "fill<double>": nil, "fill<float, 8>": nil, "ill": nil,
		"scan": {3}, "ns::scan": {2}, "::ns::scan<size_t, 1>": {2}, "scan<std::uint64_t,true,2>": {2}, "scan<unsigned>": nil, "other::scan": nil,
		"pair<1>": {4}, "pair<1,2>": {5}, "pair<…,2>": {5},
		"sum<array<half, 3>>": {6}, "sum<…,Tile<8>>": {6}, "sum<std::arr...": {6}, "su…8,8>>": {6},
		"Force/Full<true>": {7}, "Force<Cells<…>>/Full<true> (force.h:12)": {7}, "Force/Full<false>": nil,
	} {
		var got []int
		for _, k := range Pick(kernels, name, func(k string) (string, []string) { return "", []string{k} }) {
			got = append(got, slices.Index(kernels, k))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func FuzzANameAbbreviatesItself(f *testing.F) {
	f.Add("a::b<c<(d)1>, e>(f)", "b<…")
	f.Fuzz(func(t *testing.T, name, other string) {
		abbreviates(other, name, true)
		if !abbreviates(name, name, false) {
			t.Errorf("%q does not", name)
		}
	})
}
