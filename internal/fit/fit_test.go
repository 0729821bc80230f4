package fit

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAbbreviationKeepsWhatTellsKernelsApart(t *testing.T) {
	const kokkos = "Kokkos::Impl::launch<Kokkos::Impl::ParallelFor<%s, Kokkos::RangePolicy<Kokkos::Cuda>, Kokkos::Cuda> >"
	for want, names := range map[string][]string{
		"ns::short<1> | ns::short<2>":     {"ns::short<1>", "ns::short<2>"},
		"scan<12, float> | scan<13, int>": {"my::own::library::scan<(my::own::Kind)12, float>", "my::own::library::scan<(my::own::Kind)13, int>"},
		"matrix_vector_…quantised<…,1,…> | matrix_vector_…quantised<…,4,…>": {
			"matrix_vector_product_quantised<(quant)12, 1, false, false>", "matrix_vector_product_quantised<(quant)12, 4, false, false>"},
		"launch<ParallelFor<Force,…>> | launch<ParallelFor<Move,…>>": {fmt.Sprintf(kokkos, "Force"), fmt.Sprintf(kokkos, "Move")},
		"launch<ParallelFor<Force,…>>":                               {fmt.Sprintf(kokkos, "Force")},
		"Force/TagFullNeigh<true>":                                   {"Force<Neighbours<Kokkos::CudaSpace> >/TagFullNeigh<true>"},
		"each<stir::{lambda(int)#1}>":                                {"each<stir(float const*, float*, int)::{lambda(int)#1}>"},
		"a_very_long_name_with_x_in_its_very_middle_part | a_very_long_name_with_y_in_its_very_middle_part": {
			"a_very_long_name_with_x_in_its_very_middle_part", "a_very_long_name_with_y_in_its_very_middle_part"},
	} {
		if got := strings.Join(Names(names, 34), " | "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDifferentNamesStayDifferent(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		_ = flag.Set("rapid.seed", "1")
	}
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"kernel", "a::", "b::", "<", ">", ", ", "(E)1", "1", "(int)::", "核", ellipsis}), 0, 12)
	rapid.Check(t, func(t *rapid.T) {
		prefix, suffix := strings.Join(pieces.Draw(t, "prefix"), ""), strings.Join(pieces.Draw(t, "suffix"), "")
		var names []string
		for _, middle := range rapid.SliceOfN(pieces, 2, 6).Draw(t, "middles") {
			names = append(names, prefix+strings.Join(middle, "")+suffix)
		}
		short := Names(names, rapid.IntRange(4, 40).Draw(t, "columns"))
		for i := range names {
			if slices.Index(short, short[i]) != slices.Index(names, names[i]) {
				t.Fatalf("%q became %q", names, short)
			}
		}
	})
}

func TestANameIsCutBetweenItsWords(t *testing.T) {
	const long = "simulation_framework::finite_volume_discretisation::reconstruct_weighted_essentially_non_oscillatory<CompressibleNavierStokes, 40>"
	for want, got := range map[string]string{
		"computeAdvection…10Kernel":                                    Text("computeAdvectionFluxesOnStaggeredGrid10Kernel", 27),
		"reconstruct_…oscillatory<…>":                                  Name(long, 30),
		"reconstruct_weighted_|essentially<Compressible|NavierStokes>": strings.Join(Wrap("reconstruct_weighted_essentially<CompressibleNavierStokes>", 26), "|"),
		"abcdef…xyz": Text("abcdefghijklmnopqrstuvwxyz", 10),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
