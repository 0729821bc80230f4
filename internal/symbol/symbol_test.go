package symbol

import (
	"slices"
	"testing"
)

func TestNamesLoseTheMarksOfTheirFile(t *testing.T) {
	for symbol, want := range map[string][3]string{
		"gemm": {"gemm", "gemm", "gemm"},
		"__nv_static_24__38cebf3f_4_s_cu__Z2f1Pf__Z2stPf":                                        {"st(float*)", "st", "st"},
		"__nv_static_24__38cebf3f_4_s_cu__Z2f1Pf_sg":                                             {"sg", "sg", "sg"},
		"__nv_static_24__38cebf3f_4_s_cu__Z2f1Pf__ZN35_GLOBAL__N__38cebf3f_4_s_cu__Z2f1Pf2anEPf": {"an(float*)", "an", "an"},
		"_ZN34_INTERNAL_a5198786_4_t_cu_0d2d96fb1n36_GLOBAL__N__a5198786_4_t_cu_0d2d96fb1uE":     {"n::u", "n::u", "u"},
		"_ZN1n4scanIsLi4EEEvPT_": {"void n::scan<short, 4>(short*)", "n::scan<short, 4>", "scan"},
		"_ZN3cub21CUB_300001_SM_800_9004scanEN6thrust23THRUST_300001_SM_900_NS4plusE": {"cub::scan(thrust::plus)", "cub::scan", "scan"},
		"__nv_static_99_short": {"__nv_static_99_short", "__nv_static_99_short", "__nv_static_99_short"},
	} {
		if got := [3]string{Signature(symbol), Name(symbol), Identifier(symbol)}; got != want {
			t.Errorf("%s: got %q, want %q", symbol, got, want)
		}
	}
}

func TestArgumentsAndParameters(t *testing.T) {
	const symbol = "_Z1kILb1ELin3EJfPKiEEvDpT1_" // template <bool, int, class... T> void k(T...)
	if got, want := TemplateArgs(symbol), []TemplateArg{{"true", "1"}, {"-3", "-3"}, {"float", ""}, {"int const*", ""}}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := ParameterTypes(symbol), []string{"float", "int const*"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if TemplateArgs("gemm") != nil || ParameterTypes("gemm") != nil {
		t.Error("an unmangled name has arguments")
	}
}
